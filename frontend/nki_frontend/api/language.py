"""`nki.language`: tensors, dtypes, operators and loops."""

from nki_dialect.dtypes import (
    bfloat16,
    bool_,
    float4_e2m1fn_x4,
    float8_e4m3,
    float8_e4m3fn,
    float8_e4m3fn_x4,
    float8_e5m2,
    float8_e5m2_x4,
    float8_e8m0fnu,
    float16,
    float32,
    int8,
    int16,
    int32,
    int64,
    tfloat32,
    uint8,
    uint16,
    uint32,
)
from nki_dialect.enums import Space as MemoryRegion
from nki_dialect.tracer.grids.allocation import alloc_blocks, alloc_tiles, empty_like
from nki_dialect.tracer.grids.grid import NkiBlockGrid, NkiGrid, NkiTileGrid
from nki_dialect.tracer.grids.tiling import blocks, tiles
from nki_dialect.tracer.tensor import NkiTensor
from nki_frontend.api import operators as _operators
from nki_frontend.api.directives import no_reorder
from nki_frontend.api.grid import num_programs, program_id, program_ndim, sync_program
from nki_frontend.api.masks import arange, copy, load, mgrid, store
from nki_frontend.api.memory import ds, is_hbm, is_on_chip, is_psum, is_sbuf, ndarray
from nki_frontend.api.objects import NKIObject
from nki_frontend.api.operators import *  # noqa: F403
from nki_frontend.api.ranges import affine_range, dynamic_range, sequential_range, static_range
from nki_frontend.api.runtime import fori_loop, if_else, while_loop
from nki_frontend.api.tile_size import tile_size

sbuf = MemoryRegion.SBUF
psum = MemoryRegion.PSUM
hbm = private_hbm = MemoryRegion.PRIVATE_HBM
shared_hbm = MemoryRegion.SHARED_HBM

__all__ = [
    "MemoryRegion",
    "NKIObject",
    "NkiBlockGrid",
    "NkiGrid",
    "NkiTensor",
    "NkiTileGrid",
    "affine_range",
    "alloc_blocks",
    "alloc_tiles",
    "arange",
    "bfloat16",
    "blocks",
    "bool_",
    "copy",
    "ds",
    "dynamic_range",
    "empty_like",
    "float4_e2m1fn_x4",
    "float8_e4m3",
    "float8_e4m3fn",
    "float8_e4m3fn_x4",
    "float8_e5m2",
    "float8_e5m2_x4",
    "float8_e8m0fnu",
    "float16",
    "float32",
    "fori_loop",
    "hbm",
    "if_else",
    "int8",
    "int16",
    "int32",
    "int64",
    "is_hbm",
    "is_on_chip",
    "is_psum",
    "is_sbuf",
    "load",
    "mgrid",
    "ndarray",
    "no_reorder",
    "num_programs",
    "private_hbm",
    "program_id",
    "program_ndim",
    "psum",
    "sbuf",
    "sequential_range",
    "shared_hbm",
    "static_range",
    "store",
    "sync_program",
    "tfloat32",
    "tile_size",
    "tiles",
    "uint8",
    "uint16",
    "uint32",
    "while_loop",
]
__all__ += _operators.__all__
