"""What each op computes. Every execution path takes its arithmetic from here."""

from nki_interpreter.semantics import (  # noqa: F401 (importing a module registers its ops)
    communication,
    dma,
    gpsimd_engine,
    host,
    masked,
    microscaling,
    randomness,
    running_reductions,
    scalar_engine,
    scalars,
    search,
    shuffles,
    statistics,
    tensor_engine,
    vector_engine,
)
from nki_interpreter.semantics.forms import Compute, Direct, Meaning, Move, meaning_of

__all__ = ["Compute", "Direct", "Meaning", "Move", "meaning_of"]
