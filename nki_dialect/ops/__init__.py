"""The ops of the dialect, grouped by purpose and by engine."""

from nki_dialect.ops.control import ContinueOp, ForOp, IfOp, ScopeOp, UnrolledOp, WhileOp
from nki_dialect.ops.dma import DmaCopyOp, DmaGatherOp, DmaScatterOp
from nki_dialect.ops.gpsimd_engine import AffineSelectOp, IotaOp
from nki_dialect.ops.host import ConstantOp, DevicePrintOp
from nki_dialect.ops.masked import MaskedCopyOp
from nki_dialect.ops.memory import AccessPatternOp, AllocOp, FamilyOp, MemberOp
from nki_dialect.ops.scalar_engine import ActivationOp
from nki_dialect.ops.scalars import IndexOp, ScalarLoadOp, ScalarStoreOp
from nki_dialect.ops.tensor_engine import MatmulOp, TransposeOp
from nki_dialect.ops.vector_engine import (
    MemsetOp,
    ReciprocalOp,
    ScalarTensorTensorOp,
    TensorCopyOp,
    TensorReduceOp,
    TensorScalarOp,
    TensorTensorOp,
)

__all__ = [
    "AccessPatternOp",
    "ActivationOp",
    "AffineSelectOp",
    "AllocOp",
    "ConstantOp",
    "ContinueOp",
    "DevicePrintOp",
    "DmaCopyOp",
    "DmaGatherOp",
    "DmaScatterOp",
    "FamilyOp",
    "ForOp",
    "IfOp",
    "IndexOp",
    "IotaOp",
    "MaskedCopyOp",
    "MatmulOp",
    "MemberOp",
    "MemsetOp",
    "ReciprocalOp",
    "ScalarLoadOp",
    "ScalarStoreOp",
    "ScalarTensorTensorOp",
    "ScopeOp",
    "TensorCopyOp",
    "TensorReduceOp",
    "TensorScalarOp",
    "TensorTensorOp",
    "TransposeOp",
    "UnrolledOp",
    "WhileOp",
]
