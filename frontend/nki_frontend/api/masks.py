"""Tiles of indices, and the copies that take a mask made from them."""

from __future__ import annotations

from nki_dialect.diagnostics import KernelTypeError
from nki_dialect.enums import Space
from nki_dialect.operators import Operator
from nki_dialect.tracer.index_tiles import GridMaker, arange
from nki_dialect.tracer.sites import error_here
from nki_dialect.tracer.tensor import NkiTensor
from nki_frontend.api.instructions import dma_copy, tensor_copy
from nki_frontend.api.memory import ndarray

__all__ = ["arange", "copy", "load", "mgrid", "store"]

mgrid = GridMaker()


def _tile_like(source: NkiTensor, dtype: object) -> NkiTensor:
    if not isinstance(source, NkiTensor):
        raise error_here(f"expected a tensor, found {source!r}", kind=KernelTypeError)
    shape = source.shape if source.ndim > 1 else (*source.shape, 1)
    return ndarray(shape, source.dtype if dtype is None else dtype, Space.SBUF)


def load(src: NkiTensor, dtype: object = None, *, mask: object = None) -> NkiTensor:
    """A new SBUF tile with the elements of `src`. Those that `mask` leaves out are undefined."""
    tile = _tile_like(src, dtype)
    dma_copy(tile, src, mask=mask)
    return tile


def store(dst: NkiTensor, value: NkiTensor, *, mask: object = None) -> None:
    """Write a tile to `dst`. The elements that `mask` leaves out keep their values."""
    dma_copy(dst, value, mask=mask)


class _Copy:
    """A new SBUF tile with the elements of another. As an `op`, it is the identity."""

    operator = Operator.copy

    def __call__(self, x: NkiTensor, dtype: object = None, *, mask: object = None) -> NkiTensor:
        tile = _tile_like(x, dtype)
        tensor_copy(tile, x, mask=mask)
        return tile

    def __repr__(self) -> str:
        return repr(self.operator)


copy = _Copy()
