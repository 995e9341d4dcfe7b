"""Rules for loops, branches, scopes and the idioms that span several instructions."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import accumulate

from random_kernels.features import LOOPS_ON_DATA, Feature
from random_kernels.instructions import INSTRUCTIONS, is_even
from random_kernels.language import LANGUAGE
from random_kernels.operands import (
    EXACT,
    NARROW,
    allocate,
    block,
    from_hbm,
    scalar,
    show,
    show_unread,
    source,
    summable,
    window,
)
from random_kernels.special import SPECIAL
from random_kernels.transfers import TRANSFERS
from random_kernels.writer import UNBOUNDED, Columns, Index, Ragged, Rules, Tensor, Writer, most

STATEMENTS = Rules()

_RANGES = ("range", "nl.affine_range", "nl.sequential_range")
_MOST_ITERATIONS = 12
"""Of the loops round a statement, beyond which no further loop is opened."""
_BANK_COLUMNS = 512
_WIDE_COLUMNS = 10_240
"""Five such tiles fill a partition, so the operands of any one instruction fit."""


def instruction(w: Writer) -> None:
    w.follow([*INSTRUCTIONS, *TRANSFERS, *SPECIAL, *LANGUAGE])


def body(w: Writer, longest: int = 3) -> None:
    """At least one statement."""
    for position in range(w.between(1, longest)):
        w.budget -= 1
        if w.budget > 0:
            w.follow(STATEMENTS)
        elif not position:
            instruction(w)


STATEMENTS.add(14)(instruction)


def _may_loop(w: Writer) -> bool:
    iterations = 1
    for loop in w.loops:
        iterations *= loop.extent
    return not w.loops or (Feature.NESTED_LOOPS in w.features and iterations <= _MOST_ITERATIONS)


def _directives(w: Writer) -> list[str]:
    if w.chance(0.3, Feature.AUTO_PIPELINE):
        return [f"ncc.auto_pipeline({w.between(2, 3)})"]
    if w.chance(0.3, Feature.MULTI_BUFFER):
        return [f"ncc.multi_buffer({w.between(2, 3)})"]
    return ["ncc.no_reorder()"] if w.chance(0.15, Feature.NO_REORDER) else []


def _call_of_range(function: str, bounds: str, directives: list[str]) -> str:
    if not directives:
        return f"{function}({bounds})"
    function = "nl.sequential_range" if function == "range" else function
    return f"{function}({bounds}, directives=[{', '.join(directives)}])"


@contextmanager
def whole_loop(w: Writer, trips: int, *, directed: bool = True) -> Iterator[Index]:
    index = Index(w.name("i"), trips)
    values = _call_of_range(w.pick(*_RANGES), str(trips), _directives(w) if directed else [])
    with block(w, f"for {index.name} in {values}:", index):
        yield index


@contextmanager
def static_loop(w: Writer, *, directed: bool = True) -> Iterator[None]:
    """A loop that may be triangular, ragged, strided or reversed."""
    trips = w.pick(2, 2, 3, 3, 4, 4, 1, 3 if w.loops else 7)
    index, bounds, outer = Index(w.name("i"), trips), str(trips), w.static_loops()
    if outer and w.chance(0.5, Feature.TRIANGULAR_LOOPS):
        name, extent, _ = w.pick(*outer)
        index = index._replace(extent=extent)
        bounds = w.pick(name, f"{name} + 1", f"{name}, {extent}")
    elif w.chance(0.15):
        bounds = w.pick(f"1, {trips}", f"0, {trips}, 2", f"{trips - 1}, -1, -1")
    function, directives = w.pick(*_RANGES), _directives(w) if directed else []
    if directed and not directives and w.chance(0.05):
        function = "nl.static_range"
    header, columns = (
        f"for {index.name} in {_call_of_range(function, bounds, directives)}:",
        w.columns,
    )
    with block(w, header, index):
        if isinstance(columns, int) and columns > 1 and w.chance(0.4, Feature.RAGGED_LOOPS):
            total = index.extent * columns - w.between(1, columns - 1)
            size = w.let("n", f"min({columns}, {total} - {index.name} * {columns})")
            columns = Ragged(size, columns)
        with w.shaped(w.rows, columns):
            yield


@STATEMENTS.add(8, applies=_may_loop)
def loop(w: Writer) -> None:
    with static_loop(w):
        body(w)


@contextmanager
def run_time_loop(w: Writer, directives: list[str]) -> Iterator[None]:
    trips = scalar(w) if w.chance(0.7) else Index("3", 4)
    index = Index(w.name("r"), trips.extent + 1, is_run_time=True)
    bounds = w.pick(f"0, {trips.name}", f"0, {trips.name} + 2", f"1, {trips.name} + 1")
    if w.chance(0.5):
        values = _call_of_range("nl.dynamic_range", bounds, directives)
        with block(w, f"for {index.name} in {values}:", index):
            yield
        return
    function = w.name("body")
    with block(w, f"def {function}({index.name}):", index):
        yield
    w.line(_call_of_range("nl.fori_loop", f"{bounds}, {function}", directives))


@STATEMENTS.add(3, Feature.RUN_TIME_LOOPS, _may_loop)
def counted_at_run_time(w: Writer) -> None:
    with run_time_loop(w, _directives(w)):
        body(w)


@STATEMENTS.add(1, Feature.RUN_TIME_LOOPS, _may_loop)
def while_loop(w: Writer) -> None:
    first, function = scalar(w), w.name("body")
    left = first._replace(name=w.name("r"))
    with block(w, f"def {function}({left.name}):", left):
        body(w)
    w.line(f"    return {left.name} - 1")
    w.line(f"nl.while_loop({first.name}, {function})")


@STATEMENTS.add(1, Feature.RUN_TIME_LOOPS, _may_loop)
def while_scope(w: Writer) -> None:
    counter, context = allocate(w, 2, "int32", shape=(1, 1)), w.name("loop")
    left = Index(w.name("r"), 3, is_run_time=True)
    w.call("memset", dst=counter, value=w.between(0, 2))
    with block(w, f"with ncc.while_scope() as {context}:", left):
        w.line(f"{left.name} = nisa.scalar_load({counter})")
        w.call("scalar_store", dst=counter, value=f"{left.name} - 1")
        body(w)
        w.line(f"{context}.set_continue_condition({left.name})")


def _comparison(w: Writer) -> str:
    loops = w.static_loops()
    name, extent, _ = w.pick(*loops)
    left = w.pick(name, name, f"{name} % 2", f"{name} + {w.pick(*loops).name}")
    right = w.pick(0, 1, extent - 1, w.pick(*loops).name)
    return f"{left} {w.pick('==', '!=', '<', '<=', '>', '>=')} {right}"


def _in_a_static_loop(w: Writer) -> bool:
    return bool(w.static_loops())


@STATEMENTS.add(5, Feature.PYTHON_CONDITIONS, _in_a_static_loop)
def python_if(w: Writer) -> None:
    for header in (f"if {_comparison(w)}:", "else:")[: w.between(1, 2)]:
        with block(w, header):
            body(w, 2)


@STATEMENTS.add(5, Feature.PREDICATES, _in_a_static_loop)
def if_scope(w: Writer) -> None:
    predicates = ", ".join(_comparison(w) for _ in range(w.pick(1, 1, 2)))
    with block(w, f"with ncc.if_scope([{predicates}]):"):
        body(w, 2)


@STATEMENTS.add(3, Feature.RUN_TIME_CONDITIONS)
def run_time_if(w: Writer) -> None:
    condition = scalar(w).name + w.pick("", " > 1", " != 2")
    if w.chance(0.4):
        with block(w, f"with ncc.if_scope({condition}):"):
            body(w, 2)
        return
    arms = [w.name("arm") for _ in range(w.between(1, 2))]
    for arm in arms:
        with block(w, f"def {arm}():"):
            body(w, 2)
    w.line(f"nl.if_else({condition}, {', '.join(arms)})")


@STATEMENTS.add(2, Feature.ALLOCATION_SCOPES)
def allocation_scope(w: Writer) -> None:
    with block(w, "with ncc.allocation_scope():"):
        body(w)


@STATEMENTS.add(1, Feature.NO_REORDER)
def no_reorder(w: Writer) -> None:
    with w.indented("with ncc.no_reorder():"), w.without(LOOPS_ON_DATA):
        body(w)


@STATEMENTS.add(6, Feature.STAGES, _may_loop)
def staged_loop(w: Writer) -> None:
    count = w.between(2, 4)
    stages = list(accumulate((int(w.chance(0.8)) for _ in range(count - 1)), initial=0))
    turns = None
    if w.chance(0.3):
        # The scopes of one stage must run in the order in which they are written.
        drawn = sorted(zip(stages, w.random.sample(range(count), count), strict=True))
        turns = [turn for _, turn in drawn]
    at_run_time = w.chance(0.4, Feature.RUN_TIME_LOOPS)
    with ExitStack() as blocks:
        blocks.enter_context(
            run_time_loop(w, []) if at_run_time else static_loop(w, directed=False)
        )
        blocks.enter_context(w.indented("with ncc.stage_scope():"))
        # A stage holds no loop or scope that asks for a schedule of its own.
        blocks.enter_context(w.without(Feature.STAGES | Feature.AUTO_PIPELINE))
        first = len(w.tiles)
        for position, stage in enumerate(stages):
            order = f", execution_order={turns[position]}" if turns else ""
            with w.indented(f"with ncc.pipeline_stage({stage}{order}):"):
                body(w, 1) if w.chance(0.3) else instruction(w)
                if position == count - 1:
                    show_unread(w, first)


@STATEMENTS.add(3, Feature.CARRIED_VALUES, _may_loop)
def rebound_name(w: Writer) -> None:
    """Each iteration makes a new tile of the previous one's."""
    first, carried = source(w), allocate(w, UNBOUNDED)
    w.call("tensor_copy", dst=carried, src=first)
    w.tiles.append(carried)
    with whole_loop(w, w.between(2, 4)):
        other, following = source(w), allocate(w, UNBOUNDED)
        w.call("tensor_tensor", dst=following, data1=carried, data2=other, op="nl.subtract")
        if w.chance(0.5):
            instruction(w)
        w.line(f"{carried} = {following}")
    carried.is_read = False


