"""`nki.isa`: the instructions, and the constants that they take."""

from typing import TYPE_CHECKING

from nki_dialect.diagnostics import KernelError
from nki_dialect.tracer.scalars import NkiScalar
from nki_frontend.api import constants
from nki_frontend.api.catalogue import explain_missing
from nki_frontend.api.constants import (
    dge_mode,
    engine,
    matmul_perf_mode,
    nc_version,
    oob_mode,
    reduce_cmd,
)
from nki_frontend.api.instructions import (
    activation,
    activation_reduce,
    affine_select,
    dma_copy,
    iota,
    memset,
    nc_matmul,
    nc_transpose,
    reciprocal,
    scalar_tensor_tensor,
    tensor_copy,
    tensor_reduce,
    tensor_scalar,
    tensor_tensor,
)
from nki_frontend.api.runtime import scalar_alu, scalar_load, scalar_store
from nki_frontend.api.tile_size import current_target

NkiValidationError = KernelError

tensor_engine = engine.tensor
vector_engine = engine.vector
scalar_engine = engine.scalar
gpsimd_engine = engine.gpsimd
unknown_engine = engine.unknown


def get_nc_version() -> nc_version:
    """The generation of the chip that the kernel is traced for."""
    return nc_version(current_target().generation)


__all__ = [
    "NkiScalar",
    "NkiValidationError",
    "activation",
    "activation_reduce",
    "affine_select",
    "constants",
    "dge_mode",
    "dma_copy",
    "engine",
    "get_nc_version",
    "gpsimd_engine",
    "iota",
    "matmul_perf_mode",
    "memset",
    "nc_matmul",
    "nc_transpose",
    "nc_version",
    "oob_mode",
    "reciprocal",
    "reduce_cmd",
    "scalar_alu",
    "scalar_engine",
    "scalar_load",
    "scalar_store",
    "scalar_tensor_tensor",
    "tensor_copy",
    "tensor_engine",
    "tensor_reduce",
    "tensor_scalar",
    "tensor_tensor",
    "unknown_engine",
    "vector_engine",
]

if not TYPE_CHECKING:  # a type checker should still refuse unknown names
    __getattr__ = explain_missing("nki.isa", __all__)
