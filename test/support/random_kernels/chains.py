"""From a seed to a kernel of short chains of instructions, for the instruction transforms.

A result mostly feeds the next instruction, but may be read again, overwritten in place, rounded, or
have its inputs changed before it is read. The inputs hold zeros of both signs, and some seeds have
infinities and NaNs, so a fold that is right only for ordinary numbers shows in the bits.
"""

from __future__ import annotations

import random
from dataclasses import dataclass

import numpy as np

from random_kernels.features import NO_FEATURES
from random_kernels.generator import RandomKernel

_ROWS, _COLUMNS = 8, 2400
_HEADER = """\
import nki
import nki.isa as nisa
import nki.language as nl


def made(instruction, shape, dtype=nl.float32, buffer=nl.sbuf, **operands):
    tile = nl.ndarray(shape, dtype, buffer=buffer)
    instruction(dst=tile, **operands)
    return tile


@nki.jit(platform_target="{target}")
def kernel(x, y):
    out = nl.ndarray(({outputs}, x.shape[0], {length}), nl.float32, buffer=nl.shared_hbm)
    table = nl.load(y[:, :64])
    for start in range(0, {length}, {width}):
        n = min({width}, {length} - start)"""
_ARITHMETIC = ("multiply",) * 3 + ("add", "add", "subtract", "subtract", "maximum", "greater")
_DTYPES = ("float32",) * 12 + ("bfloat16", "bfloat16", "float16", "int32", "int8")
_OUTPUTS = 3


@dataclass(frozen=True)
class RandomChain(RandomKernel):
    def inputs(self) -> list[np.ndarray]:
        generator = np.random.default_rng(self.seed)
        arrays = 3 * generator.standard_normal((2, _ROWS, _COLUMNS), np.float32)
        odd = [0.0, -0.0, *([np.inf, -np.inf, np.nan] if self.seed % 4 == 3 else [])]
        places = generator.random(arrays.shape) < 0.03
        arrays[places] = generator.choice(odd, places.sum())
        arrays[0, 0] = -0.0
        return [array.copy() for array in arrays]


def random_chain(seed: int, *, size: int = 5) -> RandomChain:
    """About twice `size` instructions, in a loop that is mostly ragged."""
    chance = random.Random(seed)
    width = chance.choice((8, 8, 72, 72, 1100))
    length = 2 * width + chance.choice((0, 3, 6))
    target = chance.choice(("trn1", "trn2", "trn3"))
    writer = _Writer(chance, width)
    for _ in range(size):
        writer.statement()
    for position in range(_OUTPUTS):
        value = writer.tile() if position else writer.tiles[-1]
        writer.say(f"nl.store(out[{position}, :, start : start + n], {value})")
    header = _HEADER.format(target=target, outputs=_OUTPUTS, length=length, width=width)
    return RandomChain(seed, NO_FEATURES, "\n".join([header, *writer.lines, "    return out", ""]))


