"""`nki.jit` and `nki.simulate`."""

from __future__ import annotations

import copy
import functools
import operator
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self, TypedDict, Unpack, cast, overload

from nki_dialect.analysis.aliasing import Pair
from nki_dialect.diagnostics import Code, KernelTypeError
from nki_dialect.rulebook.history import DATED
from nki_dialect.rulebook.releases import Release, holding_to, release_called
from nki_dialect.tracer.recording.recorder import ACTIVE
from nki_dialect.tracer.recording.sites import error_here, is_users
from nki_frontend.api.configuration import CompileConfig, SpecializationConfig
from nki_frontend.cache.programs import cached
from nki_frontend.graphs import past_dynamo
from nki_frontend.launch.contracts.contract import Contract
from nki_frontend.launch.frameworks import is_in_dynamo, is_recorded_by_torch
from nki_frontend.launch.launch import Launch
from nki_frontend.launch.options import Options, inlining, launch_grid, read_options, unsupported
from nki_frontend.launch.pickling import name_through_wrappers
from nki_frontend.launch.sandbox.classes import Admit
from nki_frontend.launch.sandbox.gate import Admissible
from nki_frontend.launch.schedule import edges_of
from nki_frontend.program import Program
from nki_interpreter.stepping.dumps import Dump

UNTIMED_MODES = ("auto", "baremetal", "jax", "simulation", "torchxla", "trace")


class JitOptions(TypedDict, total=False):
    platform_target: str | None
    """The chip. It outranks NEURON_PLATFORM_TARGET_OVERRIDE."""
    trace_time_unroll_builtin_range: bool
    """Unroll the loops that no NKI range function drives."""
    compile_config: CompileConfig | None
    specialization_config: SpecializationConfig | None
    experimental_flags: str
    mode: str
    """Which framework launches it. We take the arrays of all."""

    # Earlier releases took these.
    additional_compile_opt: str
    enable_out_of_bound_check: bool
    grid: Sequence[int] | int
    """The grid of a launch that names none."""
    kernel_return: bool
    lnc: int

    # These steer the vendor's messages. Ours always have the kernel's lines.
    debug_kernel: bool
    enable_cache: bool
    show_compiler_tb: bool


class Kernel(Admissible):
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
        self._contract = Contract(function)

    def __repr__(self) -> str:
        return f"<Kernel {self.__name__}{list(self._options.grid) or ''}>"

    @property
    def func(self) -> Callable[..., Any]:
        """The Python function."""
        return self.__wrapped__

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        name_through_wrappers(self.__wrapped__)
        _ = self._contract.constraints  # evaluated now, they need no namespace
        return vars(self)

    def __getitem__(self, grid: Any) -> Kernel:
        """The kernel with a launch grid: `kernel[2]`, or `kernel[4, 2]`."""
        if is_in_dynamo():
            return cast(Kernel, past_dynamo(operator.getitem, self, grid))
        return self._decorated(launch_grid(grid))

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        """Simulate the kernel. Called from another kernel, it is part of that one."""
        if is_in_dynamo():
            return past_dynamo(self, *args, **kwargs)
        if (recorder := ACTIVE.get()) is None:
            return simulate(self)(*args, **kwargs)
        with inlining(recorder, self.__name__, self._options):
            return self._contract.call(args, kwargs)

    def trace(self, /, *args: object, **kwargs: object) -> Program:
        """Run the Python. A tensor may be an array, or anything with a shape and a dtype."""
        return self._launch(args, kwargs).trace()

    def with_schedule(self, edges: object) -> Kernel:
        """The kernel with `(later, earlier)` pairs of instruction names, which must hold."""
        return self._with(schedule=self._options.schedule + edges_of(edges))

    def _launch(self, args: tuple[object, ...], kwargs: dict[str, object]) -> Launch:
        return Launch(self._contract, self._options, args, kwargs)

    def _copy_through(self, admit: Admit) -> Kernel:
        twin = object.__new__(Kernel)
        twin._options, twin._contract = self._options, self._contract.of(admit(self.__wrapped__))
        twin.__name__, twin.__wrapped__ = self.__name__, twin._contract.function
        return twin

    def _decorated(self, added: Options) -> Self:
        return self._with(**self._options.merged(added)._asdict())

    def _with(self, **changes: Any) -> Self:
        twin = copy.copy(self)
        twin._options = self._options._replace(**changes)
        return twin


