"""The moves that are open at a node, each with the work that it would save."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from nki_dialect.diagnostics import KernelError
from nki_dialect.support.garbage_collection import collector_paused
from nki_frontend.optimizing.moves import Change, Kind, Move, changes, make
from nki_frontend.optimizing.nodes import Node
from nki_lowering.transforms.targeted import Role

_EARLY = Role.SAVING, Role.TRADE, Role.ARRANGING
_MOST_ROUNDS = 16
"""Of savings that make others possible."""
_OPS_COUNTED, _FEWEST_COUNTED = 20_000, 8
"""One listing counts the work of programs with so many ops in all."""
_OPS_LOOKED_BEHIND, _MOST_ENABLING = 2_000, 12
"""The same for enabling changes, after each of which all moves are listed again."""
_WORTH_TWO_MOVES, _WORTH_ROOM = 0.02, 0.05
_AS_GOOD = 0.8
"""An offer with this share of another's relief may be preferred for its size."""
_CROWDED = 0.7
"""Beyond this share of SBUF, rings find little room."""


@dataclass(eq=False)
class Offer:
    move: Move
    relief: float
    """The share of the engines' load that it takes away. Without `node`, it is an earlier count."""
    node: Node | None = None

    @property
    def site(self) -> object:
        """The offers of one site are alternatives."""
        return self.move[0].site

    @property
    def role(self) -> Role:
        return self.move[-1].kind.ROLE

    @property
    def room(self) -> float:
        """The share of the tiles' bytes that it frees, where they exceed SBUF."""
        if self.node is None or self.node.parent is None or self.node.parent.fullness <= 1:
            return 0.0
        return max(0.0, 1 - self.node.fullness / self.node.parent.fullness)


