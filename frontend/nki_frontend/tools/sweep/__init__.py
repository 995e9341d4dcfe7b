"""`nki.sweep` and `nki-sweep`: many candidates, each checked and timed, and then ranked.

`candidates` lists them, `dispatch` hands them to an executor, and `ledger` keeps the `results`.
Each travels as a pickle (`shipping`) to a child process (`isolation`), where `trial` judges it.
"""

from nki_frontend.tools.sweep.interface import sweep
from nki_frontend.tools.sweep.results import Candidate, Status, SweepResult

__all__ = ["Candidate", "Status", "SweepResult", "sweep"]
