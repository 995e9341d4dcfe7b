"""What a trace consists of before it becomes IR: a tree of scopes that hold records."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple, Protocol, cast

from xdsl.ir import Attribute, Block, SSAValue

from nki_dialect.enums import Axis
from nki_dialect.ir.affine import Expr
from nki_dialect.ir.arithmetic import Inserter
from nki_dialect.ir.types import TensorType
from nki_dialect.tracer.recording.sites import LoopId, Site
from nki_dialect.tracer.recording.symbols import Span


class Value(Protocol):
    """An operand of a record: a scalar, or a view of a tensor."""

    @property
    def storage(self) -> Storage: ...
    @property
    def partition(self) -> int: ...
    @property
    def start(self) -> int: ...
    @property
    def shifts(self) -> Sequence[RunTimeOffset]: ...


class RunTimeOffset(Protocol):
    @property
    def scalar(self) -> Value: ...
    @property
    def stride(self) -> int: ...
    @property
    def low(self) -> int: ...
    @property
    def high(self) -> int: ...


class BlockInserter(Inserter, Protocol):
    block: Block


@dataclass(frozen=True, eq=False)
class Template:
    """All that the records of one kind have in common. Records fold only if they share it."""

    build: Callable[[BlockInserter, Sequence[SSAValue], Sequence[Expr]], SSAValue | Block | None]
    """Inserts the ops for a record's operands and numbers. Gives its result, or a region's body."""


@dataclass(slots=True, eq=False)
class Storage:
    """One tensor or scalar that the kernel made."""

    type: TensorType
    site: Site
    serial: int
    home: Scope
    """The innermost scope that holds the allocation and every use so far."""
    name: int
    """Tells it from all else in scope, and is the same for its twin in another iteration."""
    label: str = ""
    address: tuple[int, ...] = ()
    anchor: Loop | Region | None = None
    """The item of `home` that it escaped from, which makes it a member of a family."""
    member: int = 0
    is_lazy: bool = False
    """Whether it was declared earlier than it was allocated, and so may leave any scope."""
    unpacked_as: str = ""
    """Its own name, where a site makes several tiles that get one each."""
    spans: tuple[Span, ...] = ()
    """Those that it escaped from, outermost first. It stands for a tile of each iteration."""
    is_used: bool = False
    """Known once the trace has ended."""

    def is_same(self, other: Storage) -> bool:
        return self is other

    @property
    def variable(self) -> str | None:
        """What the kernel calls it."""
        return self.label or self.unpacked_as or self.site.variable


class Member(Storage):
    """Of the tiles that one stands for, that which was made at the given positions of its spans."""

    __slots__ = ("positions", "tile")

    def __init__(self, tile: Storage, positions: Mapping[Span, int]) -> None:
        super().__init__(tile.type, tile.site, tile.serial, Scope(None), tile.name, tile.label)
        self.tile, self.positions, self.is_lazy = tile, positions, True

    def is_same(self, other: Storage) -> bool:
        is_alike = isinstance(other, Member) and other.tile is self.tile
        return is_alike and self.positions == cast(Member, other).positions


@dataclass(slots=True, eq=False)
class Record:
    template: Template
    site: Site
    operands: Sequence[Value] = ()
    numbers: Sequence[int] = ()
    """What may differ between the iterations of a folded loop, besides the operands' offsets."""
    label: str | None = None
    result: Storage | None = None


class Boundary(Enum):
    """What may not outlive a scope. The value completes a message."""

    NONE = auto()
    TILES = "its allocation scope"
    ALL = "the scope of its run-time loop or branch"
    KERNEL = "the scope of its kernel's trace"


class Scope:
    """One iteration of a loop, or the body of a region."""

    __slots__ = ("boundary", "index", "items", "next_name", "owner", "parent", "part_of", "span")

    NAMES = 1 << 32
    """How many names a scope of one depth may give out."""

    def __init__(
        self,
        owner: object,
        parent: Scope | None = None,
        part_of: Loop | Region | None = None,
        boundary: Boundary = Boundary.NONE,
    ) -> None:
        self.owner: object = owner
        """The recorder, for as long as the scope is open."""
        self.parent = parent
        self.part_of = part_of
        self.boundary = boundary
        self.items: list[Record | Loop | Region] = []
        self.index: int | None = None
        """In an iteration, the value of the loop's variable, if that is an integer."""
        self.span: Span | None = None
        """The iterations that it stands for, if they are several."""
        self.next_name: int = (parent.next_name | self.NAMES - 1) + 1 if parent else 0

    def innermost_loop(self) -> Loop | None:
        if isinstance(self.part_of, Loop):
            return self.part_of
        return self.parent.innermost_loop() if self.parent else None

    def path(self, below: Scope | None = None) -> list[Scope]:
        """The scopes from the root, or from those in `below`, down to this one."""
        if self is below:
            return []
        return [*self.parent.path(below), self] if self.parent else [self]

    def new_name(self) -> int:
        self.next_name += 1
        return self.next_name

    def release(self) -> None:
        """Drop the records. Left in their cycles, they would cost the collector far more."""
        for item in self.items:
            if type(item) is Loop:
                for iteration in item.iterations:
                    iteration.release()
                item.iterations = []
            elif type(item) is Region:
                item.body.release()
        self.items.clear()


class LoopKind(NamedTuple):
    """What a range function says of its loop."""

    axis: Axis | None
    """None for a loop that leaves no trace of itself."""
    directives: tuple[Attribute, ...] = ()
    name: str = ""
    is_static: bool = False
    """Whether its index is a plain number, as in every iteration that the vendor traces."""


@dataclass(slots=True, eq=False)
class Loop:
    """One execution of a Python loop."""

    id: LoopId
    kind: LoopKind
    may_be_a_nest: bool
    """Whether the iterations may really be those of several executions in a row."""
    has_stages: bool = False
    stop: int | None = None
    """Where its range ends, if a range function has said so."""
    iterations: list[Scope] = field(default_factory=list)
    families: list[Record] = field(default_factory=list)
    """What is declared ahead of the loop for the tiles that outlive their iteration."""

    def each_iteration(self) -> Iterator[tuple[Scope, int]]:
        """With its position among those that the scope stands for."""
        for scope in self.iterations:
            for position in range(scope.span.count if scope.span else 1):
                yield scope, position


@dataclass(slots=True, eq=False)
class Region:
    """A block that the kernel opened explicitly."""

    head: Record
    body: Scope = field(init=False)
    families: list[Record] = field(default_factory=list)
