"""`nki-optimize`: search for a faster form of a kernel, and write it as source."""

from __future__ import annotations

import argparse
import json
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from nki_dialect.rulebook.releases import RELEASE_VARIABLE
from nki_frontend.exporting.calls import call_for
from nki_frontend.exporting.exporter import Exporter
from nki_frontend.optimizing.driver import Settings, optimize_program
from nki_frontend.optimizing.results import Optimized
from nki_frontend.tools.arguments import call_of
from nki_frontend.tools.rewriting_command import (
    export_options,
    kernel_parser,
    opened_kernel,
    write_source,
)
from nki_frontend.tools.shared_options import Once
from nki_frontend.tools.sources import is_python
from nki_frontend.tools.subject import PythonSubject, Subject
from nki_lowering.command import UsageError, exit_status
from nki_lowering.export import ExportOptions


def main(args: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(args)
    return exit_status("nki-optimize", lambda: _main(options))


def _parser() -> argparse.ArgumentParser:
    parser = kernel_parser(
        "nki-optimize",
        description="Search for a faster form of an NKI kernel, and write it as source for the "
        "given shapes. It is checked, and compared with the original, before it is written. All "
        "times are a model's estimates.",
        epilog="Exit status: 0 once it is written, 1 if it cannot be exported, 2 for misuse, 130 "
        "after Ctrl-C, which ends the search and still writes the best so far.",
    )
    add = parser.add_argument_group("the search").add_argument
    add("--l2", type=float, metavar="MOST", help="allow this relative L2 error (default: none)")
    add("--candidates", type=int, metavar="N", help="how many to time (default: by the size)")
    add("--seconds", type=float, help="when to stop searching (default: no limit)")
    add("-j", "--workers", type=int, metavar="N", help="processes that time (default: this one)")
    add(
        "--progress",
        action=argparse.BooleanOptionalAction,
        help="show progress (default: on a terminal)",
    )

    add = parser.add_argument_group("the result").add_argument
    add("-o", "--output", action=Once, type=Path, metavar="FILE.py", help="(default: print it)")
    add(
        "--save-ir",
        action=Once,
        type=Path,
        metavar="FILE.mlir",
        help="write the IR that the steps replay on",
    )
    add("--json", action="store_true", help="print the source, steps and estimates as JSON")
    return parser


def _main(options: argparse.Namespace) -> None:
    settings = Settings(
        l2=options.l2,
        candidates=options.candidates,
        seconds=options.seconds,
        workers=options.workers,
        progress=options.progress,
    )
    if problem := settings.misuse():
        raise UsageError(problem)
    exporting = export_options(options.release)
    written = [("-o", options.output), ("--save-ir", options.save_ir)]
    with opened_kernel(options, written) as subject:
        result = _optimize(subject, exporting, settings)
    _write(result, options)
    if result.interrupted:
        raise KeyboardInterrupt


def _optimize(subject: Subject, exporting: ExportOptions, settings: Settings) -> Optimized:
    if isinstance(subject, PythonSubject):
        exporter = Exporter(exporting, subject._kernel)
        call = call_of(subject._kernel, subject.arguments)
        return optimize_program(exporter, lambda: exporter.trace(call), call, settings)
    call = call_for(subject.function, list(subject.tensors.values()))
    return optimize_program(Exporter(exporting), lambda: subject.source, call, settings)


def _write(result: Optimized, options: argparse.Namespace) -> None:
    if options.output or not options.json:
        write_source(result.source, options.output)
    if options.save_ir:
        result.original.save(options.save_ir)
    if options.json:
        print(json.dumps(result.to_dict(), indent=2), flush=True)
        return
    print(result.report, file=sys.stderr)
    if result.steps:
        print(_replay(result.pipeline, options), file=sys.stderr)


def _replay(pipeline: str, options: argparse.Namespace) -> str:
    ir = options.save_ir or (None if is_python(options.file) else options.file)
    release = [f"{RELEASE_VARIABLE}={options.release}"] if options.release else []
    command = shlex.join([*release, "nki-opt", *([str(ir)] if ir else []), "-p", pipeline])
    return f"replay: {command}" if ir else f"replay, on the IR that --save-ir writes: {command}"
