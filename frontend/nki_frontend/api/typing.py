"""`nki.typing`: the types that `isinstance` and a kernel's annotations take."""

from nki_dialect.lattice.allocation import Allocation, AutoAllocation, ir_tensor_class_to_addr_space
from nki_dialect.lattice.classes import mask, scalar, tensor, tile, tile_index
from nki_dialect.lattice.constants import StaticConstProperty
from nki_dialect.lattice.dtype_groups import (
    nki_dtype,
    nki_float_dtype,
    nki_int_dtype,
    nki_scalar_dtype,
)
from nki_dialect.lattice.metaclasses import (
    modified_scalar_type,
    modified_tensor_type,
    nki_type,
    scalar_type,
    tensor_type,
)
from nki_dialect.types import Modifiers

mutable_tensor = tensor[Modifiers.Mutable]  # type: ignore[type-arg, valid-type]

__all__ = [
    "Allocation",
    "AutoAllocation",
    "Modifiers",
    "StaticConstProperty",
    "ir_tensor_class_to_addr_space",
    "mask",
    "modified_scalar_type",
    "modified_tensor_type",
    "mutable_tensor",
    "nki_dtype",
    "nki_float_dtype",
    "nki_int_dtype",
    "nki_scalar_dtype",
    "nki_type",
    "scalar",
    "scalar_type",
    "tensor",
    "tensor_type",
    "tile",
    "tile_index",
]
