"""Long loops whose bodies try to fool a tracer that skips iterations.

They are only traced, and may well be illegal: the error must then be the same too.
"""

from __future__ import annotations

import random
from dataclasses import dataclass

import nki
import numpy as np

from random_kernels.features import NO_FEATURES
from random_kernels.generator import RandomKernel
from random_kernels.writer import Index, Rules, Writer

_WIDTH, _BLOCKS = 1 << 14, 1 << 11
_MOST_ITERATIONS = 160

_HEADER = """\
import math
from dataclasses import dataclass, field
import {nki} as nki
import {nki}.isa as nisa
import {nki}.language as nl
import numpy as np
from nki_frontend.nkilib.tiled_range import TiledRange

LOG, TABLE, SIZES = [], [3 * n % 11 for n in range(4096)], {{"tile": 4}}
ticks = iter(range(10**6))


@dataclass
class Cursor:
    place: int = 0
    marks: list = field(default_factory=list)

    def moved(self, by):
        self.place += by
        return self.place

    @property
    def ahead(self):
        return self.place + 4


CURSOR = Cursor(8)


def shifted(at, by=4):
    return at + by


def counted(at):
    LOG.append(len(LOG))
    return at


@nki.jit(platform_target="trn2")
def kernel(x):
    out = nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.shared_hbm)
    kept = nl.zeros((4, 64), nl.float32, buffer=nl.sbuf)
    total = nl.zeros((4, 4), nl.float32, buffer=nl.psum)
    count, seen, last, numbers = 0, [], kept[:, 0:4], iter(range(10**6))
    def bump():
        nonlocal count
        count += 1
        return count
"""
_CLASSIC_HEADER = f"""\
    p, f = nl.arange(4)[:, None], nl.arange(4)[None, :]
    line = nl.ndarray(({_BLOCKS}, nl.par_dim(4), 4), nl.float32)
    square = nl.ndarray((48, 48, nl.par_dim(4), 8), nl.float32)
    sums = nl.zeros((48, 48, nl.par_dim(4), 4), nl.float32, buffer=nl.psum)
"""


class LongLoops(RandomKernel):
    def inputs(self):
        return [nki.TensorSpec((4, _WIDTH), np.float32)]


@dataclass
class _Writer(Writer):
    is_classic: bool = False
    hostility: float = 0.0
    iterations: int = 1

    def variable(self) -> str:
        return self.pick(*self.loops).name if self.loops else "0"

    def affine(self, unit: int = 4, loops: list[Index] | None = None) -> str:
        """Mostly the loops' positions as the digits of one number."""
        loops, terms = list(self.loops if loops is None else loops), []
        if self.chance(0.3):
            self.random.shuffle(loops)
        for loop in reversed(loops):
            if self.chance(0.9):
                name = f"({loop.extent - 1} - {loop.name})" if self.chance(0.05) else loop.name
                terms.append(f"{name} * {unit}")
                unit *= loop.extent if self.chance(0.9) else 2
        return " + ".join([*terms, str(self.pick(0, 0, 0, 1, 4))])

    def number(self, unit: int = 4) -> str:
        if not self.chance(self.hostility):
            return self.affine(unit)
        form = self.pick(*_ODD_NUMBERS, *(_EFFECTS if self.chance(0.3) else ()))
        n = self.between(2, 9)
        return (
            "(" + form.format(a=f"({self.affine(unit)})", i=self.variable(), n=n, end=_WIDTH) + ")"
        )

    def condition(self) -> str:
        i, j, n = self.variable(), self.variable(), self.between(0, 12)
        how = self.pick("==", "!=", "<", "<=", ">", ">=")
        forms = (
            f"{i} {how} {n}",
            f"{n} {how} {i}",
            f"{i} {how} {j}",
            f"{self.affine(1)} {how} {n}",
        )
        return self.pick(
            *forms, f"{i} % 7 == 3", f"{i} in (2, {n})", f"not {i}", f"{i} and {j} < 5"
        )

    def columns_of(self, tensor: str, size: str = "4") -> str:
        at = self.let("at", self.number())
        forms = [
            f":, {at} : {at} + {size}",
            f":, nl.ds({at}, {size})",
            f"..., {at} : {size} + {at}",
        ]
        if self.is_classic and size == "4":
            forms += [f"p, {at} + f", f"p, nl.arange({at}, {at} + 4)[None, :]"]
        elif size == "4" and self.chance(0.2):
            return f"{tensor}.ap([[{_WIDTH}, 4], [1, 4]], offset={at})"
        return f"{tensor}[{self.pick(*forms)}]"

    def loaded(self) -> str:
        return self.let("tile", f"nl.load({self.columns_of('x')})")


