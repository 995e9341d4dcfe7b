"""What became of each case, and the table that sums it up."""

from collections import Counter
from enum import StrEnum, auto
from typing import NamedTuple


class Verdict(StrEnum):
    PASSED = auto()
    FAILED = auto()
    SKIPPED = auto()


class Outcome(NamedTuple):
    case: str
    verdict: Verdict
    reason: str = ""


def totals(outcomes):
    counts = Counter(outcome.verdict for outcome in outcomes)
    return ", ".join(f"{counts[verdict]} {verdict}" for verdict in Verdict)


def summary(by_kernel):
    """The reasons for failures and skips, a row for each kernel that has cases, and the totals."""
    everything = [outcome for outcomes in by_kernel.values() for outcome in outcomes]
    lines = [f"FAILED {o.case}: {o.reason}" for o in everything if o.verdict == Verdict.FAILED]
    skips = Counter(o.reason for o in everything if o.verdict == Verdict.SKIPPED)
    lines += [f"SKIPPED {count}: {reason}" for reason, count in skips.most_common()]

    width = max(map(len, ["kernel", *by_kernel]))
    lines += ["", "kernel".ljust(width) + "".join(f"{verdict:>9}" for verdict in Verdict)]
    for kernel, outcomes in by_kernel.items():
        if counts := Counter(outcome.verdict for outcome in outcomes):
            lines.append(kernel.ljust(width) + "".join(f"{counts[v]:9}" for v in Verdict))
    return "\n".join([*lines, totals(everything)])
