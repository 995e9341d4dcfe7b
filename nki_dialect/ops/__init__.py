"""The ops of the dialect, grouped by purpose and by engine."""

from nki_dialect.ops.collectives import (
    AllGatherOp,
    AllReduceOp,
    AllToAllOp,
    PermuteOp,
    RankIdOp,
    ReduceScatterOp,
    RingPermuteOp,
    VariableExchangeOp,
)
from nki_dialect.ops.control import ContinueOp, ForOp, IfOp, ScopeOp, UnrolledOp, WhileOp
from nki_dialect.ops.cores import CoreBarrierOp, SendRecvOp
from nki_dialect.ops.dma import DmaComputeOp, DmaCopyOp, DmaGatherOp, DmaScatterOp, DmaTransposeOp
from nki_dialect.ops.gpsimd_engine import AffineSelectOp, IotaOp
from nki_dialect.ops.host import ConstantOp, DevicePrintOp
from nki_dialect.ops.masked import MaskedCopyOp
from nki_dialect.ops.memory import AllocOp, FamilyOp, MemberOp
from nki_dialect.ops.microscaling import MatmulMxOp, QuantizeMxOp
from nki_dialect.ops.randomness import (
    DropoutOp,
    Rand2Op,
    RandGetStateOp,
    RandSetStateOp,
    RngOp,
    SetRngSeedOp,
)
from nki_dialect.ops.running_reductions import (
    ExponentialOp,
    RangeSelectOp,
    SelectReduceOp,
    TensorScalarCumulativeOp,
    TensorScalarReduceOp,
)
from nki_dialect.ops.scalar_engine import Activate2Op, ActivationOp
from nki_dialect.ops.scalars import IndexOp, ScalarLoadOp, ScalarStoreOp
from nki_dialect.ops.search import (
    FindIndex8Op,
    MatchReplace8Op,
    Max8Op,
    NonzeroWithCountOp,
    SequenceBoundsOp,
    TopKOp,
)
from nki_dialect.ops.shuffles import (
    CopyPredicatedOp,
    GatherOp,
    IndirectReadOp,
    IndirectWriteOp,
    LocalGatherOp,
    StreamShuffleOp,
)
from nki_dialect.ops.statistics import BnAggrOp, BnStatsOp, PartitionReduceOp, TensorTensorScanOp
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
from nki_dialect.ops.views import AccessPatternOp

__all__ = [
    "AccessPatternOp",
    "Activate2Op",
    "ActivationOp",
    "AffineSelectOp",
    "AllGatherOp",
    "AllReduceOp",
    "AllToAllOp",
    "AllocOp",
    "BnAggrOp",
    "BnStatsOp",
    "ConstantOp",
    "ContinueOp",
    "CopyPredicatedOp",
    "CoreBarrierOp",
    "DevicePrintOp",
    "DmaComputeOp",
    "DmaCopyOp",
    "DmaGatherOp",
    "DmaScatterOp",
    "DmaTransposeOp",
    "DropoutOp",
    "ExponentialOp",
    "FamilyOp",
    "FindIndex8Op",
    "ForOp",
    "GatherOp",
    "IfOp",
    "IndexOp",
    "IndirectReadOp",
    "IndirectWriteOp",
    "IotaOp",
    "LocalGatherOp",
    "MaskedCopyOp",
    "MatchReplace8Op",
    "MatmulMxOp",
    "MatmulOp",
    "Max8Op",
    "MemberOp",
    "MemsetOp",
    "NonzeroWithCountOp",
    "PartitionReduceOp",
    "PermuteOp",
    "QuantizeMxOp",
    "Rand2Op",
    "RandGetStateOp",
    "RandSetStateOp",
    "RangeSelectOp",
    "RankIdOp",
    "ReciprocalOp",
    "ReduceScatterOp",
    "RingPermuteOp",
    "RngOp",
    "ScalarLoadOp",
    "ScalarStoreOp",
    "ScalarTensorTensorOp",
    "ScopeOp",
    "SelectReduceOp",
    "SendRecvOp",
    "SequenceBoundsOp",
    "SetRngSeedOp",
    "StreamShuffleOp",
    "TensorCopyOp",
    "TensorReduceOp",
    "TensorScalarCumulativeOp",
    "TensorScalarOp",
    "TensorScalarReduceOp",
    "TensorTensorOp",
    "TensorTensorScanOp",
    "TopKOp",
    "TransposeOp",
    "UnrolledOp",
    "VariableExchangeOp",
    "WhileOp",
]