@STATEMENTS.add(3, Feature.TILE_LISTS, _may_loop)
def list_of_tiles(w: Writer) -> None:
    name, count = w.let("tiles", "[]"), w.between(2, 4)
    with whole_loop(w, count):
        value = source(w) if w.chance(0.5) else from_hbm(w, w.rows, w.columns)
        tile = allocate(w, UNBOUNDED if w.chance(0.3) else value.bound, value.dtype)
        w.call("dma_copy", dst=tile, src=value)
        w.line(f"{name}.append({tile})")
    w.tiles.append(replace(tile, text=name, members=count))
    with whole_loop(w, count):
        body(w, 2)


@STATEMENTS.add(2, applies=lambda w: _may_loop(w) and is_even(w))
def filled_in_strips(w: Writer) -> None:
    count, width = w.between(2, 4), most(w.columns)
    spare = int(w.chance(0.5, Feature.UNDEFINED_VALUES))
    tile = allocate(w, UNBOUNDED, shape=(w.rows, (count + spare) * width))
    with whole_loop(w, count) as index:
        value = source(w) if w.chance(0.5) else from_hbm(w, w.rows, width)
        w.call("dma_copy", dst=f"{tile}[:, nl.ds({index.name} * {width}, {width})]", src=value)
    w.tiles.append(tile)


