"""Show how a run's time and memory grow with ten times the data, or the unrolled instructions.

Each figure comes from a process of its own. `first` is the first run of the lowered program, with
planning and compiling, and `again` the best of the later ones. `peak` is all the memory that the
process has held at once, inputs and Python included. `allowed` is three times the inputs and
outputs, plus 500 MB, plus 8 KB for each unrolled instruction.

A virtual machine may hand idle memory back to its host, and is then very slow to touch it again.
So memory for the result is touched and freed just before the first run.
"""

import argparse
import os
import time

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np

from processes import in_a_new_process, peak_bytes
from workloads import WORKLOADS, P, fetch, sbuf
from workloads.workload import BF16, F32, normal

UNROLLED = 5000


@nki.jit
def unrolled(x, count):
    """Its tiles come in no order, so no loop is found in it."""
    out = nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.shared_hbm)
    for i in (np.random.default_rng(0).permutation(count // 4) % (x.shape[1] // 8)).tolist():
        tile, result = fetch(x[:, nl.ds(8 * i, 8)]), sbuf((P, 8))
        nisa.tensor_scalar(dst=result, data=tile, op0=nl.multiply, operand0=2.0)
        nisa.tensor_tensor(dst=result, data1=result, data2=tile, op=nl.add)
        nisa.dma_copy(dst=out[:, nl.ds(8 * i, 8)], src=result)
    return out


def repeated(shape, dtype, times, axis):
    return np.concatenate([normal(0, shape, dtype)] * times, axis)


# The work of each grows as its data does, but `unrolled` does more to the same data.
ARGUMENTS = {
    "matmul-bf16": lambda n: (repeated((1024, 4096), BF16, n, 1), normal(1, (1024, 512), BF16)),
    "softmax": lambda n: (repeated((4096, 2048), F32, n, 0),),
    "rms-norm": lambda n: (repeated((4096, 4096), BF16, n, 0), normal(1, (P, 4096), BF16)),
    "tiny-tiles": lambda n: [repeated((P, 32768), F32, n, 1) for _ in range(2)],
    "unrolled": lambda n: (normal(0, (P, 2 * UNROLLED), F32), n * UNROLLED),
    "unrolled-data": lambda n: (repeated((P, 2 * UNROLLED), F32, n, 1), n * UNROLLED),
}


def measure(name, times, touches_first):
    arguments = ARGUMENTS[name](times)
    arrays = [argument for argument in arguments if isinstance(argument, np.ndarray)]
    kernel = WORKLOADS[name].kernel if name in WORKLOADS else unrolled
    program, seconds = kernel.trace(*arguments).lower(), []
    if touches_first:
        np.ones_like(arrays[0])
    for _ in range(4):
        start = time.perf_counter()
        result_bytes = program.run(*arrays).nbytes
        seconds.append(time.perf_counter() - start)
    allowed = 3 * (result_bytes + sum(array.nbytes for array in arrays)) + 500e6
    allowed += 8e3 * times * UNROLLED if kernel is unrolled else 0
    return seconds[0], min(seconds[1:]), peak_bytes(), allowed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=", ".join(ARGUMENTS))
    parser.add_argument("--cold", action="store_true", help="touch no memory before the first run")
    args = parser.parse_args()
    if unknown := [name for name in args.workloads if name not in ARGUMENTS]:
        parser.error(f"no such workload: {', '.join(unknown)}")
    os.environ.setdefault("NEURON_PLATFORM_TARGET_OVERRIDE", "trn2")
    print(f"{'':16}{'first':>10}{'again':>10}{'peak':>10}{'allowed':>10}")
    for name in args.workloads or ARGUMENTS:
        small, large = (in_a_new_process(measure, name, n, not args.cold) for n in (1, 10))
        for label, (first, again, peak, allowed) in (name, small), ("  ten times", large):
            memory = f"{peak / 1e6:7.0f} MB{allowed / 1e6:7.0f} MB"
            print(f"{label:16}{first:8.3f} s{again:8.3f} s{memory}")
        ratios = "".join(f"{b / a:10.1f}" for a, b in zip(small[:3], large[:3], strict=True))
        print(f"{'  ratio':16}{ratios}", flush=True)


if __name__ == "__main__":
    main()
