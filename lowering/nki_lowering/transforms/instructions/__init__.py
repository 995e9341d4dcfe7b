"""Instruction transforms: fewer, cheaper or better placed instructions for the same results.

Each aims at one instruction, and writes only what the target chip and the releases to suit allow.
It leaves alone what has an address, a run-time index or a fixed order. Those that are not `EXACT`
say so at their head.
"""

from nki_lowering.transforms.instructions.copies import FoldCopyPass, ForwardCopyPass
from nki_lowering.transforms.instructions.engines import ChangeEnginePass
from nki_lowering.transforms.instructions.fold_reduction import FoldReductionPass
from nki_lowering.transforms.instructions.fold_scalars import FoldOperatorPass, FoldScalarsPass
from nki_lowering.transforms.instructions.move_scale import MoveScalePass
from nki_lowering.transforms.instructions.psum import PassInPsumPass
from nki_lowering.transforms.instructions.repeats import CancelTransposesPass, ReuseResultPass
from nki_lowering.transforms.instructions.rounding import CombineTermsPass, DropRoundingPass
from nki_lowering.transforms.instructions.scan import ScanPass
from nki_lowering.transforms.instructions.split_matmul import SplitMatmulPass
from nki_lowering.transforms.instructions.strip_for_psum import StripForPsumPass
from nki_lowering.transforms.instructions.sum_in_psum import SumInPsumPass
from nki_lowering.transforms.instructions.unroll_reduction import UnrollReductionPass
from nki_lowering.transforms.instructions.use_scalars import UseScalarsPass
from nki_lowering.transforms.targeted import TargetedPass

__all__ = [
    "INSTRUCTION_TRANSFORMS",
    "CancelTransposesPass",
    "ChangeEnginePass",
    "CombineTermsPass",
    "DropRoundingPass",
    "FoldCopyPass",
    "FoldOperatorPass",
    "FoldReductionPass",
    "FoldScalarsPass",
    "ForwardCopyPass",
    "MoveScalePass",
    "PassInPsumPass",
    "ReuseResultPass",
    "ScanPass",
    "SplitMatmulPass",
    "StripForPsumPass",
    "SumInPsumPass",
    "UnrollReductionPass",
    "UseScalarsPass",
]

INSTRUCTION_TRANSFORMS: tuple[type[TargetedPass], ...] = (
    ReuseResultPass,
    CancelTransposesPass,
    ForwardCopyPass,
    FoldCopyPass,
    UseScalarsPass,
    UnrollReductionPass,
    FoldScalarsPass,
    FoldReductionPass,
    ScanPass,
    SumInPsumPass,
    StripForPsumPass,
    PassInPsumPass,
    FoldOperatorPass,
    ChangeEnginePass,
    CombineTermsPass,
    DropRoundingPass,
    MoveScalePass,
    SplitMatmulPass,
)