_ODD_NUMBERS = (
    *("{a} % {n}", "{a} // {n}", "{a} // 4 * 4", "divmod({a}, {n})[1]", "{i} * {i}", "TABLE[{i}]"),
    *("min({a}, 40 * {n})", "max({a}, {n})", "abs({i} - {n})", "int({a})", "int(float({a}) / 2)"),
    *(
        "{a} << 1",
        "{a} & 12",
        "len(f'{{{a}}}')",
        "{{0: 8, 5: 0}}.get({i}, 4)",
        "{i} ** 2",
        "-{i} - 5",
    ),
    *("{i}.bit_length()", "math.ceil({a} / 8)", "int(np.int32(2) * {i})", "sum(range({i}))"),
    *("shifted({a})", "{a} * SIZES['tile'] // 4", "({i} > {n}) * 8", "{a} + {end} - 8 * {n}"),
    *(
        "{a} if isinstance({i}, int) else 0",
        "12 // ({i} - {n}) + 12",
        "sum([{i} for _ in range(2)])",
    ),
    *("count", "bump()", "len(seen)", "next(numbers)", "list(zip(numbers, [0]))[0][0]"),
)
_ODD_NUMBERS += ("cursor.moved({n} % 2)", "Cursor({a}).ahead", "CURSOR.ahead", "len(cursor.marks)")
_EFFECTS = (
    "CURSOR.moved(1) % 9",
    "counted({a})",
    "next(ticks) % 50",
    "len(LOG)",
    "hash({i})",
    "type({i}) is int",
)

_STATEMENTS = Rules()


def _block(w: _Writer) -> None:
    for _ in range(w.pick(1, 1, 2, 3)):
        w.budget -= 1
        w.follow(_STATEMENTS)