@STATEMENTS.add(1, Feature.UNDEFINED_VALUES)
def partly_written(w: Writer) -> None:
    tile = allocate(w, UNBOUNDED, shape=(w.rows, most(w.columns) + w.between(1, 4)))
    if w.chance(0.7):
        value = source(w)
        w.call("tensor_copy", dst=window(w, tile, w.rows, w.columns), src=value)
    w.tiles.append(tile)


@STATEMENTS.add(2, Feature.PARTITION_BANDS)
def tall_tile(w: Writer) -> None:
    value = from_hbm(w, w.pick(64, 96, 128), most(w.columns))
    tile = allocate(w, UNBOUNDED, shape=(value.rows, value.columns))
    w.call("dma_copy", dst=tile, src=value)
    w.tiles.append(tile)
    if _may_loop(w):
        loop(w)


@STATEMENTS.add(1.5)
def another_shape(w: Writer) -> None:
    with w.shaped(w.pick(1, 2, 4, 8), w.pick(1, 2, 3, 4, 8)):
        body(w)


def _factor(w: Writer, depth: int, columns: Columns, dtype: str, step: Index | None) -> Tensor:
    """An operand of a matmul. With a `step`, it continues where the last iteration's ended."""
    if step is None:
        return summable(w, source(w, depth, columns, dtype=dtype))
    tile = allocate(w, w.hbm[0].bound, dtype, shape=(depth, columns))
    rows = f"nl.ds({step.name} * {depth}, {depth})"
    w.call("dma_copy", dst=tile, src=f"{w.hbm[0]}[{rows}, nl.ds({w.between(0, 8)}, {columns})]")
    return tile


