"""`nki.jit` and `nki.simulate`."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable
from typing import Any, overload

from nki_dialect.diagnostics import Code, KernelTypeError
from nki_dialect.targets import find_target
from nki_dialect.tracer.recorder import ACTIVE
from nki_dialect.tracer.sites import error_here, locating
from nki_frontend.cache import cached
from nki_frontend.launch import Launch, Options
from nki_frontend.program import Program


class Kernel:
    """A Python function that describes a kernel. Make one with `nki.jit`."""

    __wrapped__: Callable[..., Any]
    __name__: str

    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        if not callable(function):
            message = f"a kernel must be a function, found {function!r}"
            raise error_here(message, Code.BAD_ARGUMENT, KernelTypeError)
        self.__name__ = "kernel"
        functools.update_wrapper(self, function)
        self._options = options
        self._signature = inspect.signature(function)

    def __repr__(self) -> str:
        return f"<Kernel {self.__name__}{list(self._options.grid) or ''}>"

    def __getitem__(self, grid: Any) -> Kernel:
        """The kernel with a launch grid: `kernel[2]`, or `kernel[4, 2]`."""
        sizes = grid if isinstance(grid, tuple) else (grid,)
        if not sizes or not all(hasattr(size, "__index__") and size >= 1 for size in sizes):
            message = f"a launch grid must be positive integers, found {grid!r}"
            raise error_here(message, Code.BAD_ARGUMENT)
        return self._with(grid=tuple(map(operator.index, sizes)))

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        """Simulate the kernel. Called from another kernel, it is part of that one."""
        if ACTIVE.get() is None:
            return simulate(self)(*args, **kwargs)
        if self._options.grid:
            message = f"{self.__name__} is called from a kernel, so it cannot have a launch grid"
            raise error_here(message, Code.ILLEGAL_SCOPE)
        return self.__wrapped__(*args, **kwargs)

    def trace(self, /, *args: object, **kwargs: object) -> Program:
        """Run the Python. A tensor may be an array, or anything with a shape and a dtype."""
        return self._launch(args, kwargs).trace()

    def _launch(self, args: tuple[object, ...], kwargs: dict[str, object]) -> Launch:
        return Launch(self.__wrapped__, self._signature, self._options, args, kwargs)

    def _with(self, **changes: Any) -> Kernel:
        return Kernel(self.__wrapped__, self._options._replace(**changes))


@overload
def jit(
    fn: Callable[..., Any],
    *,
    platform_target: str | None = None,
    trace_time_unroll_builtin_range: bool = False,
) -> Kernel: ...
@overload
def jit(
    *, platform_target: str | None = None, trace_time_unroll_builtin_range: bool = False
) -> Callable[[Callable[..., Any]], Kernel]: ...
def jit(
    fn: Callable[..., Any] | None = None,
    *,
    platform_target: str | None = None,
    trace_time_unroll_builtin_range: bool = False,
) -> Kernel | Callable[[Callable[..., Any]], Kernel]:
    """Make a kernel of a function.

    `platform_target` names the chip, and outranks NEURON_PLATFORM_TARGET_OVERRIDE.
    `trace_time_unroll_builtin_range` unrolls the loops that no NKI range function drives.
    """
    changes: dict[str, object] = {}
    if platform_target is not None:
        with locating("jit"):
            changes["target"] = find_target(platform_target).name
    if trace_time_unroll_builtin_range:
        changes["unroll_plain_loops"] = True

    def decorate(function: Callable[..., Any]) -> Kernel:
        kernel = function if isinstance(function, Kernel) else Kernel(function, Options())
        return kernel._with(**changes) if changes else kernel

    return decorate if fn is None else decorate(fn)


def simulate(
    kernel: Callable[..., Any], *, platform_target: str | None = None, reference: bool = False
) -> Callable[..., Any]:
    """A function that traces, lowers and runs `kernel` on NumPy arrays.

    A launch reuses an earlier one's program only if everything that tracing reads is unchanged.
    """
    jitted = jit(kernel, platform_target=platform_target)

    def run(*args: object, **kwargs: object) -> Any:
        launch = jitted._launch(args, kwargs)
        arrays = launch.arrays()
        program = cached(launch.key, lambda: launch.trace().lower())
        return program.run(*arrays, reference=reference)

    return functools.update_wrapper(run, jitted, updated=())
