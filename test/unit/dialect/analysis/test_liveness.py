"""Long loops are not replayed whole, and yet the tiles meet that meet in a run."""

import itertools
import random

import nki

from nki_dialect.analysis.liveness import Liveness
from nki_dialect.verification import kernels

TILE = "!nki.tensor<128x8xf32, sbuf>"


def function_of(*lines):
    header = 'builtin.module attributes {nki.target = "trn2"} { func.func @kernel() {'
    return kernels(nki.Program.parse("\n".join([header, *lines, "func.return }}"])).module)[0]


def family(name, count):
    return f"%{name} = nki.family : !nki.family<{count} x {TILE}>"


def loop(index, upper, *body, lower=0):
    return "\n".join([f"nki.for sequential %{index} = {lower} to {upper} {{", *body, "}"])


_names = itertools.count()


def use(name, member):
    tile = f"%t{next(_names)}"
    return f"{tile} = nki.member %{name}[{member}]\nnki.memset(dst = {tile}, value = 1.0)"


def meetings(liveness):
    """The pairs of tiles that are live together, each by its name, member and address."""
    live = {}
    for tile in liveness.lifetimes:
        for start, end in tile.spans:
            for tick in range(start, end + 1):
                live.setdefault(tick, set()).add((tile.op.label, tile.member, tile.address))
    groups = set(map(frozenset, live.values()))
    return {(first, second) for group in groups for first in group for second in group}


def most_live(liveness):
    tiles = liveness.lifetimes
    starts = {start for tile in tiles for start, _ in tile.spans}
    return max(sum(a <= tick <= b for tile in tiles for a, b in tile.spans) for tick in starts)


def test_a_list_that_one_nest_fills_and_another_reads():
    fill = loop("i", 20, loop("j", 10, use("a", "%i * 10 + %j")))
    read = loop("k", 1000, loop("m", 200, use("a", "%m"), use("b", "%k mod 3")))
    liveness = Liveness(function_of(family("a", 200), family("b", 3), fill, read))
    assert len(liveness.lifetimes) == most_live(liveness) == 203
    assert len(liveness.ticks) < 200


def test_pins_that_take_turns():
    tile = f"%t = nki.alloc pinned [0, (%i mod 3) * 32] : {TILE}\nnki.memset(dst = %t, value = 1.0)"
    liveness = Liveness(function_of(loop("i", 10**6, tile)))
    assert [tile.address for tile in liveness.lifetimes] == [(0, 0), (0, 32), (0, 64)]
    assert most_live(liveness) == 1
    assert len(liveness.ticks) < 20


def test_a_list_takes_the_room_of_one_that_it_replaces():
    fill, replace = loop("i", 99, use("a", "%i")), loop("j", 99, use("a", "%j"), use("b", "%j"))
    read = loop("k", 99, use("b", "%k"))
    function = function_of(family("a", 99), family("b", 99), fill, replace, read)
    assert most_live(Liveness(function)) == 99


def test_a_name_that_a_loop_rebinds():
    function = function_of(family("a", 301), loop("i", 300, use("a", "%i + 1"), use("a", "%i")))
    assert most_live(Liveness(function)) == 2


def test_a_window_that_slides_over_a_list_of_the_loop():
    passes = [loop(index, "%i + 3", use("a", f"%{index}"), lower="%i") for index in "jk"]
    assert most_live(Liveness(function_of(loop("i", 100, family("a", 103), *passes)))) == 3


def test_a_guard_leaves_members_unused():
    guarded = f"nki.if (%i - 40 ge 0, %i mod 2 eq 0) {{ {use('a', '%i')} }}"
    function = function_of(family("a", 200), loop("i", 200, guarded, use("a", 1)), use("a", 40))
    assert {tile.member for tile in Liveness(function).lifetimes} == {1, *range(40, 200, 2)}


def test_a_guard_whose_sides_exceed_64_bits():
    guarded = f"nki.if (%i * {2**62} gt 0) {{ {use('a', '%i')} }}"
    function = function_of(family("a", 99), loop("i", 99, guarded, use("a", 1)), use("a", 1))
    assert {tile.member for tile in Liveness(function).lifetimes} == set(range(1, 99))


def random_nest(chance, families, indices=()):
    lines, families = [], list(families)
    for _ in range(chance.randint(1, 3)):
        name, kind = f"v{next(_names)}n", chance.random()
        first, second = (f"%{chance.choice(indices)}" if indices else "0" for _ in range(2))
        if kind < 0.15:
            lines.append(family(name, 40))
            families.append(name)
        elif kind < 0.25:
            lines.append(f"%{name} = nki.alloc pinned [0, ({first} mod 2) * 32] : {TILE}")
            lines.append(f"nki.memset(dst = %{name}, value = 1.0)")
        elif kind < 0.6 and len(indices) < 3:
            upper = chance.choice([9, 9, 5, f"{first} + 1", f"9 - {first}"])
            body = random_nest(chance, families, [*indices, name])
            lines.append(loop(name, upper, body, lower=chance.choice([0, 0, first])))
        else:
            forms = [first, f"{first} mod 2", f"{first} floordiv 2", f"{first} * 3 + {second}", 2]
            line = use(chance.choice(families), chance.choice(forms))
            test = chance.choice([f"{first} - 4 lt 0", f"{first} - {second} eq 1", None, None])
            other = use(chance.choice(families), first)
            lines.append(f"nki.if ({test}) {{ {line} }} else {{ {other} }}" if test else line)
    return "\n".join(lines)


def test_no_meeting_is_lost(monkeypatch):
    chance, shortened = random.Random(0), 0
    for _ in range(12):
        nests = [loop(f"i{n}", 9, random_nest(chance, "ab", [f"i{n}"])) for n in range(2)]
        function = function_of(family("a", 40), family("b", 40), *nests)
        monkeypatch.setattr("nki_dialect.analysis.liveness._FEW_TICKS", 10**9)
        whole = Liveness(function)
        monkeypatch.setattr("nki_dialect.analysis.liveness._FEW_TICKS", 0)
        short = Liveness(function)
        assert meetings(whole) <= meetings(short)
        assert len(whole.lifetimes) == len(short.lifetimes)
        shortened += len(short.ticks) < len(whole.ticks)
    assert shortened
