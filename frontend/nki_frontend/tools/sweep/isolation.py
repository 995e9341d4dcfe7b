"""Calls in child processes, so that one that crashes or hangs takes nothing else with it.

An executor's worker, here or on another machine, only waits for such a child. The children of a
sweep are kept for its next calls, and end when it does or when they have stood idle for a while.
"""

from __future__ import annotations

import atexit
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any, Self

from nki_frontend.activation import activate

_IDLE_SECONDS = 10
_SETTINGS = ("NKI_", "NEURON_")
_START = (
    "import pickle, sys; sys.path[:0] = pickle.load(sys.stdin.buffer); "
    f"from {__name__} import serve; serve()"
)


class Crashed(Exception):
    pass


class TimedOut(Exception):
    pass


def settings() -> tuple[tuple[str, str], ...]:
    """The environment variables that bear on a kernel."""
    return tuple(sorted(item for item in os.environ.items() if item[0].startswith(_SETTINGS)))


@dataclass(frozen=True)
class Surroundings:
    """What a child takes over from the process that asked for the sweep."""

    sweep: str
    path: tuple[str, ...]
    directory: str
    settings: tuple[tuple[str, str], ...]

    @classmethod
    def here(cls) -> Self:
        return cls(uuid.uuid4().hex, tuple(map(os.path.abspath, sys.path)), os.getcwd(), settings())


class _Child:
    def __init__(self, surroundings: Surroundings) -> None:
        self.sweep = surroundings.sweep
        self.is_busy = True
        self.retirement: threading.Timer | None = None
        inherited = {key: text for key, text in os.environ.items() if not key.startswith(_SETTINGS)}
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=surroundings.directory if os.path.isdir(surroundings.directory) else None,
            # The children fill the cores, so BLAS gets no threads of its own.
            env={"OPENBLAS_NUM_THREADS": "1", **inherited, **dict(surroundings.settings)},
            start_new_session=True,  # Ctrl-C is for the caller, who then ends the children
        )
        assert self.process.stdin
        assert self.process.stdout
        self._requests, self._answers = self.process.stdin, self.process.stdout
        self._path: tuple[str, ...] | None = surroundings.path

    def call(self, request: bytes, timeout: float | None) -> Any:
        is_late = threading.Event()

        def give_up() -> None:
            is_late.set()
            self.process.kill()

        alarm = _timer(timeout or 0, give_up)
        try:
            if self._path is not None:  # starting up does not count against the timeout
                _send(self._path, self._requests)
                pickle.load(self._answers)
                self._path = None
            if timeout is not None:
                alarm.start()
            _send(request, self._requests)
            return pickle.load(self._answers)
        except (EOFError, OSError, pickle.UnpicklingError):
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(1)
            self.close()
            if is_late.is_set():
                raise TimedOut(f"it took over {timeout:g} s") from None
            raise Crashed(f"its process ended {_manner(self.process.returncode)}") from None
        finally:
            alarm.cancel()
            if is_late.is_set():
                self.close()

    def close(self) -> None:
        if self.retirement:
            self.retirement.cancel()
        self.process.kill()
        self.process.wait()
        self._answers.close()
        with suppress(OSError):
            self._requests.close()


_LOCK = threading.Lock()
_CHILDREN: list[_Child] = []
_ENDED: set[str] = set()


def call_in_child(
    surroundings: Surroundings, timeout: float | None, function: Callable[..., Any], *args: object
) -> Any:
    """`function(*args)`, which must not raise. This raises `Crashed` or `TimedOut`."""
    child = _engage(surroundings)
    try:
        return child.call(pickle.dumps((function, args)), timeout)
    finally:
        with _LOCK:
            child.is_busy = False
            child.retirement = _timer(_IDLE_SECONDS, lambda: _retire(child))
            child.retirement.start()
        if child.process.poll() is not None or child.sweep in _ENDED:
            _retire(child)


def _engage(surroundings: Surroundings) -> _Child:
    with _LOCK:
        if surroundings.sweep in _ENDED:
            raise Crashed("the sweep has ended")
        for child in _CHILDREN:
            is_free = not child.is_busy and child.process.poll() is None
            if is_free and child.sweep == surroundings.sweep and child.retirement:
                child.is_busy = True
                child.retirement.cancel()
                return child
        _CHILDREN.append(child := _Child(surroundings))
        return child


def _retire(child: _Child) -> None:
    with _LOCK:
        if not child.is_busy and child in _CHILDREN:
            _CHILDREN.remove(child)
            child.close()


def end_children(sweep: str) -> None:
    """End those that this process has started for a sweep, even in the middle of a call."""
    with _LOCK:
        _ENDED.add(sweep)
        children = [child for child in _CHILDREN if child.sweep == sweep]
    for child in children:
        child.process.kill()
        _retire(child)


@atexit.register
def _end_all_children() -> None:
    for sweep in {child.sweep for child in _CHILDREN}:
        end_children(sweep)


def _forget_children() -> None:
    """A forked executor must not talk to its parent's children, nor wait for its lock."""
    global _LOCK
    _LOCK = threading.Lock()
    _CHILDREN.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_children)


def _timer(seconds: float, action: Callable[[], None]) -> threading.Timer:
    timer = threading.Timer(seconds, action)
    timer.daemon = True
    return timer


def _send(value: object, pipe: IO[bytes]) -> None:
    pickle.dump(value, pipe)
    pipe.flush()


def _manner(status: int) -> str:
    if status >= 0:
        return f"with status {status}"
    return f"by signal {-status} ({signal.strsignal(-status)})"


def serve() -> None:
    """The child's side. What a kernel prints goes to standard error, and it has no input."""
    activate()
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    waiting: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def listen() -> None:
        """Also notices, in the middle of a call, that the parent is gone."""
        try:
            while True:
                waiting.put(pickle.load(requests))
        finally:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    _send(None, answers)
    while True:
        function, args = pickle.loads(waiting.get())
        result = function(*args)
        sys.stdout.flush()
        _send(result, answers)
