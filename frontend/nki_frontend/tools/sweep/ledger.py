"""The outcomes so far: on a progress bar, and in a file that outlasts an interruption."""

from __future__ import annotations

import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from tqdm import tqdm

from nki_frontend.tools.sweep.results import Candidate, Status, SweepResult

_REPEATABLE = (Status.OK, Status.MISMATCH, Status.FAULTY)
_WORK_PER_SAVE = 20
"""A long sweep makes a long file, which is written at most one part in so many of the time."""


class Ledger:
    def __init__(
        self, pending: Sequence[Candidate], path: Path | None, progress: bool | None
    ) -> None:
        self._candidates, self._path = list(pending), path
        saved = SweepResult([])
        if path and path.is_file() and path.stat().st_size:
            saved = SweepResult.load(path)
        self._earlier = {
            candidate.digest: candidate
            for candidate in (*saved.earlier, *saved)
            if candidate.digest and candidate.status in _REPEATABLE
        }
        self.known = frozenset(self._earlier)
        """The digests whose outcomes need not be found again."""
        self._is_saved, self._next_save, self._failures = False, 0.0, 0
        self._save()  # a path that cannot be written is refused before the work
        if progress is None:
            progress = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._bar = tqdm(
            total=len(pending), desc="sweep", unit="kernel", leave=False, disable=not progress
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()
        self._save()

    def record(self, position: int, outcome: Candidate) -> None:
        """An outcome that is still pending stands for the earlier one with its digest."""
        if outcome.status is Status.PENDING and outcome.digest:
            outcome = self._earlier[outcome.digest]
        asked = self._candidates[position]
        self._candidates[position] = replace(outcome, name=asked.name, parameters=asked.parameters)
        self._is_saved = False
        self._failures += outcome.status is not Status.OK
        if self._failures:
            self._bar.set_postfix_str(f"{self._failures} not ok", refresh=False)
        self._bar.update()

    def tick(self) -> None:
        self._bar.refresh()
        if time.monotonic() >= self._next_save:
            self._save()

    def result(self) -> SweepResult:
        if all(one.status not in (Status.PENDING, Status.LOST) for one in self._candidates):
            return SweepResult(self._candidates)
        taken = {candidate.digest for candidate in self._candidates}
        unused = [one for digest, one in self._earlier.items() if digest not in taken]
        return SweepResult(self._candidates, unused)

    def _save(self) -> None:
        if self._path and not self._is_saved:
            start = time.monotonic()
            self.result().save(self._path)
            self._is_saved = True
            self._next_save = start + (time.monotonic() - start) * _WORK_PER_SAVE
