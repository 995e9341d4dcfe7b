"""Time one more launch of a small kernel: softmax on a single 128 x 64 tile.

  cached    nki.simulate with its defaults, which reuses the trace
  uncached  the same under NKI_TRACE_CACHE=0, which traces and lowers at every launch
  eager     the baseline in eager.py

Each figure is a median, taken in a new process. Every result is checked.
"""

import argparse
import importlib
import os
import statistics
import sys
import time

import numpy as np

import eager
from processes import in_a_new_process

LAUNCHES = 200


def median_launch(contender):
    """Return the seconds that a launch takes, not counting the first."""
    os.environ.setdefault("NEURON_PLATFORM_TARGET_OVERRIDE", "trn2")
    os.environ.pop("NKI_TRACE_CACHE", None)
    if contender == "uncached":
        os.environ["NKI_TRACE_CACHE"] = "0"
    if contender == "eager":
        nki, workloads = eager.nki, eager.load_workloads()
    else:
        nki, workloads = importlib.import_module("nki"), importlib.import_module("workloads")

    work, random = workloads.WORKLOADS["softmax"], np.random.default_rng(0)
    seconds = []
    for _ in range(LAUNCHES + 1):
        x = random.standard_normal((128, 64), dtype=np.float32)
        start = time.perf_counter()
        result = nki.simulate(work.kernel)(x)
        seconds.append(time.perf_counter() - start)
        if (off := workloads.error(result, work.twin(x))) > work.tolerance:
            sys.exit(f"wrong result from {contender}: off by {off:.3g}")
    return statistics.median(seconds[1:])


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--baseline-only", action="store_true", help="leave out nki.simulate")
    args = parser.parse_args()

    seconds = {}
    for contender in ["eager"] if args.baseline_only else ["eager", "cached", "uncached"]:
        seconds[contender] = in_a_new_process(median_launch, contender)
        print(f"{contender:9}{seconds[contender] * 1e3:8.3f} ms", flush=True)
    if not args.baseline_only:
        print(*(f"cached/{b}={seconds['cached'] / seconds[b]:.2f}" for b in ("uncached", "eager")))


if __name__ == "__main__":
    main()
