"""What `nki-export` and `nki-optimize` share: a kernel goes in, and NKI source comes out."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nki_dialect.rulebook.releases import Release
from nki_dialect.support.files import replacing
from nki_frontend.activation import activate
from nki_frontend.launch.compiler_flags import adding_flags
from nki_frontend.tools.destinations import Destinations
from nki_frontend.tools.inputs import files_named
from nki_frontend.tools.run_options import add_argument_options
from nki_frontend.tools.shared_options import add_version_option, check_seed
from nki_frontend.tools.sources import Source, is_python, users_code
from nki_frontend.tools.subject import Subject, opened_subject
from nki_lowering.command import UsageError, output_to_stderr
from nki_lowering.export import ExportOptions


def kernel_parser(command: str, *, description: str, epilog: str) -> argparse.ArgumentParser:
    """It has the options that name a kernel and its arguments."""
    parser = argparse.ArgumentParser(
        prog=command, description=description, epilog=epilog, allow_abbrev=False
    )
    parser.set_defaults(passes="", python_subset=False)
    parser.add_argument("file", help="kernel.py, kernel.py:name, IR text, or - for IR on stdin")
    add_version_option(parser)
    add_argument_options(parser.add_argument_group("example arguments").add_argument)
    return parser


def export_options(release: Release | None, *, placed: bool = False) -> ExportOptions:
    try:
        return ExportOptions(release, placed)
    except ValueError as error:
        raise UsageError(error) from None


@contextmanager
def opened_kernel(
    options: argparse.Namespace, written: list[tuple[str, Path | None]]
) -> Iterator[Subject]:
    """`written` has each option that names a file to write, which the kernel must not read."""
    activate()
    check_seed(options.seed)
    file = Source.parse(options.file).path if is_python(options.file) else Path(options.file)
    read = [file, *files_named([*options.input, options.fill or ""])]
    destinations = Destinations(written, read, writes_source=True)
    with (
        adding_flags(options.compiler_flags),
        output_to_stderr(),  # what the kernel prints is no part of the source
        users_code(),
        destinations.noting_reads(),
        opened_subject(options) as subject,
    ):
        destinations.check()  # long work should not end in a refusal
        yield subject
        destinations.check()


def write_source(source: str, path: Path | None) -> None:
    """Without a path, to standard output."""
    if path:
        with replacing(path) as output:
            output.write(source.encode())
    else:
        sys.stdout.buffer.write(source.encode())
        sys.stdout.flush()
