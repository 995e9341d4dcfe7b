"""Runs tables of calls, with the help of other threads. `driver.ll` states the layouts.

The thread that runs a table takes whatever no helper has, so it never waits for one to wake up.
Helpers go back to sleep within about a millisecond of the last call, an interrupted run's too.
"""

from __future__ import annotations

import ctypes
import os
import threading
from array import array
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from nki_interpreter.memory import Array
from nki_interpreter.native.calls import NativeCall
from nki_interpreter.native.jit import compile_module
from nki_interpreter.native.product import WORKSPACE_BYTES
from nki_interpreter.recycling import aligned_bytes

if TYPE_CHECKING:
    from concurrent.futures import Future

THREADS_VARIABLE = "NKI_THREADS"
LONGEST_TABLE = 0.02
"""In seconds. Python sees Ctrl-C only between tables."""
_MOST_THREADS = 8
"""Unless more are asked for. Few steps have more shares."""
_PATIENCE = 2000
_BOARD_WORDS, _YIELD_WORD = 32, 26
_LOCK = threading.Lock()


def _new_workspace() -> Array:
    workspace = aligned_bytes(WORKSPACE_BYTES)
    workspace[...] = 0  # the padding is multiplied too, and subnormal leftovers would be slow
    return workspace


def thread_count() -> int:
    if setting := os.environ.get(THREADS_VARIABLE):
        if not setting.isdecimal() or int(setting) < 1:
            raise ValueError(f"{THREADS_VARIABLE} must be a positive integer, found {setting!r}")
        return int(setting)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    # Whoever holds BLAS to a few threads has other uses for the cores.
    settings = (os.environ.get(name, "") for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"))
    limits = (int(setting) for setting in settings if setting.isdecimal() and int(setting))
    return min(cores or 1, _MOST_THREADS, *limits)


class Driver:
    def __init__(self) -> None:
        text = Path(__file__).with_name("driver.ll").read_text(encoding="utf-8")
        run, assist = compile_module(text, "nki_run", "nki_help")
        pointer, word = ctypes.c_void_p, ctypes.c_int64
        self.run = ctypes.CFUNCTYPE(None, pointer, word, pointer, pointer, word)(run)
        self._help = ctypes.CFUNCTYPE(None, pointer, pointer, word)(assist)
        self._board = aligned_bytes(8 * _BOARD_WORDS).view(np.int64)
        self.board = self._board.ctypes.data
        self._start_afresh()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._start_afresh)

    def _start_afresh(self) -> None:
        from concurrent.futures import ThreadPoolExecutor  # slow to import

        if os.name == "nt":
            give_way = ctypes.CDLL("kernel32").SwitchToThread
        else:
            give_way = ctypes.CDLL(None).sched_yield
        self._board[...] = 0
        self._board[_YIELD_WORD] = ctypes.cast(give_way, ctypes.c_void_p).value or 0
        self._pool = ThreadPoolExecutor(os.cpu_count(), "nki-helper")
        self._shifts: list[Future[None]] = []
        self._own = threading.local()

    @property
    def is_asleep(self) -> bool:
        return all(shift.done() for shift in self._shifts)

    def wake(self, helpers: int) -> None:
        shifts = self._shifts = [shift for shift in self._shifts if not shift.done()]
        for _ in range(helpers - len(shifts)):
            with suppress(RuntimeError):  # no thread can start, or Python is shutting down
                shifts.append(self._pool.submit(self._assist))

    def _assist(self) -> None:
        if not hasattr(self._own, "workspace"):
            self._own.workspace = _new_workspace()
        self._help(self.board, self._own.workspace.ctypes.data, _PATIENCE)


@cache
def _started() -> Driver:
    return Driver()


def driver() -> Driver:
    with _LOCK:
        return _started()


class Crew:
    """What the tables of one run at a time have to work with."""

    helpers = 0

    @cached_property
    def workspace(self) -> int:
        self._memory = _new_workspace()
        return self._memory.ctypes.data


Place = tuple[Callable[[], int] | None, int]
"""An operand's address, or a number: what a function gives when the table runs, plus a constant."""


class CallTable:
    """Calls that run one after another, with no Python between them."""

    def __init__(self) -> None:
        self.seconds, self._is_shared = 0.0, False
        self._slots: dict[Callable[[], int] | None, int] = {None: 0}
        self._records: list[int] = []
        self._descriptions: list[array[int]] = []

    def add(self, call: NativeCall, tasks: range, places: Sequence[Place]) -> None:
        records, slots, description = self._records, self._slots, call.description
        self._descriptions.append(description)
        records += description.buffer_info()[0], tasks.start, tasks.stop
        for (variable, constant), offset in zip(places, call.offsets, strict=True):
            records += slots.setdefault(variable, len(slots)), constant + offset
        self.seconds += call.seconds * len(tasks) / call.tasks
        self._is_shared |= len(tasks) > call.grain

    def runner(self, crew: Crew, advance: Callable[[], None] | None = None) -> Callable[..., None]:
        """With `advance`, which moves every place by a fixed step, it takes a number of rounds."""
        count = len(self._slots)
        words = array("q", [0] * 2 * count + self._records + [0])
        variables = [(slot, variable) for variable, slot in self._slots.items() if variable]
        team, is_shared = driver(), self._is_shared
        arguments = words.buffer_info()[0], count, team.board, crew.workspace

        def run(rounds: int = 1, _pointed_to: object = self._descriptions) -> None:
            for slot, variable in variables:
                words[slot] = variable()
            if advance:
                advance()
                for slot, variable in variables:
                    words[count + slot] = variable() - words[slot]
            if is_shared and crew.helpers:
                team.wake(crew.helpers)
            team.run(*arguments, rounds)

        return run