@STATEMENTS.add(7, Feature.MATMULS)
def matmul_chain(w: Writer) -> None:
    depth, trips = w.pick(2, 4, 8), w.between(1, 4) if _may_loop(w) else 1
    dtype = w.pick(*NARROW) if w.chance(0.3, Feature.NARROW_DTYPES) else "float32"
    spare = w.pick(1, 2) if w.chance(0.4, Feature.UNDEFINED_VALUES) else 0
    shape = w.rows, most(w.columns) + spare if spare else w.columns
    total = allocate(w, EXACT**2 * depth * trips + 1, space="psum", shape=shape)
    mode = w.pick("None", "None", "True", "False", "{} > 0", "{} > 0", "{} != 0", "{} % 2 == 1")
    if mode == "True" or w.chance(0.15):
        w.call("memset", dst=total, value=1.0)
    contiguous = w.chance(0.6)
    with whole_loop(w, trips, directed=w.chance(0.3)) as index:
        step = index if contiguous else None
        stationary = _factor(w, depth, w.rows, dtype, step)
        moving = _factor(w, depth, w.columns, dtype, step)
        dst, accumulate = window(w, total, w.rows, w.columns), mode.format(index.name)
        w.call("nc_matmul", dst=dst, stationary=stationary, moving=moving, accumulate=accumulate)
    w.tiles.append(total)


def _crowd(w: Writer, count: int, shape: tuple[int, int], space: str) -> None:
    """Large tiles that are live together. Only a corner of each is touched, to save time."""
    tiles = []
    for _ in range(count):
        value, large = source(w), allocate(w, 0, space=space, shape=shape)
        corner = f"{large}[0:{w.rows}, nl.ds({w.pick(0, shape[1] - 8)}, {w.columns})]"
        tile = Tensor(w.let("t", corner), w.rows, w.columns, UNBOUNDED, space=space, is_dense=False)
        w.call("tensor_scalar", dst=tile, data=value, op0="nl.add", operand0=float(len(tiles)))
        tiles.append(tile)
    w.tiles += tiles
    with w.without(Feature.SBUF_PRESSURE | Feature.PSUM_PRESSURE):
        body(w, 2)
    for tile in w.random.sample(tiles, count):
        show(w, tile)


def _is_shallow(w: Writer) -> bool:
    return len(w.loops) < 2


@STATEMENTS.add(12, Feature.SBUF_PRESSURE, _is_shallow)
def crowd_in_sbuf(w: Writer) -> None:
    shape = w.pick(8, 40, 72, 72, 72), w.pick(_WIDE_COLUMNS, _WIDE_COLUMNS, w.between(64, 8192))
    _crowd(w, w.between(4, 8), shape, "sbuf")


@STATEMENTS.add(6, Feature.PSUM_PRESSURE, _is_shallow)
def crowd_in_psum(w: Writer) -> None:
    _crowd(w, w.pick(3, 8, 9, 9, 10), (w.pick(8, 128, 128), _BANK_COLUMNS), "psum")
