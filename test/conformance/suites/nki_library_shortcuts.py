"""A pytest plugin with options that shorten the library's own inputs and references.

They take far longer than its kernels do here.
"""

import math
import types
from functools import partial

import numpy as np

_SAMPLED_GROUPS = 8192
_SAMPLED_NUMBERS = 1_048_573
"""A prime, so that no row, tile or expert of a weight repeats another."""
_LARGE = 4 * _SAMPLED_NUMBERS


def pytest_addoption(parser):
    parser.addoption(
        "--sampled-inputs",
        action="store_true",
        help="make each large random input of a small one that upstream's generator drew",
    )
    parser.addoption(
        "--blas-references",
        action="store_true",
        help="let upstream's reference for an MX matmul sum in BLAS",
    )


def pytest_configure(config):
    if config.getoption("sampled_inputs"):
        from test.integration.nkilib.utils import tensor_generators as generators

        generators.generate_stabilized_mx_data = _sampled(generators.generate_stabilized_mx_data)
        _shorten_numpy_draws()
    if config.getoption("blas_references"):
        from test.utils import mx_utils

        einsum = partial(np.einsum, optimize=True)
        mx_utils.np = types.SimpleNamespace(**vars(np) | {"einsum": einsum})


def _sampled(generate):
    """Upstream draws each group of 8 by 4 values alone, which takes minutes for a large weight."""

    def sample(mx_dtype, shape, val_range=1.0):
        counts = shape[0] // 8, shape[1] // 4
        if counts[0] * counts[1] <= _SAMPLED_GROUPS:
            return generate(mx_dtype, shape, val_range)
        pools = generate(mx_dtype, (8, 4 * _SAMPLED_GROUPS), val_range)
        picks = np.random.randint(_SAMPLED_GROUPS, size=counts)  # noqa: NPY002
        by_group = (pool.reshape(len(pool), _SAMPLED_GROUPS, -1) for pool in pools)
        return tuple(_tiled(pool, picks) for pool in by_group)

    return sample


def _tiled(pool, picks):
    result = np.empty((len(picks), len(pool), picks.shape[1], pool.shape[2]), pool.dtype)
    for band, groups in zip(result, picks, strict=True):
        np.take(pool, groups, axis=1, out=band, mode="wrap")
    return result.reshape(len(picks) * len(pool), -1)


def _repeating(draw, size_at):
    """A large draw repeats a small one, in float32: as float64 it may take 14 GB."""

    def shortened(*args, **kwargs):
        size = kwargs.get("size", args[size_at] if len(args) > size_at else None)
        if size is None or math.prod(map(int, np.atleast_1d(size))) <= _LARGE:
            return draw(*args, **kwargs)
        pool = draw(*args[:size_at], **kwargs | {"size": _SAMPLED_NUMBERS})
        return np.resize(pool.astype(np.float32), size)

    return shortened


class _Generator(np.random.Generator):
    normal = _repeating(np.random.Generator.normal, 3)
    uniform = _repeating(np.random.Generator.uniform, 3)
    random = _repeating(np.random.Generator.random, 1)


def _shorten_numpy_draws():
    sizes_at = {"normal": 2, "uniform": 2, "random": 0, "random_sample": 0, "standard_normal": 0}
    short = {name: _repeating(getattr(np.random, name), at) for name, at in sizes_at.items()}
    vars(np.random).update(
        short,
        rand=lambda *shape: short["random"](shape or None),
        randn=lambda *shape: short["standard_normal"](shape or None),
        default_rng=lambda seed=None: _Generator(np.random.PCG64(seed)),
    )
