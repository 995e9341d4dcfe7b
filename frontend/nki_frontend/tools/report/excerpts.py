"""The parts of a source file that a report shows."""

from __future__ import annotations

import ast
import linecache
import os
import warnings
from collections.abc import Collection, Iterator

_SUFFIXES = (".py", ".mlir")
_CONTEXT = 2
_COLUMNS = 400


def excerpt(file: str, wanted: Collection[int]) -> list[tuple[int, str]]:
    """The wanted lines by number, with the functions round them. Those that are lost are blank."""
    lines = _lines_of(file)
    shown: set[int] = set()
    for function in () if file.endswith(".mlir") else _functions("".join(lines)):
        if any(line in wanted for line in function):
            shown.update(function)
    for line in set(wanted) - shown:
        shown.update([line], range(max(line - _CONTEXT, 1), min(line + _CONTEXT, len(lines)) + 1))
    return [
        (line, lines[line - 1].rstrip().expandtabs()[:_COLUMNS] if 0 < line <= len(lines) else "")
        for line in sorted(shown)
    ]


def _lines_of(file: str) -> list[str]:
    """IR text may name any file, and reports get passed on. So only source files are read."""
    linecache.checkcache(file)
    if file.endswith(_SUFFIXES) and os.path.isfile(file):
        return linecache.getlines(file)
    is_notebook_cell = file in linecache.cache and not os.path.exists(file)
    return linecache.getlines(file) if is_notebook_cell else []


def _functions(source: str) -> Iterator[range]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            first = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
            yield range(first, (node.end_lineno or first) + 1)