@overload
def jit(fn: Callable[..., Any], **options: Unpack[JitOptions]) -> Kernel: ...
@overload
def jit(**options: Unpack[JitOptions]) -> Callable[[Callable[..., Any]], Kernel]: ...
def jit(
    fn: Callable[..., Any] | None = None, **options: Unpack[JitOptions]
) -> Kernel | Callable[[Callable[..., Any]], Kernel]:
    """Make a kernel of a function."""
    if is_in_dynamo():
        later = functools.partial(past_dynamo, jit, **options)
        return later if fn is None else cast(Kernel, later(fn))
    added = read_options(options, JitOptions.__annotations__)
    if options.get("mode") not in (None, *UNTIMED_MODES):
        raise unsupported("mode", options["mode"], UNTIMED_MODES)
    if options and is_users(sys._getframe(1)):
        added = added._replace(dated=DATED & {f"nki.jit({name}=)" for name in options})

    def decorate(function: Callable[..., Any]) -> Kernel:
        kernel = function if isinstance(function, Kernel) else Kernel(function, Options())
        return kernel if added == Options() else kernel._decorated(added)

    return decorate if fn is None else decorate(fn)


def prepared(launch: Launch) -> Program:
    if launch.traced is not None:
        return launch.traced.lower(launch.passes)
    return cached(launch.key, launch.lowered)


Watcher = Callable[[Kernel, Callable[[], Sequence[Launch]]], AbstractContextManager[None]]
WATCHERS: list[Watcher] = []
"""The last is entered round every launch, with the kernel and a maker of its launches."""


def watched(kernel: Kernel, ranks: Callable[[], Sequence[Launch]]) -> AbstractContextManager[None]:
    return WATCHERS[-1](kernel, ranks) if WATCHERS else nullcontext()


def launched(kernel: Kernel, ranks: Callable[[], Sequence[Launch]], reference: bool) -> list[Any]:
    ranks = functools.cache(ranks)
    with watched(kernel, ranks):
        launches = ranks()
        if len(launches) == 1 and is_for_torch_graph(launches[0]):
            return [in_torch_graph(launches[0], reference)]
        launches[0].overlaps = frozenset[Pair]().union(*(launch.overlaps for launch in launches))
        program = prepared(launches[0])
        return program.run_ranks([launch.tensors() for launch in launches], reference=reference)


def is_for_torch_graph(launch: Launch) -> bool:
    return any(map(is_recorded_by_torch, launch.given_tensors()))


def in_torch_graph(launch: Launch, reference: bool = False) -> Any:
    from nki_frontend.graphs import torch_operator

    launch.passes = ""  # the operator lowers it, once it knows which arguments overlap
    return torch_operator.launch(prepared(launch), launch.tensors(), reference, launch.key)


def simulate(
    kernel: Callable[..., Any],
    *,
    platform_target: str | None = None,
    release: str | None = None,
    reference: bool = False,
) -> Callable[..., Any]:
    """A function that traces, lowers and runs `kernel` on arrays of NumPy, torch or JAX.

    A launch reuses an earlier one's program only if everything that tracing reads is unchanged.
    Where NKI's releases compute differently, `release` decides, and by default the newest.
    """
    if is_in_dynamo():
        options = {"platform_target": platform_target, "release": release, "reference": reference}
        return cast(Kernel, past_dynamo(simulate, kernel, **options))
    jitted, named = jit(kernel, platform_target=platform_target), release_called(release)
    run = functools.partial(_simulate, jitted, named, reference)  # unlike a closure, it pickles
    return functools.update_wrapper(run, jitted, updated=())


def _simulate(
    kernel: Kernel, release: Release | None, reference: bool, /, *args: object, **kwargs: object
) -> Any:
    if is_in_dynamo():
        return past_dynamo(_simulate, kernel, release, reference, *args, **kwargs)
    with holding_to(release):
        return launched(kernel, lambda: [kernel._launch(args, kwargs)], reference)[0]


def dump(
    kernel: Callable[..., Any], line: int, file: str | None = None
) -> Callable[..., list[Dump]]:
    """A function that runs `kernel`, and gives every tensor that a line writes, each time.

    `file` may be the end of a path, and is the kernel's own by default.
    """
    jitted = jit(kernel)

    def run(*args: object, **kwargs: object) -> list[Dump]:
        launch = jitted._launch(args, kwargs)
        return launch.trace(shows_values=True).dump(*launch.tensors(), line=line, file=file)

    return functools.update_wrapper(run, jitted, updated=())


def execute(kernel: Callable[..., Any], /, *args: object, **kwargs: object) -> Any:
    """Run `kernel` on the arguments. There is no device, so it is simulated."""
    return simulate(kernel)(*args, **kwargs)
