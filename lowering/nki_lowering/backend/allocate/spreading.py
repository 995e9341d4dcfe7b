"""Address rotation: small tiles that follow each other take different bytes, while there is room.

The tightest placement gives a tile the bytes of one that has just died, so it must wait for that
one's last reader, though the two have nothing to do with each other. For a small tile that wait is
longer than its work. This moves those above all others, by next fit in the order of their births.
With `a` live at 0 to 2, `b` at 1 to 4 and `c` at 3 to 5, all of one unit, `c` takes unit 2 where
first fit gave it the unit of `a`.
"""

from __future__ import annotations

from nki_dialect.enums import Space
from nki_lowering.backend.allocate.colouring import Colour
from nki_lowering.backend.allocate.graph import Graph, Node
from nki_lowering.backend.allocate.occupancy import empty_memory

_SMALL = 512
"""In bytes of a partition."""
_SHARE = 16
"""They take no more than a sixteenth of SBUF."""


def spread(graph: Graph, packed: dict[Node, Colour]) -> dict[Node, Colour]:
    """Each tile keeps its band. All keep their places if one is pinned or would find none."""
    if graph.space is not Space.SBUF or any(node.fixed_at is not None for node in packed):
        return packed
    small = sorted((n for n in packed if n.pitch <= _SMALL), key=lambda node: node.spans[0][0])
    base = max((at.unit + n.size for n, at in packed.items() if n.pitch > _SMALL), default=0)
    room = min(graph.capacity - base, graph.capacity // _SHARE)
    occupancy = empty_memory(small, graph.lanes)()
    places, cursor = dict(packed), 0
    for node in small:
        band = packed[node].band
        lanes = graph.lanes_of(node, band)
        for lowest in (cursor, 0):
            unit, _ = occupancy.first_fit(node, len(lanes), [lanes.start], lowest)
            if unit + node.size <= room:
                break
        else:
            return packed
        occupancy.take(node, unit, lanes)
        places[node], cursor = Colour(band, base + unit), unit + node.size
    return places
