"""One trace of a kernel, from its arguments to its `func.func`."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region, SSAValue

from nki_dialect.diagnostics import Frame, location_of
from nki_dialect.ir.affine import Expr
from nki_dialect.ir.markers import CLASSIC, ONE_PROGRAM, mark
from nki_dialect.ir.optimizations import disable
from nki_dialect.ir.types import Modifiers, TensorType
from nki_dialect.ops.control import ScopeKind
from nki_dialect.rulebook import views
from nki_dialect.tracer.folding.edges import state_edges
from nki_dialect.tracer.folding.emit import Emitter, suggest_name
from nki_dialect.tracer.folding.families import (
    close_gaps,
    declare_families,
    name_unpacked_tiles,
    place_members,
)
from nki_dialect.tracer.folding.fold import Folder
from nki_dialect.tracer.folding.unused_tiles import drop_unused_tiles
from nki_dialect.tracer.recording import scopes
from nki_dialect.tracer.recording.recorder import Recorder
from nki_dialect.tracer.recording.records import BlockInserter, Boundary, Record, Storage, Template
from nki_dialect.tracer.values.layout import layout_of
from nki_dialect.tracer.values.tensor import NkiTensor, StrayView, new_view

T = TypeVar("T")


class FunctionTrace:
    """Declare the arguments, `run` the kernel, and `finish` with the tensors that it returned.

    Nothing is left of the records after that.
    """

    def __init__(self, recorder: Recorder, name: str, definition: Frame) -> None:
        self.recorder = recorder
        self._name, self._definition = name, definition
        self._start = recorder.nesting.site
        self._arguments: list[Storage] = []
        self._modifiers: Mapping[Storage, frozenset[Modifiers]] = {}

    def argument(self, name: str, kind: TensorType) -> NkiTensor:
        storage = self.recorder.new_storage(kind, self._start)
        storage.label = name
        self._arguments.append(storage)
        return new_view(storage, layout_of(kind.shape, kind.strides, kind.dtype, kind.space))

    def modify(self, modifiers: Mapping[Storage, frozenset[Modifiers]]) -> None:
        """Give arguments the modifiers of their annotations."""
        self._modifiers = modifiers
        self.recorder.immutable = {s for s in modifiers if Modifiers.Immutable in modifiers[s]}

    def run(self, program: tuple[int, ...], kernel: Callable[[], T]) -> T:
        """Trace one program of the launch grid."""
        recorder = self.recorder
        recorder.program = program
        recorder.shared_counts.clear()
        template = scopes.scope_template(recorder, ScopeKind.KERNEL, program=program)
        with recorder.region(Record(template, self._start), Boundary.TILES):
            return recorder.run(kernel)

    def finish(self, results: Sequence[NkiTensor]) -> FuncOp:
        recorder = self.recorder
        for result in results:
            if isinstance(result, StrayView):
                raise result.error
            if result.layout.on_chip or result.is_indirect():
                message = f"a kernel must return tensors in HBM at a fixed place, found {result!r}"
                stack = result.storage.site.stack or [self._definition]
                raise views.RESULT_PLACE.broken(message).at(stack)
        recorder.add(Record(Template(_build_return), self._start, results))
        recorder.root.owner = None
        state_edges(recorder)
        name_unpacked_tiles(recorder.escaped)
        close_gaps(recorder.first_users)
        declare_families(recorder.escaped, drop_unused_tiles(recorder.root))
        place_members(recorder.escaped, recorder.members)
        folder = Folder()
        folded = folder.scope(recorder.root)
        assert folded is not None

        inputs = [
            storage.type.with_modifiers(self._modifiers.get(storage, frozenset()))
            for storage in self._arguments
        ]
        block = Block(arg_types=inputs)
        for value, storage in zip(block.args, self._arguments, strict=True):
            suggest_name(value, storage.label)
        location = location_of([self._definition])
        emitter = Emitter(block, recorder.sites, self._arguments, location, folder.pieces)
        emitter.scope(recorder.root, map(Expr, map(operator.index, folded.numbers)), block)
        emitter.group_tiles()
        assert block.last_op is not None
        function = FuncOp(self._name, (inputs, block.last_op.operand_types), Region(block))
        function.location = location
        if recorder.is_classic:
            mark(function, CLASSIC)
        if recorder.asks_for_grid and math.prod(recorder.grid) == 1:
            mark(function, ONE_PROGRAM)
        disable(function, recorder.disabled)
        recorder.release()
        return function


def _build_return(builder: BlockInserter, values: Sequence[SSAValue], _: Sequence[Expr]) -> None:
    builder.insert(ReturnOp(*values))
