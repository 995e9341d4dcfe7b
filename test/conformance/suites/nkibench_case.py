"""One kernel of NKIBench, in a process of its own so that its memory can be measured."""

import os
import resource
import runpy

import numpy as np
from neuronxcc import nki

MOST_BYTES = 8 << 30
TOLERANCE = 2e-5
"""Of the L2 error, relative to the reference's norm. The benchmark's own check uses it too."""


def test_kernel():
    task = runpy.run_path(os.environ["NKIBENCH_TASK"])
    kernel = runpy.run_path(os.environ["NKIBENCH_KERNEL"])["kernel"]
    inputs = task["get_inputs"]()
    outputs = nki.simulate_kernel(kernel, *task["transform_to_nki_inputs"](inputs))
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10 <= MOST_BYTES

    reference = task["forward"](*inputs)
    wanted = reference if isinstance(reference, tuple) else (reference,)
    for got, want in zip(task["transform_nki_outputs"](outputs, reference), wanted, strict=True):
        assert np.linalg.norm(got - want) <= TOLERANCE * np.linalg.norm(want)