class _Writer:
    def __init__(self, chance: random.Random, width: int) -> None:
        self.chance, self.width = chance, width
        self.lines: list[str] = []
        self.tiles: list[str] = []
        self.columns = [f"table[:, {n}:{n + 1}]" for n in range(2)]
        self.load()

    def say(self, line: str) -> None:
        self.lines.append(f"        {line}")

    def maybe(self, share: float) -> bool:
        return self.chance.random() < share

    def pick(self, *choices: str) -> str:
        return self.chance.choice(choices)

    def define(self, call: str, shape: str = "n", dtype: str = "float32", at: str = "sbuf") -> str:
        name, (function, fields) = f"t{len(self.lines)}", call.split("(", 1)
        shape = shape if "," in shape else f"{_ROWS}, {shape}"
        self.say(f"{name} = made(nisa.{function}, ({shape}), nl.{dtype}, nl.{at}, {fields}")
        return name

    def result(self, call: str) -> None:
        """In a new tile, or over an old one."""
        if self.maybe(0.2):
            self.tiles.append(self.tile())
            self.say(f"nisa.{call.replace('(', f'(dst={self.tiles[-1]}, ', 1)}")
        else:
            self.tiles.append(self.define(call, dtype=self.pick(*_DTYPES)))

    def load(self) -> None:
        source = f"{self.pick('x', 'y')}[:, nl.ds(start + {self.pick('0', '0', '5')}, n)]"
        self.tiles.append(self.define(f"dma_copy(src={source})"))

    def tile(self) -> str:
        return self.chance.choice(self.tiles)

    def last(self) -> str:
        """Mostly the latest result, which nothing else then reads."""
        if len(self.tiles) > 1 and self.maybe(0.7):
            return self.tiles.pop()
        return self.tiles[-1] if self.maybe(0.5) else self.tile()

    def scalar(self) -> str:
        return self.pick(*self.columns, "0.3", "-1.7", "2", "0.0", "-0.0")

    def stage(self, n: int) -> str:
        operator, reverse = self.pick(*_ARITHMETIC), self.maybe(0.25)
        return f"op{n}=nl.{operator}, operand{n}={self.scalar()}, reverse{n}={reverse}"

    def statement(self) -> None:
        forms = {
            self.load: 1,
            self.scaled: 5,
            self.activated: 3,
            self.combined: 3,
            self.copied: 2,
            self.reduced: 2,
            self.constant: 1,
            self.product: 1.5 * (self.width <= 128),
            self.summed: 1 * (self.width <= 128),
            self.turned: 1.5 * (self.width <= 128),
            self.windows: 0.7,
            self.scanned: 0.7,
            self.recurrent: 1 * (self.width <= 8),
            self.repeated: 1,
        }
        for form in self.chance.choices(list(forms), list(forms.values()), k=2):
            form()

    def scaled(self) -> None:
        second = f", {self.stage(1)}" if self.maybe(0.2) else ""
        self.result(f"tensor_scalar(data={self.last()}, {self.stage(0)}{second})")

    def activated(self) -> None:
        fields = f"op=nl.{self.pick('tanh', 'exp', 'copy', 'square')}, data={self.last()}"
        fields += f", scale={self.scalar()}" * self.maybe(0.2)
        fields += f", bias={self.pick(*self.columns)}" * self.maybe(0.2)
        self.result(f"activation({fields})")

    def combined(self, other: str | None = None) -> None:
        first, second = self.chance.sample([self.last(), other or self.tile()], 2)
        self.result(
            f"tensor_tensor(data1={first}, data2={second}, op=nl.{self.pick(*_ARITHMETIC)})"
        )

    def copied(self) -> None:
        self.result(f"tensor_copy(src={self.last()})")

    def reduced(self) -> None:
        fields = f"op=nl.{self.pick('add', 'add', 'maximum')}, negate={self.maybe(0.2)}"
        column = self.define(f"tensor_reduce(data={self.tiles[-1]}, axis=1, {fields})", "1")
        self.columns.append(column)
        self.result(f"tensor_scalar(data={self.tile()}, op0=nl.subtract, operand0={column})")

    def constant(self) -> None:
        if self.maybe(0.5):
            self.combined(self.define(f"memset(value={self.pick('0.7', '-0.0')})"))
        else:
            self.combined(f"{self.pick(*self.columns)}.broadcast(1, n)")

    def single(self) -> str:
        """The latest result in float32, as the array takes it."""
        return self.define(f"tensor_copy(src={self.last()})")

    def product(self) -> None:
        fields = f"stationary=table[:, 8 : 8 + {_ROWS}], moving={self.single()}"
        self.result(f"tensor_copy(src={self.define(f'nc_matmul({fields})', at='psum')})")

    def summed(self) -> None:
        """Products that the vector engine adds up, from a number or from the first of them."""
        moving = self.single()

        def product(k: str) -> str:
            fields = f"stationary=table[:, nl.ds({_ROWS} * {k}, {_ROWS})], moving={moving}"
            return f"made(nisa.nc_matmul, ({_ROWS}, n), buffer=nl.psum, {fields})"

        zero = f"memset(value={self.pick('0.0', '0.0', '-0.0')})"
        total = self.define(self.pick(zero, f"tensor_copy(src={product('3')})"))
        self.say("for k in range(3):")
        self.say(f"    nisa.tensor_tensor({total}, {total}, {product('k')}, nl.add)")
        if self.maybe(0.2):
            self.say(f"    nisa.tensor_copy(dst={moving}, src={total})")
        self.tiles.append(total)

    def turned(self) -> None:
        tile = self.single()
        for shape in f"n, {_ROWS}", "n":
            bank = self.define(f"nc_transpose(data={tile})", shape, at="psum")
            tile = self.define(f"tensor_copy(src={bank})", shape)
        self.tiles.append(tile)

    def windows(self) -> None:
        count = self.chance.randint(2, 9)
        wide = self.define(f"dma_copy(src=x[:, nl.ds(start, n + {count})])", f"n + {count}")
        rows = f"{wide}.ap([[n + {count}, {_ROWS}], [1, n], [1, {count}]])"
        weights = f"table.ap([[64, {_ROWS}], [0, n], [1, {count}]])"
        first, second = self.chance.sample([rows, weights], 2)
        fields = f"data1={first}, data2={second}, op=nl.{self.pick('multiply', 'subtract')}"
        terms = self.define(f"tensor_tensor({fields})", f"{_ROWS}, n, {count}")
        self.result(f"tensor_reduce(data={terms}, op=nl.add, axis=2)")

    def scanned(self) -> None:
        decay = self.define(f"activation(op=nl.tanh, data={self.tile()})")
        fields = f"data0={decay}, data1={self.last()}, initial={self.scalar()}"
        self.result(f"tensor_tensor_scan({fields}, op0=nl.multiply, op1=nl.add)")

    def recurrent(self) -> None:
        """A column at a time, from the one before or from a state beside them."""
        terms, has_state = self.tile(), self.maybe(0.4)
        made = self.define(f"tensor_copy(src={terms})", dtype=self.pick(*_DTYPES[8:14]))
        column, previous = f"{made}[:, j : j + 1]", f"{made}[:, j - 1 : j]"
        if has_state:
            previous = self.define(f"tensor_copy(src={self.columns[0]})", "1")
        term = self.pick(*[f"{terms}[:, j : j + 1]"] * 3, column, self.columns[1])
        first, second = self.chance.sample([previous, term], 2)
        operator, reverse = f"nl.{self.pick(*_ARITHMETIC)}", self.maybe(0.5)
        call = self.pick(
            f"tensor_tensor(data1={first}, data2={second}, op={operator}",
            f"tensor_scalar(data={previous}, {self.stage(0)}, {self.stage(1)}",
            f"scalar_tensor_tensor(data={first}, {self.stage(0)}, op1={operator}, "
            f"operand1={second}, reverse1={reverse}",
        )
        self.say("for j in range(1, n):")
        self.say(f"    nisa.{call}, dst={previous if has_state else column})")
        if has_state:
            self.say(f"    nisa.tensor_copy(dst={column}, src={previous})")
            self.columns.append(previous)
        self.tiles.append(made)

    def repeated(self) -> None:
        """An earlier line again, whose inputs may have changed since."""
        lines = [line.split(" = ", 1) for line in self.lines if f"({_ROWS}, n), nl." in line]
        call = self.chance.choice([call for _, call in lines if "nl.psum" not in call])
        self.tiles.append(f"t{len(self.lines)}")
        self.say(f"{self.tiles[-1]} = {call}")
