"""Transforms of how data moves. Each is exact to the bit, and gives a kernel that can be exported.

They are built from the loop transforms, and choose their sizes from the chip's capacity.
"""

from nki_lowering.transforms.movement.block_for_reuse import BlockForReusePass
from nki_lowering.transforms.movement.buffer import BufferPass
from nki_lowering.transforms.movement.coalesce import CoalescePass
from nki_lowering.transforms.movement.collect import CollectPass
from nki_lowering.transforms.movement.defer import DeferPass
from nki_lowering.transforms.movement.descriptors import DescriptorsPass
from nki_lowering.transforms.movement.forward_transfer import ForwardTransferPass
from nki_lowering.transforms.movement.producers import FuseProducersPass
from nki_lowering.transforms.movement.promote import PromotePass
from nki_lowering.transforms.movement.recompute import RecomputePass
from nki_lowering.transforms.movement.reload import ReloadPass
from nki_lowering.transforms.movement.skew import SkewPass
from nki_lowering.transforms.movement.stack import StackPass
from nki_lowering.transforms.movement.stage import StagePass
from nki_lowering.transforms.movement.stream import StreamPass
from nki_lowering.transforms.movement.strip import StripPass
from nki_lowering.transforms.targeted import TargetedPass

__all__ = [
    "MOVEMENT_TRANSFORMS",
    "BlockForReusePass",
    "BufferPass",
    "CoalescePass",
    "CollectPass",
    "DeferPass",
    "DescriptorsPass",
    "ForwardTransferPass",
    "FuseProducersPass",
    "PromotePass",
    "RecomputePass",
    "ReloadPass",
    "SkewPass",
    "StackPass",
    "StagePass",
    "StreamPass",
    "StripPass",
]

MOVEMENT_TRANSFORMS: tuple[type[TargetedPass], ...] = (
    BufferPass,
    FuseProducersPass,
    ForwardTransferPass,
    PromotePass,
    CoalescePass,
    StackPass,
    StagePass,
    CollectPass,
    BlockForReusePass,
    ReloadPass,
    StreamPass,
    RecomputePass,
    StripPass,
    SkewPass,
    DeferPass,
    DescriptorsPass,
)
