"""The time and the peak memory of a check, over those of a run on the reference path.

Both start from the Python, in a process of their own.
"""

import argparse
import time

import nki

from processes import in_a_new_process, peak_bytes
from workloads import WORKLOADS

CALLS = {
    "reference": lambda kernel, inputs: nki.simulate(kernel, reference=True)(*inputs),
    "check": lambda kernel, inputs: nki.check(kernel)(*inputs),
    "shapes": lambda kernel, inputs: nki.check(kernel)(
        *(nki.TensorSpec(x.shape, x.dtype) for x in inputs)
    ),
}


def measure(name, call, size):
    work = WORKLOADS[name]
    inputs, started = work.inputs(size or work.size, 0), time.process_time()
    CALLS[call](work.kernel, inputs)
    return time.process_time() - started, peak_bytes()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=0, help="in place of the model sizes")
    args = parser.parse_args()
    print(f"{'workload':<14}{'reference':>10}{'time':>7}{'memory':>8}{'time, shapes only':>19}")
    for name in WORKLOADS:
        found = (in_a_new_process(measure, name, call, args.size) for call in CALLS)
        (seconds, peak), check, shapes = found
        ratios = f"{check[0] / seconds:>7.2f}{check[1] / peak:>8.2f}{shapes[0] / seconds:>19.2f}"
        print(f"{name:<14}{seconds:>8.2f} s{ratios}", flush=True)


if __name__ == "__main__":
    main()
