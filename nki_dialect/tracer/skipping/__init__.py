"""Traces a regular loop without running it all.

One iteration is run, with a symbol for its index, and stands for a span of them. The others would
have recorded the same but for affine offsets, by induction:

- The kernel reaches nothing outside itself that can change, or that has an effect. The front end's
  `launch.sandbox` sees to that.
- Whatever it or the tracer asks of the index has one answer throughout the span, which is cut
  short to make that so (`recording.symbols`). So each iteration takes the same path from the same
  state, and an odd one, such as the first that is out of bounds, begins a new span.
- The iteration leaves that state as it found it (`state`), or else its span ends with it. Only two
  things may move on, and are worked out for the whole span: counts of matmuls (`spans`), and
  which blocks of a classic tensor exist (`blocks`).

The folder takes a span for that many iterations, so the IR is the same. Since the kernel has had
no effect, the trace can be abandoned at any point for one that runs every iteration. That is what
any error or warning does, and anything else that this argument does not cover.
"""
