"""Check that the compiler keeps the meaning of random kernels.

  fuzz.py 0:500        check these seeds, and count what the passes did
  fuzz.py 17 --shrink  print the smallest kernel that fails as seed 17 does
  fuzz.py --file k.py  check a kernel that --shrink or --show printed

The exit status is 1 if any check fails.
"""

import argparse
import functools
import multiprocessing
import operator
import os
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

# The matrices are tiny, and the processes fill the cores. NumPy reads this when it is imported.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from random_kernels import (
    ALL_FEATURES,
    Feature,
    RandomKernel,
    random_chain,
    random_classic_kernel,
    random_draft,
    random_kernel,
    random_long_loops,
    random_nest,
    random_product,
)
from random_kernels.checks import EVENTS, check, check_movement, check_transforms
from random_kernels.optimizing import check_optimizer
from random_kernels.shrink import shrink
from random_kernels.skipping import check_skipping
from random_kernels.tuning import check_tuning

SEEDS_LISTED = 10
SIZE = 5


def case_of(args, seed):
    if args.file:
        return RandomKernel.from_text(seed, args.file.read_text(encoding="utf-8"))
    if args.skipping:
        return random_long_loops(seed, size=args.size)
    if args.nests:
        return random_nest(seed, size=args.size)
    if args.products:
        return random_product(seed)
    if args.drafts:
        return random_draft(seed, size=args.size)
    if args.chains:
        return random_chain(seed, size=args.size)
    if args.classic:
        return random_classic_kernel(seed, size=args.size)
    features = args.only or ALL_FEATURES
    allowed = features & ~args.without if args.without else features
    return random_kernel(seed, allowed, size=args.size)


def checked(args, case):
    if args.skipping:
        return check_skipping(case)
    if args.optimize:
        return check_optimizer(case)
    if args.tuning or args.products:
        return check_tuning(case)
    if args.movement:
        return check_movement(case)
    return check_transforms(case) if args.transforms else check(case, passes=not args.export)


def outcome_of(args, seed):
    return checked(args, case_of(args, seed))


def outcomes(args):
    work = functools.partial(outcome_of, args)
    if args.jobs == 1 or len(args.seeds) == 1:
        yield from map(work, args.seeds)
        return
    with multiprocessing.Pool(args.jobs) as pool:
        yield from pool.imap(work, args.seeds, chunksize=8)


def failure_of_kind(args, case, kind):
    failures = checked(args, case).failures
    return next((failure for failure in failures if failure.kind == kind), None)


def report(args, kind, seeds):
    listed = " ".join(map(str, seeds[:SEEDS_LISTED]))
    print(f"\nFAILED {kind}\n{len(seeds)} seeds: {listed}{' ...' * (len(seeds) > SEEDS_LISTED)}")
    case = min((case_of(args, seed) for seed in seeds), key=lambda case: len(case.source))
    if args.shrink:
        case = shrink(case, lambda smaller: failure_of_kind(args, smaller, kind) is not None)
        print(f"# seed {case.seed}, shrunk\n{case}")
    else:
        print(f"The shortest is seed {case.seed}; --shrink makes it shorter.")
    failure = failure_of_kind(args, case, kind)
    print(failure.detail if failure else "It did not fail a second time.", flush=True)


def seed_range(text):
    first, colon, end = text.partition(":")
    seeds = range(int(first), int(end) if colon else int(first) + 1)
    if not seeds or seeds.start < 0:
        raise ValueError(text)
    return seeds


