"""From a seed to a first draft in tiles, for the transforms that move data.

Each nest goes over blocks of 32 rows and mostly over blocks of columns, either of which may be
ragged. Nests hand their results on through HBM or through a list of tiles, in pieces that need not
match. Now and then a row or a column is shifted, or a tile is overwritten, which forbids a step.
"""

from __future__ import annotations

import random
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import numpy as np

from random_kernels.features import NO_FEATURES
from random_kernels.generator import RandomKernel

_SHAPE = 168, 32
_OVERLAPPING, _SHIFTS = 4, (0, 4, 32 * 32)
"""For one seed in so many, `state` lies over `x`: just so, some columns on, or a block of rows."""
_HEADER = """\
import nki
import nki.isa as nisa
import nki.language as nl


def made(instruction, shape, dtype=nl.float32, **operands):
    tile = nl.ndarray(shape, dtype, buffer=nl.sbuf)
    instruction(dst=tile, **operands)
    return tile


@nki.jit(platform_target="trn2")
def kernel(x, y, state):
    out = nl.ndarray(x.shape, nl.float32, buffer=nl.shared_hbm)
    scratch = nl.ndarray(x.shape, nl.float32, buffer=nl.private_hbm)
    table = made(nisa.dma_copy, (32, 32), src=y[0:32, :])"""


