"""Chooses the steps: a greedy descent with lazy evaluation, restarted without its best steps.

Each round counts the engines' work after the moves that the transforms propose, which is cheap. It
times the most promising, until the best gain so far outweighs what the rest promise. The winner
goes to a judge, who times it by other means and may refuse it.

    1400 us: keep `w` (promises 58%, gains 55%), merge 4 (41%, 38%), merge 2 (27%, not timed)
     630 us: ...

The invariant is that `best` has been confirmed, so the search can stop at any moment. It looks at
the clock only to stop, so a budget of candidates always gives the same result.
"""

from __future__ import annotations

import contextlib
import math
import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from nki_dialect.ir.text import print_module
from nki_frontend.optimizing.moves import Kind, Move
from nki_frontend.optimizing.nodes import Node
from nki_frontend.optimizing.offers import Offer, Offers
from nki_frontend.optimizing.scores import Timing, load_of
from nki_lowering.transforms.targeted import Role

CLEAR_GAIN = 0.01
"""The share of the time that a step must save."""
_PROGRESS = 0.002
"""The share of the cost that a move must save. Several such moves may make one step."""
_MISCOUNT = 0.05
"""A move that adds no more than this share to the load is still timed, when all else fails."""
_HOPELESS = 1.25
"""A move is never timed if its load alone takes so many times the present time."""
_WORTH_A_RESTART = 0.05
_LATE = 0.7
"""Once this share of the budget is spent, the moves that come last must have their turn."""
_FAR_MORE = 3
"""An inexact move goes first if it promises so many times what any exact one does."""
_BATCH = 4
"""The most that are timed at once. It does not follow the workers, and so no result does."""
_PATIENCE = 16
"""How many offers a round times."""
_SIZES = 4
"""How many of them are alternatives of the winner, if no more of those promise a greater gain."""
_UNCOUNTED = Role.ARRANGING, Role.FINISHING
_IDENTIFIERS = re.compile(r"nki\.(?:next_)?id = \d+")

Timer = Callable[[Sequence[ModuleOp]], Iterable[Timing | None]]
"""It gives None for a candidate that cannot be lowered."""
Judge = Callable[[Node, Node], float | None]
"""Given a candidate and its last confirmed ancestor: its seconds, or None to refuse it."""


@dataclass(frozen=True)
class Budget:
    candidates: int
    deadline: float = math.inf
    """By `time.monotonic`."""
    good_enough: float = 0.0
    """With a kernel of so few seconds, only the direct moves of the first descent are tried."""
    par: float = 0.0
    """The seconds of the original, which its export may exceed."""


def is_clear_gain(before: float, after: float, par: float) -> bool:
    """A smaller gain counts too if it makes up for what the export lost."""
    return after < before * (1 - CLEAR_GAIN) or after <= par < before


class _Spent(BaseException):
    """The budget is used up. Like an interrupt, it passes the guards round candidates."""


