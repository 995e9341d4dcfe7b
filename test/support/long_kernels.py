"""Programs whose loops are long enough for the timing model to extrapolate them.

They are only timed, so tiles are pinned anywhere and read whatever they hold.
"""

import random

import nki

from nki_dialect.enums import Axis
from nki_dialect.ir.affine import Expr
from nki_dialect.ops.control import ForOp, ScopeKind, is_scope
from random_kernels import ALL_FEATURES, Feature, random_kernel

_WIDTHS = (16, 128, 512, 2048)
_COLUMNS = 2**30


def repeated(program, times):
    """The program, changed in place so that a loop runs the whole kernel so many times."""
    (scope,) = (op for op in program.module.walk() if is_scope(op, ScopeKind.KERNEL))
    loop = ForOp.of(Axis.SEQUENTIAL, Expr(0), Expr(times))
    loop.block.add_ops([scope.block.detach_op(op) for op in list(scope.block.ops)])
    scope.block.add_op(loop)
    return program


def repeated_random_kernel(seed, times, passes="nki-lower"):
    """On one core and separate arrays, and without stages, whose schedule may be refused."""
    features = ALL_FEATURES & ~(Feature.STAGES | Feature.TWO_CORES | Feature.ALIASED_ARGUMENTS)
    return repeated(random_kernel(seed, features).trace().lower(passes), times)


def long_kernel(seed, instructions=6000):
    """One to three loop nests, which together run roughly so many instructions."""
    writer = _Writer(random.Random(seed))
    nests = writer.chance.randint(1, 3)
    for _ in range(nests):
        writer.loop([], instructions // nests, writer.chance.randint(1, 3))
    tensor = f"!nki.tensor<128x{_COLUMNS}xf32, shared_hbm>"
    header = 'builtin.module attributes {nki.target = "trn2"} {'
    function = f"func.func @kernel(%x: {tensor}, %y: {tensor}) {{"
    return nki.Program.parse("\n".join([header, function, *writer.lines, "func.return", "}}"]))


class _Writer:
    def __init__(self, chance):
        self.chance, self.lines = chance, []

    def define(self, text):
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {text}")
        return name

    def loop(self, outer, budget, depth):
        chance, index = self.chance, f"%i{len(self.lines)}"
        trips = max(2, round((budget / 4) ** (1 / depth) * chance.uniform(0.6, 1.4)))
        upper = trips
        if outer and chance.random() < 0.4:
            parent, count = outer[-1]
            rising = chance.choice([parent, f"({count} - {parent})"])
            upper = f"{rising} floordiv {max(1, count // trips)} + 1"
            trips = count // max(1, count // trips) + 1
        self.lines.append(f"nki.for sequential {index} = 0 to {upper} {{")
        loops = [*outer, (index, trips)]
        for position in range(chance.randint(1, 2)):
            if depth > 1 and position == 0:
                self.loop(loops, budget // trips, depth - 1)
            elif chance.random() < 0.3:
                self.lines.append(f"nki.if ({self.guard(loops)}) {{")
                self.chain(loops)
                self.lines.append("}")
            else:
                self.chain(loops)
        self.lines.append("}")

    def guard(self, loops):
        (index, trips), (other, _) = self.chance.choice(loops), loops[-1]
        cut = self.chance.randrange(trips)
        forms = [f"{index} lt {cut}", f"{index} eq {cut}", f"{index} mod 3 ne 0"]
        return self.chance.choice([*forms, f"{index} - {other} le 0"])

    def chain(self, loops):
        """A load, some arithmetic and a store, of which any may be missing."""
        chance, width = self.chance, self.chance.choice(_WIDTHS)
        tile = self.tile(loops, width)
        if chance.random() < 0.7:
            source = self.slice(chance.choice(["%x", "%x", "%y"]), loops, width)
            self.lines.append(f"nki.dma_copy(dst = {tile}, src = {source})")
        for _ in range(chance.randint(0, 3)):
            data, tile = tile, self.tile(loops, width)
            forms = [
                f"nki.activation(dst = {tile}, op = exp, data = {data})",
                f"nki.tensor_copy(dst = {tile}, src = {data})",
                f"nki.tensor_tensor(dst = {tile}, data1 = {tile}, data2 = {data}, op = add)",
            ]
            self.lines.append(chance.choice(forms))
        if chance.random() < 0.6:
            self.lines.append(f"nki.dma_copy(dst = {self.slice('%y', loops, width)}, src = {tile})")

    def tile(self, loops, width):
        chance, (index, trips) = self.chance, loops[-1]
        kind, base = f"!nki.tensor<128x{width}xf32, sbuf>", chance.randrange(6) * 32768
        copies = chance.randint(1, 4)
        match chance.choice(["ring", "ring", "family", "slice"]):
            case "family":
                slots = [[0, base + slot * width * 4] for slot in chance.sample(range(4), copies)]
                family = self.define(f"nki.family pinned {slots} : !nki.family<{trips} x {kind}>")
                return self.define(f"nki.member {family}[{index}]")
            case "slice" if trips * width <= 8192:
                whole = self.define(
                    f"nki.alloc pinned [0, {base}] : !nki.tensor<128x8192xf32, sbuf>"
                )
                pattern = [[8192, 128], [1, width]]
                return self.define(f"nki.ap {whole}[0, {index} * {width}] {pattern} : {kind}")
        address = f"{base} + ({index} mod {copies}) * {width * 4}"
        return self.define(f"nki.alloc pinned [0, {address}] : {kind}")

    def slice(self, tensor, loops, width):
        terms, stride = ["0"], width
        for index, trips in reversed(loops):
            if self.chance.random() < 0.85:
                terms.append(f"{index} * {stride}")
                stride *= trips
        pattern, kind = [[_COLUMNS, 128], [1, width]], f"!nki.tensor<128x{width}xf32, shared_hbm>"
        return self.define(f"nki.ap {tensor}[{' + '.join(terms)}] {pattern} : {kind}")
