"""`nki-sweep`: rank kernels and their parameters from the shell."""

from __future__ import annotations

import argparse
import inspect
import re
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

from nki_dialect.diagnostics import KernelError
from nki_frontend.activation import activate
from nki_frontend.kernel import Kernel, jit
from nki_frontend.tools.inputs import make_arguments
from nki_frontend.tools.outputs import check_destination
from nki_frontend.tools.shared_options import (
    add_checking_options,
    add_launch_options,
    add_version_option,
    check_seed,
    launch_grid,
)
from nki_frontend.tools.sources import (
    UsersCodeError,
    load_function,
    load_kernel,
    parse_arguments,
    parse_value,
    users_code,
)
from nki_frontend.tools.sweep.interface import sweep
from nki_frontend.tools.sweep.results import SweepResult, UnreadableResults
from nki_lowering.command import UsageError, exit_status

_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|.""", re.DOTALL)


def main(args: Sequence[str] | None = None) -> int:
    options = _argument_parser().parse_intermixed_args(args)
    return exit_status("nki-sweep", lambda: _main(options))


def _argument_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="nki-sweep",
        description="Check every kernel with every combination of the varied arguments, and rank "
        "them by their estimated time.",
        epilog="Exit status: 0 if a candidate is ok, 1 if none is, 2 for misuse, 130 after Ctrl-C.",
        allow_abbrev=False,
    )
    parser.add_argument("kernels", nargs="+", metavar="FILE.py[:NAME]", help="the kernels to try")
    add_version_option(parser)

    add = parser.add_argument_group("candidates").add_argument
    add(
        "-v",
        "--vary",
        action="append",
        default=[],
        metavar="NAME=VALUE,...",
        help="the values to try for an argument",
    )
    add(
        "-i",
        "--input",
        action="append",
        default=[],
        metavar="[NAME=]SOURCE",
        help="a tensor, as for nki-run: a file, or a form such as random:128x512:bfloat16",
    )
    add("-a", "--arg", action="append", default=[], metavar="NAME=VALUE", help="a fixed argument")
    add(
        "--grid",
        action="append",
        default=[],
        type=launch_grid,
        metavar="N[xM]",
        help="a launch grid, such as 2 for two cores; repeat it to try several",
    )
    add_launch_options(add)

    add_checking_options(parser.add_argument_group("judging").add_argument)

    add = parser.add_argument_group("running").add_argument
    add("-j", "--workers", type=int, metavar="N", help="how many at once (default: the cores)")
    add("--timeout", type=float, metavar="SECONDS", help="for each candidate (default: none)")
    add("--save", type=Path, metavar="FILE.json", help="keep the results here, and reuse them")
    add("--json", action="store_true", help="print JSON in place of the table")
    add(
        "--progress",
        action=argparse.BooleanOptionalAction,
        help="show progress (default: on a terminal)",
    )
    return parser


def _main(options: argparse.Namespace) -> bool:
    activate()
    check_seed(options.seed)
    if options.save:
        check_destination("--save", options.save)
    # What the kernels print is no part of the table.
    with redirect_stdout(sys.stderr), users_code():
        result = _sweep(options)
    print(result.to_json() if options.json else result, flush=True)
    if result.interrupted:
        raise KeyboardInterrupt
    return result.best is None


def _sweep(options: argparse.Namespace) -> SweepResult:
    kernels, unloaded = _load(options.kernels)
    first = next(iter(kernels))
    grid, fixed = _parse_grid(options.vary, first), parse_arguments(options.arg, first)
    names = [name for name in _parameters(kernels[first]) if name not in grid | fixed]
    tensors = make_arguments(names, options.input, options.seed, shapes_only=options.shapes_only)
    tensors = {name: tensors[name] for name in names if name in tensors}
    # Variants that call their tensors otherwise than the first one does take them in order.
    are_named = all(set(tensors) <= set(_parameters(kernel)) for kernel in kernels.values())
    args, kwargs = ((), tensors | fixed) if are_named else (tuple(tensors.values()), fixed)
    reference = options.compare and load_function(options.compare)
    try:
        named = {}
        for name, kernel in (kernels | unloaded).items():
            for sizes in options.grid or [()]:
                label = f"{_short_name(name, options.kernels)}{list(sizes) or ''}"
                named[label] = kernel[sizes] if sizes else kernel
        run = sweep(
            named,
            grid,
            reference=reference,
            rtol=options.rtol,
            atol=options.atol,
            l2=options.l2,
            platform_target=options.target,
            ignore=options.ignore,
            workers=options.workers,
            timeout=options.timeout,
            save=options.save,
            progress=options.progress,
        )
    except (KernelError, ValueError) as error:
        raise _as_misuse(error) from None
    try:
        return run(*args, **kwargs)
    except (KernelError, UnreadableResults) as error:  # a candidate's faults are never raised
        raise _as_misuse(error) from None


def _load(references: Sequence[str]) -> tuple[dict[str, Kernel], dict[str, Kernel]]:
    """Those that load. A file that raises becomes a candidate that fails, unless all do."""
    kernels, errors = {}, {}
    for reference in references:
        try:
            kernels[reference] = load_kernel(reference)
        except (UsersCodeError, KernelError) as error:
            errors[reference] = error
    if not kernels:
        raise next(iter(errors.values()))
    return kernels, {reference: _failing(str(error)) for reference, error in errors.items()}


def _failing(message: str) -> Kernel:
    def unloaded(*_args: object, **_kwargs: object) -> None:
        raise ImportError(f"{message.strip().splitlines()[-1]}\n{message}")

    return jit(unloaded)


def _parameters(kernel: Kernel) -> list[str]:
    return list(inspect.signature(kernel.__wrapped__).parameters)


def _short_name(reference: str, references: Sequence[str]) -> str:
    """Kernels of one file go by their own names."""
    files = {other.rpartition(":")[0] for other in references}
    return reference.rpartition(":")[2] if len(files) == 1 else reference


def _parse_grid(given: Sequence[str], reference: str) -> dict[str, list[object]]:
    grid: dict[str, list[object]] = {}
    for text in given:
        name, equals, values = text.partition("=")
        if not equals or not name.isidentifier() or not all(items := _split(values)):
            raise UsageError(f"--vary needs NAME=VALUE,VALUE,..., found {text!r}")
        if name in grid:
            raise UsageError(f"argument `{name}` is varied twice")
        grid[name] = [parse_value(item, reference) for item in items]
    return grid


def _split(text: str) -> list[str]:
    """At the commas outside brackets and quotes."""
    items, depth = [""], 0
    for token in _TOKEN.findall(text):
        depth += (token in "([{") - (token in ")]}")
        if token == "," and depth == 0:
            items.append("")
        else:
            items[-1] += token
    return [item.strip() for item in items]


def _as_misuse(error: Exception) -> UsageError:
    message = error.findings[0].message if isinstance(error, KernelError) else str(error)
    return UsageError(message.removeprefix("sweep: "))