@_STATEMENTS.add(5, applies=lambda w: w.budget > 0 and w.iterations * 2 <= _MOST_ITERATIONS)
def _loop(w: _Writer) -> None:
    trips = min(w.pick(2, 3, 4, 8, 13, 40), _MOST_ITERATIONS // w.iterations)
    name, outer = w.name("i"), w.variable()
    function = w.pick("range", "range", "nl.affine_range", "nl.affine_range", "nl.sequential_range")
    header, first = f"for {name} in {function}({trips}):", []
    if w.chance(0.4):
        header, first = w.pick(
            (f"for {name} in nl.static_range({trips}):", []),
            (f"for {name} in {function}({trips - 1}, -1, -1):", []),
            (f"for {name} in {function}({outer} % 8 + 1):", []),
            (f"for {name} in {function}({outer}, {outer} + {trips}):", []),
            (f"for {name} in {function}(1, {trips * 3 - 1}, 3):", []),
            (f"for {name}, _ in enumerate({function}({trips})):", []),
            (f"for {name} in list(range({trips})):", []),
            (f"for t{name} in TiledRange({trips * 4 - 1}, 4):", [f"{name} = t{name}.index"]),
        )
    with w.indented(header):
        for line in first:
            w.line(line)
        w.loops.append(Index(name, trips))
        w.iterations *= trips
        _block(w)
        w.iterations //= trips
        w.loops.pop()
    if w.chance(w.hostility):
        w.line(f"nl.store(out[:, nl.ds({name}, 4)], last)")


@_STATEMENTS.add(3)
def _copy(w: _Writer) -> None:
    tile = w.loaded()
    if w.chance(0.3):
        operand = w.pick("2.0", "2.0", f"float({w.variable()})", w.variable())
        tile = w.let("tile", f"nl.multiply({tile}, {operand})")
    w.line(f"nl.store({w.columns_of('out')}, {tile})")


@_STATEMENTS.add(1)
def _ragged(w: _Writer) -> None:
    size = w.let("size", f"max(1, min(4, {w.between(5, 150)} - {w.variable()} * 4))")
    tile = w.let("tile", f"nl.load({w.columns_of('x', size)})")
    w.line(f"nl.store({w.columns_of('out', size)}, {tile})")


@_STATEMENTS.add(1.5, applies=lambda w: w.budget > 0 and bool(w.loops))
def _branch(w: _Writer) -> None:
    with w.indented(f"if {w.condition()}:"):
        if w.chance(0.3):
            w.line(w.pick("break", "continue", "continue", "assert False", "return out"))
        else:
            _block(w)
    if w.chance(0.4):
        with w.indented("else:"):
            _block(w)


@_STATEMENTS.add(1, applies=lambda w: w.chance(4 * w.hostility))
def _state(w: _Writer) -> None:
    tile, i = w.loaded(), w.variable()
    changes = ("count += 1", f"count = {i}", "count = 3", f"seen.append({tile})", "seen += [0]")
    changes += (f"cursor.place = {i}", "cursor.marks.append(0)", f"shifted.latest = {i}")
    w.line(w.pick(*changes, f"last = {tile}", f"last = nl.add(last, {tile})", f"SIZES['n'] = {i}"))


@_STATEMENTS.add(1)
def _list_of_tiles(w: _Writer) -> None:
    tiles = w.let("tiles", f"[nl.load(x[:, nl.ds(n * 4 + {w.affine()}, 4)]) for n in range(3)]")
    index = w.pick("0", "-1", f"{w.variable()} % 3")
    w.line(f"nl.store({w.columns_of('out')}, {tiles}[{index}])")


@_STATEMENTS.add(1)
def _part_of_a_tile(w: _Writer) -> None:
    w.line(f"kept[:, nl.ds({w.variable()}, 4)] = nl.copy({w.loaded()})")


@_STATEMENTS.add(2, applies=lambda w: not w.is_classic)
def _matmul(w: _Writer) -> None:
    tile = w.loaded()
    any_later = " or ".join(f"{loop.name} > 0" for loop in w.loops[-2:]) or "False"
    adds = w.pick(
        "True", "None", "False", f"{w.variable()} > 0", any_later, f"bool({w.condition()})"
    )
    w.call("nc_matmul", dst="total", stationary=tile, moving=tile, accumulate=adds)


@_STATEMENTS.add(1, applies=lambda w: not w.is_classic)
def _iota(w: _Writer) -> None:
    w.call("iota", dst="kept[:, 0:4]", pattern=[[1, 4]], offset=w.number())


@_STATEMENTS.add(0.7, applies=lambda w: not w.is_classic and w.budget > 0 and bool(w.loops))
def _scope(w: _Writer) -> None:
    opened = w.pick("no_reorder()", "allocation_scope()", f"if_scope(bool({w.condition()}))")
    with w.indented(f"with nki.compiler.{opened}:"):
        _copy(w)


def _classic(w: _Writer) -> bool:
    return w.is_classic


def _a_block(w: _Writer) -> str:
    if w.chance(0.5):
        return f"line[{w.number(1)}]"
    half = w.pick("0:4", "4:8", f"nl.ds({w.variable()} % 2 * 4, 4)")
    return f"square[{w.variable()}, {w.variable()}, :, {half}]"


@_STATEMENTS.add(2, applies=_classic)
def _blocks(w: _Writer) -> None:
    block = _a_block(w)
    w.line(f"{block} = {w.pick(w.loaded(), _a_block(w))}")
    w.line(f"nl.store({w.columns_of('out')}, {w.pick(block, block, _a_block(w))})")


@_STATEMENTS.add(2, applies=lambda w: w.is_classic and w.iterations * 12 <= _MOST_ITERATIONS)
def _producer_and_consumer(w: _Writer) -> None:
    """The second nest goes through the blocks of the first in its own way, or through some."""
    blocks = w.let("blocks", "nl.ndarray((16, nl.par_dim(4), 4), nl.float32)")
    for statement in ("{} = nl.load({})", "nl.store({1}, {0})")[: w.pick(1, 2, 2, 2, 2)]:
        depth, counts = w.depth, w.pick((12,), (3, 4), (4, 3), (2, 3, 2), (3, 4), (11,))
        loops = [Index(w.name("i"), count) for count in counts]
        for loop in loops:
            w.line(f"for {loop.name} in nl.affine_range({loop.extent}):")
            w.depth += 1
        w.loops += loops
        w.line(statement.format(f"{blocks}[{w.affine(1, loops)}]", w.columns_of("out")))
        w.depth, w.loops = depth, w.loops[: -len(loops)]


@_STATEMENTS.add(2, applies=_classic)
def _sum(w: _Writer) -> None:
    tile, i, j = w.loaded(), w.variable(), w.variable()
    product, target = f"nisa.nc_matmul({tile}, {tile})", w.pick("total[...]", f"sums[{i}, {j}]")
    reduced = w.pick(_a_block(w), "kept[:, 0:4]", f"kept[:, nl.ds({j}, 4)]")
    reduction = f"{reduced} = nl.loop_reduce({tile}, np.add, [{w.variable()}])"
    w.line(w.pick(f"{target} += {product}", f"{target} = {product}", reduction))


@_STATEMENTS.add(1, applies=_classic)
def _masked(w: _Writer) -> None:
    at = w.let("at", w.number())
    mask = w.pick(f"{at} + f < {w.between(1, 200)}", f"p + f >= {w.variable()}", w.condition())
    mask = f"({mask})" if "f" in mask else f"bool({mask})"
    w.line(f"nl.store(out[p, {at} + f], nl.load(x[p, {at} + f], mask={mask}), mask={mask})")


def random_long_loops(seed: int, *, size: int = 5) -> LongLoops:
    chance = random.Random(seed)
    w = _Writer(chance, NO_FEATURES, size, is_classic=bool(seed % 2))
    w.hostility = chance.choice((0.0, 0.05, 0.3))
    while w.budget > 0:
        _loop(w)
    header = _HEADER.format(nki="neuronxcc.nki" if w.is_classic else "nki")
    header += "    cursor = Cursor()\n" * any("cursor" in line for line in w.lines)
    lines = [header + _CLASSIC_HEADER * w.is_classic, *w.lines, "    return out", ""]
    return LongLoops(seed, NO_FEATURES, "\n".join(lines))
