"""From a seed to a kernel in the classic API. All its tiles have one shape."""

from __future__ import annotations

import random
from collections.abc import Iterator
from contextlib import contextmanager

from random_kernels.features import NO_FEATURES
from random_kernels.generator import RandomKernel
from random_kernels.inputs import COLUMNS, INDEX_COLUMNS, PARAMETERS, ROWS

_HEADER = f"""\
import neuronxcc.nki.compiler as ncc
import neuronxcc.nki.isa as nisa
import neuronxcc.nki.language as nl
import numpy as np
from neuronxcc import nki


@nki.jit
def kernel({", ".join(PARAMETERS)}):"""
_MOST_TRIPS, _DEEPEST = 4, 2
_PINNED_BYTES = 256


def random_classic_kernel(seed: int, *, size: int = 5) -> RandomKernel:
    """A legal kernel of about `size` statements, with masks, blocks and value-returning calls."""
    writer = _Writer(random.Random(seed), size)
    while writer.budget > 0:
        writer.body()
    outputs = [f"    {name} = {allocation}" for name, allocation in writer.outputs.items()]
    returned = f"    return [{', '.join(writer.outputs)}]"
    lines = [_HEADER, *outputs, *writer.lines, returned, ""]
    return RandomKernel(seed, NO_FEATURES, "\n".join(lines))


