"""The passes of the NKI dialect. What this module exports is public."""

from nki_dialect.startup import importing

with importing():
    from nki_lowering.allocate import AllocatePass
    from nki_lowering.multi_buffer import MultiBufferPass
    from nki_lowering.pipeline import LowerPass
    from nki_lowering.predicates import LowerPredicatesPass
    from nki_lowering.software_pipeline import PipelinePass
    from nki_lowering.verify_allocation import VerifyAllocationPass

__all__ = [
    "AllocatePass",
    "LowerPass",
    "LowerPredicatesPass",
    "MultiBufferPass",
    "PipelinePass",
    "VerifyAllocationPass",
]
