"""Rules for the functions of `nki.language`, which allocate their results themselves."""

from __future__ import annotations

from random_kernels.features import Feature
from random_kernels.instructions import is_even
from random_kernels.operands import EXACT, from_hbm, output, source, summable
from random_kernels.writer import UNBOUNDED, Rules, Tensor, Writer, most

LANGUAGE = Rules()

_FUNCTIONS = Feature.LANGUAGE_FUNCTIONS


def _floats(w: Writer, rows: int | None = None, columns: int | None = None) -> Tensor:
    return source(w, rows, columns, dtype="float32")


def _result(w: Writer, call: str, bound: float) -> None:
    w.tiles.append(Tensor(w.let("t", call), w.rows, w.columns, bound))


@LANGUAGE.add(2, _FUNCTIONS)
def elementwise(w: Writer) -> None:
    a, b, column = _floats(w), _floats(w), _floats(w, columns=1)
    call = w.pick(
        f"nl.subtract({a}, {b})",
        f"nl.add({a}, {column})",
        f"nl.maximum(1.0, {a})",
        f"nl.negative({a})",
        f"nl.floor(nl.multiply({a}, 0.5))",
        f"nl.where(nl.greater({a}, {b}, dtype=nl.uint8), {a}, {b})",
    )
    _result(w, call, a.bound + b.bound + column.bound + 1)


@LANGUAGE.add(1, _FUNCTIONS)
def filled(w: Writer) -> None:
    shape = f"({w.rows}, {w.columns})"
    calls = f"nl.zeros({shape}, nl.float32)", f"nl.full({shape}, 2.0, nl.float32)"
    _result(w, w.pick(*calls, f"nl.zeros_like({_floats(w)})"), UNBOUNDED)


@LANGUAGE.add(1, _FUNCTIONS)
def reduced(w: Writer) -> None:
    data = summable(w, _floats(w))
    column = f"nl.{w.pick('sum', 'max', 'min')}({data}, axis=1, keepdims=True)"
    _result(w, f"nl.broadcast_to({column}, ({w.rows}, {w.columns}))", EXACT * most(w.columns))


@LANGUAGE.add(1, _FUNCTIONS)
def row_for_all(w: Writer) -> None:
    row = _floats(w, rows=1)
    _result(w, f"nl.broadcast_to({row}, ({w.rows}, {w.columns}))", row.bound)


@LANGUAGE.add(1, _FUNCTIONS)
def transfers(w: Writer) -> None:
    view, tile = from_hbm(w, w.rows, w.columns), _floats(w)
    w.line(f"nl.store({output(w, w.rows, w.columns, 'float32')}, {tile})")
    _result(w, f"nl.load({view}, dtype=nl.float32)", view.bound)


@LANGUAGE.add(1, _FUNCTIONS, is_even)
def constant(w: Writer) -> None:
    rows = [[w.between(-3, 3) for _ in range(most(w.columns))] for _ in range(w.rows)]
    _result(w, f"nl.load(nl.shared_constant({rows}, nl.float32))", 3)


@LANGUAGE.add(1.5, _FUNCTIONS, is_even)
def on_the_array(w: Writer) -> None:
    if w.chance(0.5):
        data = _floats(w, most(w.columns), w.rows)
        _result(w, f"nl.copy(nl.transpose({data}))", data.bound)
        return
    left, right = summable(w, _floats(w, w.rows, 4)), summable(w, _floats(w, 4))
    _result(w, f"nl.copy(nl.matmul({left}, {right}))", 4 * left.bound * right.bound)