class Search:
    def __init__(
        self,
        root: Node,
        kinds: Sequence[Kind],
        timer: Timer,
        judge: Judge,
        budget: Budget,
        watch: Callable[[Search], None] = lambda _: None,
    ) -> None:
        """A root that is not confirmed counts by its IR. `watch` is called when there is news."""
        self.root = self.best = root
        self.tried, self.is_out_of_time = 0, False
        self.offers = Offers(kinds, self._check_clock)
        self._timer, self._judge, self._budget, self._watch = timer, judge, budget, watch
        self._timings: dict[str, Timing | None] = {}
        """By the text of the IR."""
        self._gains: dict[Move, float] = {}
        """What each move gained when it was last timed."""
        self._visited: set[object] = set()
        self._may_spill = False

    def run(self) -> None:
        (timing,) = self._timer([self.root.module])
        if timing and timing.seconds and load_of(self.root.work):
            self.root.seconds, self._may_spill = timing
            self.root.confirmed = self.root.confirmed or timing.seconds
            with contextlib.suppress(_Spent):
                self._descend(self.root)
                self._restart()

    def _restart(self) -> None:
        """A step may bar the way to a better one. So each is put off once, the greatest first."""
        done = set[object]()
        while self.best.seconds > self._budget.good_enough:
            steps = [node for node in self.best.path() if node.gain > _WORTH_A_RESTART]
            if not (steps := [node for node in steps if node.move[0].site not in done]):
                return
            step = max(steps, key=lambda node: node.gain)
            done.add(site := step.move[0].site)
            assert step.parent is not None
            others = [one for one in self.offers.early(step.parent) if one.site != site]
            if start := self._choose(step.parent, others):
                self._descend(start)

    def _descend(self, start: Node) -> None:
        """The same moves in another order give the same time and work, and so lead nowhere new."""
        node: Node | None = start
        while node and (state := (node.seconds, *sorted(node.work.items()))) not in self._visited:
            self._visited.add(state)
            node = next(filter(None, self._choices(node, looks_ahead=start is self.root)), None)

    def _choices(self, node: Node, *, looks_ahead: bool) -> Iterator[Node | None]:
        """A kind of offer has its turn when those before it do not help."""
        offers = self.offers
        tiers = [offers.early, self._inexact, offers.finishing]
        if self.tried > _LATE * self._budget.candidates:
            tiers = [self._inexact, offers.finishing, offers.early]
        else:
            if self._is_inexact_first(node):
                tiers[:2] = self._inexact, offers.early
            if looks_ahead and node.seconds > self._budget.good_enough:
                tiers[2:2] = offers.underrated, offers.indirect
        for tier in tiers:
            self._check_count()
            yield self._choose(node, tier(node))

    def _inexact(self, node: Node) -> list[Offer]:
        offers = self.offers.inexact(node)
        return offers + self.offers.with_room(node, offers)

    def _is_inexact_first(self, node: Node) -> bool:
        """It would hide things from exact moves, but small ones might take the room it needs."""

        def most_promised(offers: Sequence[Offer]) -> float:
            return max((pair[0] for pair in self._ranked(node, offers, Counter())), default=0.0)

        inexact = most_promised(self.offers.inexact(node))
        return inexact > 0 and inexact > _FAR_MORE * most_promised(self.offers.early(node))

    def _choose(self, node: Node, offers: Sequence[Offer]) -> Node | None:
        """The best offer that makes progress, and that the judge does not refuse."""
        waiting, sites = list(offers), Counter[object]()
        gainers: list[Node] = []
        plain: dict[Node, Node] = {}  # the same without the savings that followed the move
        while True:
            leader = max(gainers, key=lambda one: one.gain, default=None)
            has_room = sites.total() < _PATIENCE and self.tried < self._budget.candidates
            if has_room and (batch := self._next_batch(node, waiting, leader, sites)):
                made = {self.offers.tidied(node, one.node): one for one in batch if one.node}
                gainers += self._timed(list(made))
                for tidy, offer in made.items():
                    self._gains[offer.move] = tidy.gain
                    if offer.node and offer.node is not tidy:
                        plain[tidy] = offer.node
                sites.update(offer.site for offer in batch)
            elif leader is None:
                self._check_count()
                return None
            elif leader in plain:
                gainers += self._timed([plain.pop(leader)])
            elif self._passes(leader):
                return leader
            else:
                gainers.remove(leader)

    def _next_batch(
        self, node: Node, waiting: list[Offer], leader: Node | None, sites: Counter[object]
    ) -> list[Offer]:
        """Takes from `waiting` those that may beat the leader, each counted at this node."""
        while True:
            ranked = self._ranked(node, waiting, sites)
            bar = max(1.5 * leader.gain if leader else 0, ranked[0][0] / 3 if ranked else 0)
            batch = [offer for promise, offer in ranked if promise > bar]
            if leader and not batch:  # a size cannot be chosen again later
                site = leader.move[0].site
                least = node.relief(leader.work) / 2 - _PROGRESS
                batch = [one for _, one in ranked if one.site == site and one.relief > least]
                del batch[max(0, _SIZES - sites[site]) :]
            del batch[_BATCH:]
            stale = [offer for offer in batch if offer.node is None]
            for offer in stale or batch:
                waiting.remove(offer)
            if not stale:
                return batch
            waiting += (one for offer in stale for one in self.offers.counted(node, offer.move))

    def _ranked(
        self, node: Node, offers: Sequence[Offer], sites: Counter[object]
    ) -> list[tuple[float, Offer]]:
        """Each offer with the gain that it promises, the greatest first."""
        idle = max(0.0, 1 - load_of(node.work) / node.seconds)
        ranked, earlier = [], sites.copy()
        for offer in sorted(offers, key=lambda offer: -offer.relief):
            if (promise := self._promise(offer, idle)) > _PROGRESS:
                # Where the count tells something, it also tells the better alternatives.
                place = earlier[offer.site] if offer.role not in _UNCOUNTED else 0
                ranked.append((promise * 0.6**place, offer))
                earlier[offer.site] += 1
        return sorted(ranked, key=lambda pair: -pair[0])

    def _promise(self, offer: Offer, idle: float) -> float:
        """A guess at its gain. `idle` is the share of the time that the load does not explain."""
        if (1 - idle) * (1 - offer.relief) > _HOPELESS:
            return 0.0
        if offer.role in _UNCOUNTED:
            promise = max(offer.relief, 0) + idle * (1 + offer.room) / 2 + 5 * _PROGRESS
        else:
            promise = offer.relief + idle / 10 + 2 * _PROGRESS
            if offer.relief > -_MISCOUNT:
                promise = max(promise, 1.5 * _PROGRESS)
        if (gain := self._gains.get(offer.move)) is None:
            return promise
        if gain > _PROGRESS:
            return max(gain, promise / 2)
        return promise / (100 if offer.role is Role.FINISHING else 10)

    def _timed(self, nodes: Sequence[Node]) -> list[Node]:
        """Times as many as the budget allows, and gives those that make progress."""
        texts = {node: _IDENTIFIERS.sub("", print_module(node.module)) for node in nodes}
        new = {text: node.module for node, text in texts.items() if text not in self._timings}
        new = dict(list(new.items())[: self._budget.candidates - self.tried])
        self._timings |= dict.fromkeys(new)
        with self.offers.guarded("the timing"):
            self._timings.update(zip(new, self._timer(list(new.values())), strict=True))
        self._spend(len(new))
        for node, text in texts.items():
            timing = self._timings.get(text)
            if timing and (self._may_spill or not timing.is_too_full):
                node.seconds = timing.seconds
        return [node for node in nodes if node.gain > _PROGRESS]

    def _passes(self, node: Node) -> bool:
        """An exact move without a clear gain needs no judge: it counts only with a later one."""
        anchor = node.last_confirmed()
        if not is_clear_gain(anchor.seconds, node.seconds, self._budget.par):
            return all(change.kind.EXACT for change in node.move)
        with self.offers.guarded("the export"):
            node.confirmed = self._judge(node, anchor)
        if node.confirmed is None:
            self.offers.refuse(min(node.move, key=lambda change: change.kind.EXACT))
            self._spend(1)
            return False
        if anchor is self.best or node.confirmed < (self.best.confirmed or 0) * (1 - CLEAR_GAIN):
            self.best = node
            self._watch(self)
        return True

    def _spend(self, candidates: int) -> None:
        self.tried = min(self.tried + candidates, self._budget.candidates)
        self._watch(self)

    def _check_count(self) -> None:
        if self.tried == self._budget.candidates:
            raise _Spent

    def _check_clock(self) -> None:
        if time.monotonic() > self._budget.deadline:
            self.is_out_of_time = True
            raise _Spent
