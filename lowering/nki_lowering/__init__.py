"""The passes of the NKI dialect. What this module exports is public."""

from nki_lowering.allocate import AllocatePass
from nki_lowering.pipeline import LowerPass

__all__ = ["AllocatePass", "LowerPass"]