@dataclass(frozen=True)
class RandomDraft(RandomKernel):
    def inputs(self) -> list[np.ndarray]:
        normal = np.random.default_rng(self.seed).standard_normal
        x, y, state = memory = normal((3, *_SHAPE), np.float32)
        if self.seed % _OVERLAPPING == 0:
            shift = _SHIFTS[self.seed // _OVERLAPPING % len(_SHIFTS)]
            state = memory.ravel()[shift : shift + x.size].reshape(_SHAPE)
        return [x, y, state]


def random_draft(seed: int, *, size: int = 3) -> RandomDraft:
    """Up to `size` nests."""
    writer = _Writer(random.Random(seed))
    for left in reversed(range(writer.chance.randint(1, min(size, 3)))):
        writer.nest(is_last=not left)
    writer.say("return out")
    return RandomDraft(seed, NO_FEATURES, "\n".join([*writer.lines, ""]))


class _Writer:
    def __init__(self, chance: random.Random) -> None:
        self.chance, self.lines, self.depth = chance, [_HEADER], 1
        self.rows, self.columns = chance.choice((128, 128, 160, 136)), chance.choice((16, 24, 22))
        self.written: list[str] = []
        self.tiles: list[str] = []
        self.width, self.has_list = 0, False

    def say(self, line: str) -> None:
        self.lines.append("    " * self.depth + line)

    def maybe(self, share: float) -> bool:
        return self.chance.random() < share

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        known = len(self.tiles)
        self.say(header)
        self.depth += 1
        yield
        self.depth -= 1
        del self.tiles[known:]

    def nest(self, *, is_last: bool) -> None:
        target = self.chance.choice(("out",) * 4 + ("state",) if is_last else ("scratch", "out"))
        if not is_last and not self.has_list and self.maybe(0.3):
            target = "kept"
            tile = f"nl.ndarray((32, {self.columns}), nl.float32, buffer=nl.sbuf)"
            self.say(f"kept = [{tile} for _ in range({-(-self.rows // 32)})]")
        self.width = self.chance.choice((4, 4, 8, self.columns, self.columns))
        if self.maybe(0.2):
            self.say(f"buffer = nl.ndarray((32, {self.width}), nl.float32, buffer=nl.sbuf)")
        has_buffer = self.lines[-1].lstrip().startswith("buffer")
        loops = [
            (f"for r in range(0, {self.rows}, 32):", f"n = min(32, {self.rows} - r)"),
            (
                f"for c in range(0, {self.columns}, {self.width}):",
                f"w = min({self.width}, {self.columns} - c)",
            ),
        ]
        if self.has_list and self.maybe(0.5):
            loops.reverse()
        first, second = loops[:: -1 if self.maybe(0.25) else 1]
        is_summed = target in ("state", *self.written) and self.maybe(0.5)
        with (
            self.block("for term in range(3):") if is_summed else nullcontext(),
            self.block(first[0]),
        ):
            self.say(first[1])
            with self.block(second[0]):
                self.say(second[1])
                if has_buffer:
                    self.say(f"nisa.dma_copy(dst=buffer[0:n, 0:w], src={self.part()})")
                    self.tiles.append("buffer[0:n, 0:w]")
                for _ in range(self.chance.randint(1, 3)):
                    value = self.value()
                if is_summed:
                    old = self.define("dma_copy", f"src={target}[r : r + n, c : c + w]")
                    value = self.define("tensor_tensor", f"data1={old}, data2={value}, op=nl.add")
                self.store(target, value)
        self.has_list |= target == "kept"
        self.written += [target] if target != "kept" else []

    def store(self, target: str, value: str) -> None:
        if target == "kept":
            self.say(f"nisa.tensor_copy(dst=kept[r // 32][0:n, c : c + w], src={value})")
            return
        if self.maybe(0.1):
            total = self.define("memset", "value=0.5", "(n, 1)")
            with self.block("for j in range(w):"):
                operands = f"data1={total}, data2={value}[:, j : j + 1], op=nl.add"
                self.say(f"nisa.tensor_tensor(dst={total}, {operands})")
                self.say(f"nisa.dma_copy(dst={target}[r : r + n, nl.ds(c + j, 1)], src={total})")
            return
        shift = " + 1" if target == "state" and self.maybe(0.3) else ""
        self.say(f"nisa.dma_copy(dst={target}[r : r + n, nl.ds(c{shift}, w)], src={value})")
        if self.maybe(0.08):
            self.say(f"nisa.memset(dst={value}, value=2.0)")

    def part(self, column: str = "") -> str:
        if self.written and self.maybe(0.6):
            row = "0" if self.maybe(0.1) else "r"
            return f"{self.chance.choice(self.written)}[nl.ds({row}, n), c : c + w]"
        row = self.chance.choice(("r", "r", "r", "0", "r + 1"))
        column = self.chance.choice(("c", "c", "c", "0", f"{self.columns} - w - c")) + column
        return f"{self.chance.choice(('x', 'y', 'state'))}[nl.ds({row}, n), nl.ds({column}, w)]"

    def define(self, instruction: str, operands: str, shape: str = "(n, w)") -> str:
        name = f"t{len(self.lines)}"
        self.say(f"{name} = made(nisa.{instruction}, {shape}, {operands})")
        self.tiles += [name] if shape == "(n, w)" else []
        return name

    def load(self, column: str = "") -> str:
        dtype = "nl.bfloat16, " if self.maybe(0.08) else ""
        return self.define("dma_copy", f"{dtype}src={self.part(column)}")

    def tile(self) -> str:
        if self.has_list and self.maybe(0.6):
            return f"kept[{'0' if self.maybe(0.1) else 'r // 32'}][0:n, c : c + w]"
        if self.tiles and self.maybe(0.5):
            return self.chance.choice(self.tiles)
        return "table[0:n, c : c + w]" if self.maybe(0.1) else self.load()

    def value(self) -> str:
        forms = self.binary, self.in_place, self.normalised, self.taps, self.product, self.scan
        others = self.stencil, self.load
        return self.chance.choices((*forms, *others), weights=(3, 2, 2, 1.5, 1.5, 1, 1, 0.5))[0]()

    def stencil(self) -> str:
        tensor = self.chance.choice(("x", "state"))
        shifts = self.chance.choice(((0, 1), (1, 0, 2), (0, 1, 3)))
        total = self.define("memset", "value=0.25")
        for shift in shifts:
            term = self.define("dma_copy", f"src={tensor}[r : r + n, nl.ds(c + {shift}, w)]")
            self.say(f"nisa.tensor_tensor(dst={total}, data1={total}, data2={term}, op=nl.add)")
            if self.maybe(0.1):
                self.say(f"nisa.dma_copy(dst=state[r : r + n, c : c + w], src={total})")
        return total

    def binary(self) -> str:
        return self.define("tensor_tensor", f"data1={self.tile()}, data2={self.tile()}, op=nl.add")

    def in_place(self) -> str:
        tile = self.chance.choice(self.tiles) if self.tiles and self.maybe(0.5) else self.load()
        part = f"{tile}[:, 0:1]" if self.maybe(0.2) else tile
        self.say(f"nisa.activation(dst={part}, op=nl.tanh, data={part})")
        return tile

    def normalised(self) -> str:
        tile = self.tile()
        peak = self.define("tensor_reduce", f"op=nl.maximum, data={tile}, axis=1", "(n, 1)")
        return self.define("tensor_scalar", f"data={tile}, op0=nl.subtract, operand0={peak}")

    def scan(self) -> str:
        operands = f"data0={self.tile()}, data1={self.tile()}, initial=0.5"
        return self.define("tensor_tensor_scan", f"{operands}, op0=nl.multiply, op1=nl.add")

    def taps(self) -> str:
        total = self.define("memset", "value=0.25")
        with self.block("for k in range(3):"):
            if self.maybe(0.25):
                term = self.scan()
            elif self.maybe(0.3):
                term = self.binary()
            else:
                term = self.load(" + k")
            self.say(f"nisa.tensor_tensor(dst={total}, data1={total}, data2={term}, op=nl.add)")
        return total

    def product(self) -> str:
        total = f"total{len(self.lines)}"
        self.say(f"{total} = nl.ndarray((n, w), nl.float32, buffer=nl.psum)")
        with self.block("for k in range(3):"):
            left = self.define("dma_copy", "src=x[nl.ds(r // 8 + 8 * k, 8), 0:n]", "(8, n)")
            right = self.define("dma_copy", "src=y[nl.ds(8 * k, 8), c : c + w]", "(8, w)")
            self.say(f"nisa.nc_matmul(dst={total}, stationary={left}, moving={right})")
        return self.define("tensor_copy", f"src={total}")