class _Writer:
    def __init__(self, chance: random.Random, budget: int) -> None:
        self.chance, self.budget = chance, budget
        self.rows, self.columns = chance.choice((2, 4, 8)), chance.choice((2, 3, 8))
        self.shape = f"({self.rows}, {self.columns})"
        self.lines: list[str] = []
        self.outputs: dict[str, str] = {}
        self.tiles: list[str] = []
        self.loops: list[str] = []
        self.say(f"p, f = nl.mgrid[0:{self.rows}, 0:{self.columns}]")

    def say(self, line: str) -> None:
        self.lines.append("    " * (1 + len(self.loops)) + line)

    def define(self, value: str) -> str:
        self.say(f"{(name := f't{len(self.lines)}')} = {value}")
        return name

    @contextmanager
    def loop(self, trips: int, *, may_unroll: bool = True) -> Iterator[str]:
        """An axis is only a claim, so a false `affine_range` must not change a result either."""
        kinds = ["affine", "affine", "sequential", *["static"] * may_unroll]
        index, known = f"i{len(self.lines)}", len(self.tiles)
        self.say(f"for {index} in nl.{self.chance.choice(kinds)}_range({trips}):")
        self.loops.append(index)
        yield index
        self.loops.pop()
        del self.tiles[known:]

    def trips(self) -> int:
        return self.chance.randint(2, _MOST_TRIPS)

    def index(self) -> str:
        return self.chance.choice([*self.loops, "1"])

    def tile(self) -> str:
        return self.chance.choice(self.tiles) if self.tiles else self.define(self.loaded())

    def loaded(self) -> str:
        rows = f"{self.rows} * {self.index()} + nl.arange({self.rows})[:, None]"
        step = self.chance.randint(1, 2)
        return f"nl.load(x[{rows}, {self.index()} + {step} * nl.arange({self.columns})[None, :]])"

    def mask(self) -> str:
        terms = [f"(p < {self.index()} + 1)", f"(f >= {self.index()})", "(p >= f)", "(p + f != 2)"]
        return " & ".join(self.chance.sample(terms, self.chance.randint(1, 2)))

    def body(self) -> None:
        makers = [self.load_at_the_edge, self.gathered, self.product, self.reduced, self.blocks]
        makers += self.arithmetic, self.instruction, self.instruction, self.round_trip
        for _ in range(self.chance.randint(1, 3)):
            self.budget -= 1
            if len(self.loops) < _DEEPEST and self.budget > 0 and self.chance.random() < 0.4:
                with self.loop(self.trips()):
                    self.body()
            elif self.tiles and self.chance.random() < 0.3:
                self.update()
            else:
                self.tiles.append(self.chance.choice(makers)())
        self.store()

    def load_at_the_edge(self) -> str:
        tile = self.define(f"nl.zeros({self.shape}, np.float32)")
        rows, columns = f"{ROWS - self.rows} + p + {self.index()} // 2", f"{COLUMNS - 1} + f"
        mask = f"({rows} < {ROWS}) & ({columns} < {COLUMNS})"
        self.say(f"{tile}[p, f] = nl.load(x[{rows}, {columns}], mask={mask})")
        return tile

    def gathered(self) -> str:
        column = self.chance.randrange(INDEX_COLUMNS)
        picks = self.define(f"nl.load(indices[0:{self.rows}, {column}:{column + 1}])")
        rows = f"{picks}[nl.arange({self.rows})[:, None], 0]"
        return self.define(f"nl.load(x[{rows}, nl.arange({self.columns})[None, :]])")

    def arithmetic(self) -> str:
        a, b = self.tile(), self.tile()
        forms = [
            f"{a} - {b}",
            f"1.0 - {a}",
            f"np.maximum({a}, {b})",
            f"{a} - nl.max({b}, axis=1, keepdims=True)",
            f"nl.where({a} > {b}, {a}, {b})",
            f"nisa.tensor_scalar({a}, np.minimum, 2.0)",
            f"nisa.affine_select(p >= f, {a}, -1.0)",
        ]
        return self.define(self.chance.choice(forms))

    def instruction(self) -> str:
        """What is summed comes straight from the input, so that the sum is exact."""
        a, b, small = self.tile(), self.tile(), self.define(self.loaded())
        column = self.define(f"nisa.tensor_reduce(np.add, {small}, [1], keepdims=True)")
        stages = f"op0=np.add, operand0={column}, op1=np.minimum, operand1={b}"
        sums = f"reduce_op=np.add, reduce_res={column}"
        forms = [
            f"nisa.activation(nl.relu, {a}, bias={column}, scale=2.0)",
            f"nisa.activation_reduce(nl.square, {small}, {sums}) + {column}",
            f"nisa.tensor_tensor({a}, {b}, np.subtract)",
            f"nisa.scalar_tensor_tensor(data={a}, {stages})",
            f"nisa.tensor_tensor_scan({small}, {small}, {column}, np.maximum, np.add)",
            f"nisa.iota(p - f + {self.index()}, np.float32)",
            f"nisa.memset({self.shape}, 3.0, np.float32)",
            f"nl.copy(nisa.tensor_copy({a}, dtype=nl.bfloat16), dtype=np.float32)",
            f"nl.copy(nl.transpose(nl.copy(nisa.nc_transpose({small}))))",
            f"{a} + nl.broadcast_to({small}[0:1, :], shape={self.shape})",
            f"{a} + nl.load(nl.shared_constant(np.eye{self.shape}, dtype=np.float32))",
        ]
        return self.define(self.chance.choice(forms))

    def round_trip(self) -> str:
        scratch = self.define(f"nl.ndarray({self.shape}, np.float32, buffer=nl.private_hbm)")
        self.say(f"nisa.dma_copy(dst={scratch}[p, f], src={self.tile()})")
        forms = [
            f"nisa.dma_copy(dst={scratch}[p, f], src={self.tile()}, dst_rmw_op=np.add)",
            f"nl.store({scratch}[p, f], {self.tile()}, mask={self.mask()})",
        ]
        self.say(self.chance.choice(forms))
        return self.define(f"nl.load({scratch})")

    def update(self) -> None:
        a, b = self.tile(), self.tile()
        forms = [f"{a} += {b}", f"{a}[p, f] = nl.minimum({a}, {b}, mask={self.mask()})"]
        chosen = f"predicate=nl.greater({a}, {b}, dtype=np.uint8)"
        forms.append(f"nisa.tensor_copy_predicated(src={b}, dst={a}, {chosen})")
        self.say(self.chance.choice(forms))

    def product(self) -> str:
        total = self.define(f"nl.zeros({self.shape}, np.float32, buffer=nl.psum)")
        with self.loop(self.trips()) as index:
            left = self.define(f"nl.load(x[0:{self.rows}, nl.ds({index}, {self.rows})])")
            self.say(f"{total} += nisa.nc_matmul({left}, {self.define(self.loaded())})")
        return self.define(f"nl.copy({total})")

    def reduced(self) -> str:
        total = self.define(f"nl.ndarray({self.shape}, np.float32)")
        with self.loop(self.trips(), may_unroll=False) as index:
            op = self.chance.choice(("np.add", "np.maximum"))
            self.say(f"{total}[...] = nl.loop_reduce({self.loaded()}, {op}, [{index}])")
        return total

    def blocks(self) -> str:
        count, buffer = self.trips(), "nl.sbuf"
        if self.chance.random() < 0.3:
            base = _PINNED_BYTES * len(self.lines)
            buffer = f"ncc.sbuf.mod_alloc(base_addr={base}, num_free_tiles=({count},))"
        shape = f"({count}, nl.par_dim({self.rows}), {self.columns})"
        tensor = self.define(f"nl.ndarray({shape}, np.float32, buffer={buffer})")
        with self.loop(count) as index:
            self.say(f"{tensor}[{index}] = {self.loaded()}")
        return self.define(f"{tensor}[0] + {tensor}[{count - 1}, p, f]")

    def store(self) -> None:
        tile, name = self.tile(), f"out{len(self.outputs)}"
        shape = *[_MOST_TRIPS] * len(self.loops), self.rows, self.columns
        self.outputs[name] = f"nl.ndarray({shape}, np.float32, buffer=nl.shared_hbm)"
        mask = self.mask() if self.chance.random() < 0.15 else None
        self.say(f"nl.store({name}[{', '.join([*self.loops, 'p', 'f'])}], {tile}, mask={mask})")
