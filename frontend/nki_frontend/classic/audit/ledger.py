"""What a check keeps of a classic kernel's calls, for the rules that only its end can settle."""

from __future__ import annotations

from collections.abc import Hashable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NamedTuple

from nki_dialect.rulebook.rule import Rule
from nki_dialect.tracer.recording.recorder import Recorder
from nki_dialect.tracer.recording.records import Scope, Storage
from nki_dialect.tracer.recording.sites import Site
from nki_dialect.tracer.values.layout import Layout
from nki_dialect.tracer.values.tensor import NkiTensor


class Write(NamedTuple):
    place: NkiTensor
    site: Site
    scope: Scope
    reader: Scope | None
    """The iteration that had last read the tensor."""
    is_judged: bool
    """Not if its place was a symbol."""


@dataclass
class Ledger:
    recorder: Recorder
    is_in_call: bool = False
    """Our API is built on itself, and what one function does with another is not judged."""
    places_tiles: bool = False
    if_placed: dict[tuple[Rule, Site], str] = field(default_factory=dict)
    """What is wrong if the kernel places a tile anywhere."""
    hbm: dict[Storage, Site] = field(default_factory=dict)
    """The tensors that it has made in HBM."""
    shared: dict[Site, None] = field(default_factory=dict)
    """Where it makes tensors in shared HBM, unless a flag lets it do so anywhere."""
    hbm_writes: dict[Storage, Site] = field(default_factory=dict)
    excused_writes: set[Storage] = field(default_factory=set)
    uses: dict[tuple[Site, Site], None] = field(default_factory=dict)
    """Where a tile was made, and where it is used."""
    writers: dict[Hashable, Scope] = field(default_factory=dict)
    """The iteration that last wrote each place."""
    readers: dict[Storage, Scope] = field(default_factory=dict)
    """The iteration that last read each tensor."""
    latest_writes: dict[Site, tuple[NkiTensor, Scope]] = field(default_factory=dict)
    writes: dict[tuple[Storage, Layout], list[Write]] = field(default_factory=dict)
    """All of them, if iterations may be skipped."""
    sites: set[Site] = field(default_factory=set)


LEDGER: ContextVar[Ledger | None] = ContextVar("nki_classic_ledger", default=None)
