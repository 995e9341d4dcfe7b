"""How a check from shapes grows with ten times the trips, without a fault and with one.

The kernels are traced first. Time is the best of three, and memory the most that Python allocates.
"""

import argparse
import time
import tracemalloc

import nki
import numpy as np
from faulty_loops import FAULTS


def measure(kernel, blocks, bug):
    spec = nki.TensorSpec((blocks, 128, 64), np.float32)
    program, seconds = nki.jit(kernel, platform_target="trn2").trace(spec, bug), []
    for _ in range(3):
        started = time.process_time()
        program.check()
        seconds.append(time.process_time() - started)
    tracemalloc.start()
    program.check()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(seconds), peak


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trips", type=int, default=1000, help="of the shorter kernel")
    args = parser.parse_args()
    print(f"{'':<10}" + f"{'longer':>11}{'time':>7}{'memory':>8}" * 2 + "  (clean, then faulty)")
    for kernel in FAULTS:
        name = kernel.__name__.lstrip("_")
        trips, row = args.trips // 20 if name == "triangle" else args.trips, f"{name:<10}"
        for bug in (False, True):
            short, long = (measure(kernel, blocks, bug) for blocks in (trips, 10 * trips))
            row += f"{long[0]:>9.3f} s{long[0] / short[0]:>7.1f}{long[1] / short[1]:>8.1f}"
        print(row, flush=True)


if __name__ == "__main__":
    main()
