"""Programs as text."""

from __future__ import annotations

import bisect
import re
from io import StringIO

from xdsl.context import Context
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, StringAttr, UnknownLoc, i64
from xdsl.ir import Operation
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import ParseError

from nki_dialect.diagnostics import Code, Frame, KernelError, RuleError, location_of
from nki_dialect.dialect import new_context
from nki_dialect.targets import TARGET_ATTRIBUTE, Target

FORMAT_VERSION = 1
VERSION_ATTRIBUTE = "nki.format_version"


def new_module(function: Operation, target: Target) -> ModuleOp:
    version = IntegerAttr(FORMAT_VERSION, i64)
    attributes = {TARGET_ATTRIBUTE: StringAttr(target.name), VERSION_ATTRIBUTE: version}
    return ModuleOp([function], attributes)


class _LocatingParser(Parser):
    """Gives an op without a location its position in the file, and every failure a position."""

    def __init__(self, context: Context, text: str, name: str, line_offset: int) -> None:
        super().__init__(context, text, name)
        self.file, self.line_offset = name, line_offset
        self.line_starts = [0, *(match.end() for match in re.finditer("\n", text))]

    def frame_at(self, position: int) -> Frame:
        line = bisect.bisect_right(self.line_starts, position)
        return Frame(self.file, line + self.line_offset, position - self.line_starts[line - 1] + 1)

    def parse_operation(self) -> Operation:
        start = self.pos
        try:
            op = super().parse_operation()
        except RuleError as error:
            raise error.at([self.frame_at(start)]) from None
        if isinstance(op.location, UnknownLoc):
            op.location = location_of([self.frame_at(start)])
        return op


def parse_module(
    text: str | bytes,
    name: str = "<string>",
    context: Context | None = None,
    *,
    line_offset: int = 0,
    implicit_module: bool = True,
) -> ModuleOp:
    """Parse, without verifying. Raises xDSL's `ParseError`, or a located `KernelError`."""
    text = _decoded(text, name, line_offset).removeprefix("\ufeff")
    _check_version(text, name, line_offset)
    parser = _LocatingParser(context or new_context(), text, name, line_offset)
    try:
        return parser.parse_module(implicit_module)
    except (ParseError, KernelError):
        raise
    except RecursionError:
        parser.raise_error("the text is nested too deeply")
    except Exception as error:  # xDSL's parsers let many kinds escape, none with a position
        parser.raise_error(str(error) or f"malformed text ({type(error).__name__})")


def _decoded(text: str | bytes, name: str, line_offset: int) -> str:
    try:
        return text if isinstance(text, str) else text.decode()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1 + line_offset
        problem = RuleError(f"the text is not UTF-8: {error.reason}", Code.INVALID_IR)
        raise problem.at([Frame(name, line)]) from None


_STATED_VERSION = re.compile(
    rf"^(?:builtin\.)?module\b[^\n]*?\b{re.escape(VERSION_ATTRIBUTE)} *= *(\d{{1,9}})", re.MULTILINE
)


def _check_version(text: str, name: str, line_offset: int) -> None:
    """Refuse a newer format before its new ops fail with a less helpful message."""
    if stated := _STATED_VERSION.search(text):
        try:
            check_version(int(stated[1]))
        except RuleError as error:
            line = text.count("\n", 0, stated.start()) + 1 + line_offset
            raise error.at([Frame(name, line)]) from None


def check_version(version: int) -> None:
    if not 1 <= version <= FORMAT_VERSION:
        raise RuleError(
            f"this release reads format versions up to {FORMAT_VERSION}, found {version}; "
            "upgrade nki-dialect",
            Code.INVALID_IR,
        )


def located_parse_error(error: ParseError) -> KernelError:
    file, line, column = error.span.get_location()
    problem = RuleError(f"column {column}: {error.msg}", Code.INVALID_IR)
    return problem.at([Frame(file, line)])


def print_module(module: ModuleOp, *, locations: bool = False) -> str:
    stream = StringIO()
    Printer(stream, print_debuginfo=locations).print_op(module)
    return stream.getvalue() + "\n"
