"""What a pass has to say of a request that it did not meet in full.

A remark is no fault. It is kept as text on the op that it concerns, so it stays with the program
through later passes, and through printing and parsing.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ArrayAttr, StringAttr
from xdsl.ir import Attribute, Operation

from nki_dialect.diagnostics import call_stack

REMARKS_ATTRIBUTE = "nki.remarks"


@dataclass(frozen=True)
class Remark:
    file: str
    line: int
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: remark: {self.message}"


def add_remark(op: Operation, message: str) -> None:
    if (text := StringAttr(message)) not in (earlier := _stored(op)):
        op.attributes[REMARKS_ATTRIBUTE] = ArrayAttr([*earlier, text])


def remarks(root: Operation) -> list[Remark]:
    """Those on `root` and inside it, in program order. Copies of one op count once."""
    found = (
        Remark(*call_stack(op)[0][:2], text.data if isinstance(text, StringAttr) else str(text))
        for op in root.walk()
        for text in _stored(op)
    )
    return list(dict.fromkeys(found))


def line_of(op: Operation) -> str:
    """Names an op's line in a remark."""
    file, line, _ = call_stack(op)[0]
    return f"{file}:{line}"


def _stored(op: Operation) -> tuple[Attribute, ...]:
    stored = op.attributes.get(REMARKS_ATTRIBUTE)
    if stored is None:
        return ()
    return stored.data if isinstance(stored, ArrayAttr) else (stored,)
