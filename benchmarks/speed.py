"""Time the tuned path beside an eager NumPy simulator and plain NumPy, in one process.

  first  the first call of nki.simulate with its defaults: trace, passes, checks and run
  again  the median of the later calls, each on new data
  eager  the same kernel on the baseline in eager.py
  numpy  the same function in plain NumPy

Every result is checked. Run it on a quiet machine: a busy core stalls the threaded BLAS calls of
the baseline most, which flatters the other columns.
"""

import argparse
import importlib
import os
import statistics
import sys
import time

import eager

ROUNDS = 3
RATIOS = [("again", "eager"), ("first", "eager"), ("again", "numpy"), ("eager", "numpy")]

baseline = eager.load_workloads()
GROUPS = {"core": baseline.WORKLOADS, "further": baseline.FURTHER_WORKLOADS}


def timed(call, arrays):
    start = time.perf_counter()
    result = call(*arrays)
    return time.perf_counter() - start, result


def simulated(name):
    """Imported late, so that the baseline can run without the product."""
    kernel = importlib.import_module("workloads").ALL_WORKLOADS[name].kernel
    return importlib.import_module("nki").simulate(kernel)


def measure(name, size, baseline_only):
    """Return the seconds by contender. The contenders take turns, so that drift cancels."""
    work = baseline.ALL_WORKLOADS[name]
    calls = {"eager": work.kernel}
    if not baseline_only:
        calls["again"] = simulated(name)
    seconds = {who: [] for who in ("numpy", *calls)}
    for turn in range(ROUNDS + 1):
        arrays = work.inputs(size or work.size, 10 * turn)
        took, want = timed(work.twin, arrays)
        seconds["numpy"].append(took)
        for who, call in calls.items():
            took, got = timed(call, arrays)
            if (off := baseline.error(got, want)) > work.tolerance:
                sys.exit(f"{name}: wrong result from {who}: off by {off:.3g}")
            seconds[who].append(took)
    row = {who: statistics.median(times[1:]) for who, times in seconds.items()}
    if not baseline_only:
        row["first"] = seconds["again"][0]
    return row


def report(group, names, size, baseline_only):
    rows = []
    for name in names:
        row = measure(name, size, baseline_only)
        cells = "".join(f"{who:>7} {took:6.3f} s" for who, took in row.items())
        print(f"{name:15}{cells}", flush=True)
        rows.append(row)
    means = (
        f"{a}/{b}={statistics.geometric_mean(row[a] / row[b] for row in rows):.2f}"
        for a, b in RATIOS
        if a in rows[0]
    )
    print(f"geometric means, {group} group:", *means, end="\n\n")


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("workloads", nargs="*", help=", ".join(baseline.ALL_WORKLOADS))
    parser.add_argument("--size", type=int, help="a multiple of 1024, in place of the model sizes")
    parser.add_argument("--baseline-only", action="store_true", help="leave out nki.simulate")
    args = parser.parse_args()
    if unknown := [name for name in args.workloads if name not in baseline.ALL_WORKLOADS]:
        parser.error(f"no such workload: {', '.join(unknown)}")
    if args.size is not None and (args.size <= 0 or args.size % 1024):
        parser.error(f"--size must be a positive multiple of 1024, not {args.size}")
    return args


def main():
    args = parse_arguments()
    os.environ.setdefault("NEURON_PLATFORM_TARGET_OVERRIDE", "trn2")
    for group, members in GROUPS.items():
        if names := [name for name in members if not args.workloads or name in args.workloads]:
            report(group, names, args.size, args.baseline_only)


if __name__ == "__main__":
    main()