def feature_list(text):
    names = text.upper().split(",")
    if unknown := [name for name in names if name not in Feature.__members__]:
        known = ", ".join(Feature.__members__).lower()
        raise argparse.ArgumentTypeError(f"no feature {unknown[0].lower()}: expected {known}")
    return functools.reduce(operator.or_, (Feature[name] for name in names))


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("seeds", nargs="?", type=seed_range, default="0", help="SEED, or FIRST:END without END")
    add("-j", "--jobs", type=int, default=os.cpu_count(), help="processes (default: all cores)")
    add("--size", type=int, default=SIZE, help=f"about how many statements (default: {SIZE})")
    add("--shrink", action="store_true", help="print a minimal kernel for each kind of failure")
    add("--show", action="store_true", help="print the kernels and check nothing")
    add("--file", type=Path, help="check this kernel, on the inputs of the seeds")
    add("--only", type=feature_list, metavar="FEATURES", help="draw from these: pins,stages")
    add("--without", type=feature_list, metavar="FEATURES", help="never draw these")
    add("--classic", action="store_true", help="write the kernels in the classic API")
    add("--nests", action="store_true", help="write loop nests, in both APIs")
    add("--skipping", action="store_true", help="write long loops, and check only their traces")
    add("--products", action="store_true", help="write nests of matmuls; implies --tuning")
    add("--tuning", action="store_true", help="check only the tuned path, compiled too")
    add("--chains", action="store_true", help="write chains of instructions, for --transforms")
    add("--drafts", action="store_true", help="write first drafts in tiles, for --movement")
    add("--movement", action="store_true", help="check only the transforms that move data")
    add("--export", action="store_true", help="check only the export, with and without placement")
    add("--transforms", action="store_true", help="check only the transforms")
    add("--optimize", action="store_true", help="check only nki.optimize, with a small budget")
    args = parser.parse_args()
    others = args.classic or args.file or args.only or args.without
    if args.nests + args.chains + args.drafts + args.products + bool(others) > 1:
        parser.error("--nests, --chains, --drafts and --products go with no other kernels")
    if args.skipping and (args.nests or args.chains or args.drafts or args.products or others):
        parser.error("--skipping writes its own kernels")
    if args.tuning and (args.nests or args.drafts):
        parser.error("the sums of those kernels depend on their order, which --tuning may change")
    if args.chains and not (args.transforms or args.optimize):
        parser.error("--chains needs --transforms or --optimize")
    if args.optimize and (args.transforms or args.movement or args.export):
        parser.error("--optimize goes with no other choice of checks")
    if args.classic and (args.only or args.without):
        parser.error("classic kernels have no features to choose from")
    if args.file and (args.classic or args.only or args.without or args.size != SIZE):
        parser.error("--file takes its kernel as it is, without the options that shape one")
    if args.file and not args.file.is_file():
        parser.error(f"there is no file {args.file}")
    if args.jobs < 1:
        parser.error("--jobs must be at least 1")
    return args


def main():
    args = parse_arguments()
    if args.show:
        print(*(f"# seed {seed}\n{case_of(args, seed)}" for seed in args.seeds), sep="\n")
        return 0
    start, events, failing = time.perf_counter(), Counter(), defaultdict(list)
    tried, fired = Counter(), Counter()
    for outcome in outcomes(args):
        events.update(outcome.events)
        tried.update(outcome.tried)
        fired.update(outcome.fired)
        for failure in outcome.failures:
            if not failing[failure.kind]:
                print(f"seed {outcome.seed}: {failure.kind}", flush=True)
            failing[failure.kind].append(outcome.seed)
    failed = len(set().union(*failing.values()))
    print(f"{len(args.seeds)} kernels in {time.perf_counter() - start:.0f} s, {failed} failed")
    is_partial = args.skipping or args.transforms or args.movement or args.export or args.optimize
    expected = [] if is_partial else EVENTS
    for event in dict.fromkeys([*expected, *sorted(events)]):
        print(f"  {events[event]:6} {events[event] / len(args.seeds):5.0%}  {event}")
    print("Passes, with how many kernels each changed, of those that it was tried on:")
    for name in sorted(tried | fired):
        total = tried[name] or len(args.seeds)
        print(f"  {fired[name]:6} {fired[name] / total:5.0%}  {name}, of {total}")
    for kind, seeds in failing.items():
        report(args, kind, seeds)
    return 1 if failing else 0


if __name__ == "__main__":
    sys.exit(main())