class Offers:
    def __init__(self, kinds: Sequence[Kind], pause: Callable[[], None]) -> None:
        """`pause` is called between pieces of work, and may raise to end it."""
        self._kinds, self._pause = kinds, pause
        self._refusals = Counter[Change]()
        self.faults: dict[str, None] = {}
        """Errors of our own, each of which has cost a candidate."""
        self._saved: dict[Move, Mapping[str, float]] = {}
        """The work that each move took off each engine, when it was last counted."""
        self._counted_at: dict[Move, Node] = {}
        self._early: dict[Node, list[Change]] = {}

    def early(self, node: Node) -> list[Offer]:
        """The exact savings and trades, and all of those savings together."""
        offers = self._each(node, self._early_at(node))
        together = self._with_savings(node, Node(node.module, node), ())
        if together and len(together.move) > 1:
            offers.append(Offer(together.move, node.relief(together.work), together))
        return offers

    def inexact(self, node: Node) -> list[Offer]:
        kinds = [kind for kind in self._kinds if not kind.EXACT]
        return self._each(node, self._changes(node, kinds))

    def with_room(self, node: Node, offers: Sequence[Offer]) -> list[Offer]:
        """Of the best of these offers the leanest, after each change that frees SBUF for it."""
        most = max((offer.relief for offer in offers), default=0.0)
        if most < _WORTH_ROOM:
            return []
        best = (offer for offer in offers if offer.relief > _AS_GOOD * most)
        counted = (one for offer in best for one in self._fresh(node, offer))
        made = [offer.node for offer in counted if offer.node]
        lean = min(made, key=lambda one: one.fullness, default=None)
        if lean is None or lean.fullness < _CROWDED:
            return []
        arranging = [one for one in self._early_at(node) if one.kind.ROLE is Role.ARRANGING]
        pairs = (pair for one in arranging for pair in self.counted(node, (one, *lean.move)))
        return [
            pair
            for pair in pairs
            if pair.node and pair.node.fullness < lean.fullness and pair.relief > most / 2
        ]

    def _fresh(self, node: Node, offer: Offer) -> list[Offer]:
        return [offer] if offer.node else self.counted(node, offer.move)

    def finishing(self, node: Node) -> list[Offer]:
        return self._each(node, self._changes(node, self._exact(Role.FINISHING)))

    def underrated(self, node: Node) -> list[Offer]:
        """The early ones that save work here, although they saved none where they were counted."""
        stale = [one for one in self._early_at(node) if self._counted_at.get((one,)) is not node]
        idle = [one for one in stale if self._recalled(node, (one,)).relief <= 0]
        return [offer for offer in self._counted_all(node, idle) if offer.relief > 0]

    def _each(self, node: Node, listed: Sequence[Change]) -> list[Offer]:
        """Those that have been counted before are not made yet."""
        known = [self._recalled(node, (one,)) for one in listed if (one,) in self._saved]
        return known + self._counted_all(node, [one for one in listed if (one,) not in self._saved])

    def _recalled(self, node: Node, move: Move) -> Offer:
        saved = self._saved.get(move, {})
        left = {k: max(0, node.work.get(k, 0) - saved.get(k, 0)) for k in {**node.work, **saved}}
        return Offer(move, node.relief(left))

    def indirect(self, node: Node) -> list[Offer]:
        """An enabling change, alone and with each move that only it makes possible."""
        known, offers = {change.site for change in self._early_at(node)}, []
        enabling = _likeliest(self._changes(node, self._exact(Role.ENABLING)))
        most = min(_MOST_ENABLING, _OPS_LOOKED_BEHIND // node.size)
        for middle in self._counted_all(node, enabling[:most]):
            assert middle.node is not None
            offers.append(middle)
            new = [one for one in _likeliest(self._early_at(middle.node)) if one.site not in known]
            for change in new:
                pair = self.counted(node, (*middle.move, change))
                offers += [one for one in pair if one.relief > _WORTH_TWO_MOVES]
        return offers

    def _counted_all(self, node: Node, listed: Sequence[Change]) -> list[Offer]:
        """Of a long program's many changes, only those that reach furthest."""
        if len(listed) > (most := max(_OPS_COUNTED // node.size, _FEWEST_COUNTED)):
            listed = sorted(listed, key=lambda change: -change.reach())[:most]
        return [offer for change in listed for offer in self.counted(node, (change,))]

    def counted(self, node: Node, move: Move) -> list[Offer]:
        """The offer with its program, unless the move fails."""
        with self.guarded(move[0].kind.name):
            module = node.module.clone()
            if made := make(module, move):
                after = Node(module, node, made)
                lanes = node.work.keys() | after.work.keys()
                self._saved[move] = {k: node.work.get(k, 0) - after.work.get(k, 0) for k in lanes}
                self._counted_at[move] = node
                return [Offer(move, node.relief(after.work), after)]
        return []

    def tidied(self, node: Node, after: Node) -> Node:
        """With the savings that its move has made possible."""
        return self._with_savings(node, after, self._early_at(node)) or after

    def _with_savings(self, node: Node, after: Node, passed_over: Sequence[Change]) -> Node | None:
        """Applies savings until none is left but those that were `passed_over`."""
        left_alone, made = {*passed_over, *self._refused()}, list[Change]()
        with self.guarded("the savings"):
            module = after.module.clone()
            for _ in range(_MOST_ROUNDS):
                before = len(made)
                for kind in self._exact(Role.SAVING):
                    for change in list(changes(module, [kind])):
                        self._pause()
                        made += () if change in left_alone else make(module, [change])
                if len(made) == before:
                    break
            return Node(module, node, (*after.move, *made)) if made else None
        return None

    def _early_at(self, node: Node) -> list[Change]:
        if node not in self._early:
            self._early[node] = self._changes(node, self._exact(*_EARLY))
        refused = self._refused()
        return [change for change in self._early[node] if change not in refused]

    def _exact(self, *roles: Role) -> list[Kind]:
        return [kind for kind in self._kinds if kind.EXACT and kind.ROLE in roles]

    def _changes(self, node: Node, kinds: Sequence[Kind]) -> list[Change]:
        found, refused = list[Change](), self._refused()
        for kind in kinds:
            with self.guarded(kind.name):
                found += (
                    change for change in changes(node.module, [kind]) if change not in refused
                )
        return found

    def refuse(self, change: Change) -> None:
        self._refusals[change] += 1

    def _refused(self) -> set[Change]:
        """An exact change gets a second chance. An error only grows with further steps."""
        return {one for one, count in self._refusals.items() if count > 1 or not one.kind.EXACT}

    @contextmanager
    def guarded(self, what: str) -> Iterator[None]:
        """One bad candidate must not end the search."""
        self._pause()
        try:
            with collector_paused():
                yield
        except KernelError:
            pass
        except Exception as error:
            self.faults[f"{what}: {error!r}"] = None


def _likeliest(listed: Sequence[Change]) -> list[Change]:
    """The first of each site."""
    firsts: dict[object, Change] = {}
    for change in listed:
        firsts.setdefault(change.site, change)
    return list(firsts.values())
