"""How long a placed program takes, by list scheduling on a model of the engines.

`plan` reads the IR once, into steps and loops whose indices are known. `core` plays them, with
`operands` and `hazards` for what they wait for, `streams` for engines and `channel` for the rest.
`steady` finds the trend of a loop, and `skip` continues it over iterations that are not played.
`resources` says what else a step holds. `log` notes what was played, `schedule` finds what held
up each event, and `explanation` puts that into words.

The invariant is that a step starts only when its engine is free and all that it depends on has
ended. If a load takes 3 ticks and its `exp` takes 2, then two iterations end at tick 10 with one
tile, and at tick 8 with two, since the second load need not wait for the first `exp`.
"""

from nki_interpreter.timing.estimate import Estimate, LineCost, estimate
from nki_interpreter.timing.explanation import Advice, PathShare, Stall, TensorBytes
from nki_interpreter.timing.lives import TileLife
from nki_interpreter.timing.run_time import RunTimeFacts
from nki_interpreter.timing.timeline import Timeline, timeline

__all__ = [
    "Advice",
    "Estimate",
    "LineCost",
    "PathShare",
    "RunTimeFacts",
    "Stall",
    "TensorBytes",
    "TileLife",
    "Timeline",
    "estimate",
    "timeline",
]
