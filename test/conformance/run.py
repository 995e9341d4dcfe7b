"""Runs a public test suite, unmodified, from a checkout that is kept outside this repository."""

import argparse
import sys
from pathlib import Path

from outcomes import Verdict, summary
from suites import SUITES


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("options", nargs=argparse.REMAINDER, help="for pytest, such as -k or -n")
    args = parser.parse_args()
    suite, checkout = SUITES[args.suite], args.checkout.resolve()
    if not (checkout / suite.LANDMARK).exists():
        parser.error(f"{checkout} has no {suite.LANDMARK}: expected a checkout of {suite.SOURCE}")

    outcomes = suite.run(checkout, args.options)
    print(summary(outcomes))
    return 0 if outcomes and all(o.verdict != Verdict.FAILED for o in outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
