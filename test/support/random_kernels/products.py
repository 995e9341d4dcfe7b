"""From a seed to a nest of matmuls, for the tuned path's contraction, batching and merging.

The loops come in any order, and each operand follows any of them by any stride. The values are
small whole numbers, so a sum is exact in any order.
"""

from __future__ import annotations

import random
from dataclasses import dataclass

import numpy as np

from random_kernels.features import NO_FEATURES
from random_kernels.generator import RandomKernel

_SIDE, _MOST_TRIPS = 384, 3
_HEAD = """\
import nki
import nki.isa as nisa
import nki.language as nl


def fetch(source, dtype):
    tile = nl.ndarray(source.shape, dtype, buffer=nl.sbuf)
    nisa.dma_copy(dst=tile, src=source)
    return tile


def converted(source, dtype):
    copy = nl.ndarray(source.shape, dtype, buffer=nl.shared_hbm)
    nisa.dma_copy(dst=copy, src=source)
    return copy


@nki.jit(platform_target="trn2")
def kernel(x, y):"""
_FP8 = "float8_e4m3", "float8_e5m2"
_NARROW = "bfloat16", "bfloat16", "bfloat16", "float16", *_FP8


@dataclass(frozen=True)
class RandomProduct(RandomKernel):
    def inputs(self) -> list[np.ndarray]:
        integers = np.random.default_rng(self.seed).integers
        return [integers(-4, 5, (_SIDE, _SIDE)).astype(np.float32) for _ in range(2)]


def random_product(seed: int) -> RandomProduct:
    """`b`, `m` and `n` count results, and `j` and `k` the terms of their sums."""
    chance = random.Random(seed)
    pick = chance.choice
    trips = {index: pick((1, 2, _MOST_TRIPS, _MOST_TRIPS)) for index in "bmnjk"}
    height, width, depth = pick((2, 8, 16, 18)), pick((2, 5, 16, 32)), pick((1, 4, 7, 16, 32))
    kinds = pick((("float32",), _NARROW, _NARROW, _FP8))
    doubles = kinds is _FP8 and depth < 32 and pick((True, False))

    def operand(name: str, own: str, other: str, size: int) -> str:
        dtype, (down, along) = pick(kinds), pick(((_SIDE, 1), (_SIDE, 1), (1, _SIDE)))
        lines.append(f"    {name} = converted({name}, nl.{dtype})")
        span = depth * (1 + doubles)
        usual = {"b": 3 * size * along, own: size * along, other: 0}
        usual |= {"k": span * down, "j": trips["k"] * span * down}
        strides = {i: s if chance.random() < 0.8 else pick((0, 3, _SIDE)) for i, s in usual.items()}
        offset = " + ".join(f"{stride} * {index}" for index, stride in strides.items())
        pattern = [[down, depth], *[[depth * down, 2]] * doubles, [along, size]]
        return f"fetch({name}.ap({pattern}, offset={offset}), nl.{dtype})"

    lines = [_HEAD]
    left, right = operand("x", "m", "n", height), operand("y", "n", "m", width)
    shape = trips["b"], trips["m"] * height, trips["n"] * width
    lines.append(f"    out = nl.ndarray({shape}, nl.float32, buffer=nl.shared_hbm)")
    results = chance.sample("bmn", 3)
    outer, inner = results[: (cut := pick((1, 2, 3, 3)))], results[cut:]

    def nest(indices: list[str], level: int, body: list[str]) -> None:
        for level_of, index in enumerate(indices, level):
            loop = pick(("range", "range", "range", "nl.static_range"))
            lines.append(f"{'    ' * level_of}for {index} in {loop}({trips[index]}):")
        lines.extend("    " * (level + len(indices)) + line for line in body)

    # The results of the inner loops lie side by side in one tile, or now and then overlap.
    apart, place, count = pick((width,) * 5 + (width // 2, 0)), "0", 1
    for index in inner:
        place, count = f"{place} + {count * apart} * {index}", count * trips[index]
    nest(outer, 1, [f"sums = nl.ndarray(({height}, {count * width}), nl.float32, buffer=nl.psum)"])
    acc = f"sums[:, nl.ds({place}, {width})]"
    flag = pick(("None", "j + k > 0", "j + k > 0", "k > 0", "True"))
    if flag == "True":
        nest([], 1 + cut, ["nisa.memset(dst=sums, value=1.0)"])
    mode = ", perf_mode=nisa.matmul_perf_mode.double_row" * doubles
    matmul = f"nisa.nc_matmul({acc}, {left}, {right}, accumulate={flag}{mode})"
    nest(chance.sample([*inner, "j", "k"], len(inner) + 2), 1 + cut, [matmul])
    eviction = [
        f"done = nl.ndarray(({height}, {width}), nl.float32, buffer=nl.sbuf)",
        f"nisa.tensor_copy(dst=done, src={acc})",
        f"nisa.dma_copy(out[b, nl.ds(m * {height}, {height}), nl.ds(n * {width}, {width})], done)",
    ]
    nest(inner, 1 + cut, eviction)
    return RandomProduct(seed, NO_FEATURES, "\n".join([*lines, "    return out", ""]))
