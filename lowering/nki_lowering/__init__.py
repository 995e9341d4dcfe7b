"""The passes of the NKI dialect. What this module exports is public."""

from nki_dialect.startup import importing

with importing():
    from nki_lowering.allocate import AllocatePass
    from nki_lowering.engines import AssignEnginesPass
    from nki_lowering.hoist import HoistPass
    from nki_lowering.multi_buffer import MultiBufferPass
    from nki_lowering.pipeline import LowerPass
    from nki_lowering.predicates import LowerPredicatesPass
    from nki_lowering.reorder import ReorderPass
    from nki_lowering.software_pipeline import PipelinePass
    from nki_lowering.spill import SpillPass
    from nki_lowering.verify_allocation import VerifyAllocationPass

__all__ = [
    "AllocatePass",
    "AssignEnginesPass",
    "HoistPass",
    "LowerPass",
    "LowerPredicatesPass",
    "MultiBufferPass",
    "PipelinePass",
    "ReorderPass",
    "SpillPass",
    "VerifyAllocationPass",
]
