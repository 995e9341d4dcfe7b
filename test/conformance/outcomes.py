"""What became of each case, and the table that sums it up."""

from collections import Counter, defaultdict
from enum import StrEnum, auto
from typing import NamedTuple


class Verdict(StrEnum):
    PASSED = auto()
    FAILED = auto()
    SKIPPED = auto()


class Outcome(NamedTuple):
    kernel: str
    case: str
    verdict: Verdict
    reason: str = ""


def summary(outcomes):
    """The reasons for failures and skips, a row for each kernel, and the totals."""
    lines = [f"FAILED {o.case}: {o.reason}" for o in outcomes if o.verdict == Verdict.FAILED]
    skips = Counter(o.reason for o in outcomes if o.verdict == Verdict.SKIPPED)
    lines += [f"SKIPPED {count}: {reason}" for reason, count in skips.most_common()]

    by_kernel = defaultdict(Counter)
    for outcome in outcomes:
        by_kernel[outcome.kernel][outcome.verdict] += 1
    width = max(map(len, ["kernel", *by_kernel]))
    lines += ["", "kernel".ljust(width) + "".join(f"{verdict:>9}" for verdict in Verdict)]
    for kernel, counts in sorted(by_kernel.items()):
        lines.append(kernel.ljust(width) + "".join(f"{counts[verdict]:9}" for verdict in Verdict))

    totals = Counter(outcome.verdict for outcome in outcomes)
    return "\n".join([*lines, ", ".join(f"{totals[verdict]} {verdict}" for verdict in Verdict)])
