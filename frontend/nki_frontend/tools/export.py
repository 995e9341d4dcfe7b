"""`nki-export`: write a kernel of either generation, or IR text, in the vendor's current API."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from nki_frontend.exporting.calls import call_for
from nki_frontend.exporting.export import export_call
from nki_frontend.exporting.exporter import Export, Exporter
from nki_frontend.tools.arguments import call_of
from nki_frontend.tools.rewriting_command import (
    export_options,
    kernel_parser,
    opened_kernel,
    write_source,
)
from nki_frontend.tools.shared_options import Once
from nki_frontend.tools.subject import PythonSubject, Subject
from nki_lowering.command import exit_status
from nki_lowering.export import ExportOptions


def main(args: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(args)
    return exit_status("nki-export", lambda: _main(options))


def _parser() -> argparse.ArgumentParser:
    parser = kernel_parser(
        "nki-export",
        description="Write an NKI kernel as source for the vendor's current API. The source is "
        "checked, and compared bit for bit with the original, before it is written. Unless "
        "--release names one, it suits NKI 0.6 to 0.8.",
        epilog="Exit status: 0 once it is written, 1 if it cannot be exported, 2 for misuse.",
    )
    add = parser.add_argument_group("the source").add_argument
    add("-o", "--output", action=Once, type=Path, metavar="FILE.py", help="(default: print it)")
    add("--placed", action="store_true", help="write our addresses, rings and order")
    add("--fixed-shapes", action="store_true", help="assert the given shapes, and take no others")
    return parser


def _main(options: argparse.Namespace) -> None:
    settings = export_options(options.release, placed=options.placed)
    with opened_kernel(options, [("-o", options.output)]) as subject:
        export = _export(subject, settings, general=not options.fixed_shapes)
    write_source(export.source, options.output)
    print(export.report, file=sys.stderr)


def _export(subject: Subject, settings: ExportOptions, general: bool) -> Export:
    if isinstance(subject, PythonSubject):
        call = call_of(subject._kernel, subject.arguments)
        return export_call(Exporter(settings, subject._kernel), call, general=general)
    call = call_for(subject.function, list(subject.tensors.values()))
    return Exporter(settings).export_program(subject.source, call)
