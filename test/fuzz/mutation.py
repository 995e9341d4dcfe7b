"""How many faults that change a result does the checker catch?

  mutation.py FOLDER --mutants 250 --seed 0

FOLDER holds lowered programs and their inputs, as a conformance suite saves them when it is run
with `-p launch_saver --save-launches=FOLDER`. Long programs, and those with an error of their own,
are left out. A mutant counts if its outputs differ from the program's, or if it cannot run, and is
caught if the checker gives an error. Without a barrier, the outputs depend on which core is ahead,
so both orders are run. Each that counts is also checked from shapes alone, where the findings must
be the same with and without the shortcut.
"""

import argparse
import random
from collections import Counter, defaultdict
from pathlib import Path

import nki
import numpy as np
from xdsl.rewriter import Rewriter

from nki_dialect import ops
from nki_dialect.analysis.access import accesses
from nki_dialect.chip.targets import target_of
from nki_dialect.ir.affine import Division, Expr
from nki_dialect.ir.types import tensor_type
from nki_dialect.ops.control import ScopeKind, is_scope
from nki_dialect.ops.cores import SyncOp
from nki_dialect.ops.fields import Use
from nki_dialect.ops.instruction import Instruction
from nki_dialect.ops.memory import Allocation, Placement
from nki_dialect.verification import kernels
from nki_frontend.launch.trees import leaves_of
from nki_frontend.tools.array_files import read_array
from nki_interpreter.checker import check_run

DRAWS_FOR_A_MUTANT = 8
"""Most faults change nothing, as when a ring only served to overlap transfers."""


def constant_addresses(op):
    return [(partition.constant, byte.constant) for partition, byte in op.addresses()]


def rings(function):
    """Allocations whose address comes round again."""
    placed = (op for op in function.walk() if isinstance(op, Allocation) and op.placement)
    return [op for op in placed if len(set(constant_addresses(op))) > 1 or turning(op)]


def turning(op):
    atoms = (atom for _, byte in op.addresses() for atom in byte.terms)
    return [atom for atom in atoms if isinstance(atom, Division) and atom.is_remainder]


def shrink_a_ring(op, rng):
    if isinstance(op, ops.FamilyOp):
        addresses = constant_addresses(op)
        op.ring = None
        op.place(op.placement, addresses[: rng.randrange(1, len(addresses))])
        return
    ((partition, byte),), turn = op.addresses(), turning(op)[0]
    shorter = turn.dividend % rng.randrange(1, turn.divisor)
    op.ring = None
    op.place_at(op.placement, [partition, byte + (shorter - Expr.of(turn)) * byte.terms[turn]])


def placed_by(placement):
    def sites(function):
        return [
            op for op in function.walk() if isinstance(op, Allocation) and op.placement is placement
        ]

    return sites


def shift_an_address(op, rng):
    """By up to the tile's own length, in either direction."""
    unit = target_of(op).alignment(op.tile.space)
    shift = rng.choice((-1, 1)) * unit * rng.randint(1, -(-op.tile.row_bytes // unit))
    if isinstance(op, ops.FamilyOp):
        op.place(op.placement, [(row, byte + shift) for row, byte in constant_addresses(op)])
    else:
        ((partition, byte),) = op.addresses()
        op.place_at(op.placement, [partition, byte + shift])


def updates_in_place(op):
    uses = list(accesses(op))
    written = {access.root for access in uses if Use.WRITE in access.use}
    return any(access.root in written and access.use is Use.READ for access in uses)


def writers(in_place):
    def sites(function):
        found = (op for op in function.walk() if isinstance(op, Instruction) and not op.results)
        found = (op for op in found if any(Use.WRITE in tensor.use for tensor in op.tensors()))
        return [
            op for op in found if not isinstance(op, SyncOp) and updates_in_place(op) == in_place
        ]

    return sites


def barriers(function):
    return [op for op in function.walk() if isinstance(op, ops.CoreBarrierOp)]


def drop(op, rng):
    Rewriter.erase_op(op)


def drop_from_the_source(op, rng):
    """From both cores, or else from one."""
    twins = [other for other in barriers(op.get_toplevel_object()) if other.location == op.location]
    for twin in twins if rng.random() < 0.75 else [op]:
        Rewriter.erase_op(twin)


KINDS = {
    "shrink a ring": (rings, shrink_a_ring),
    "shift a pinned address": (placed_by(Placement.PINNED), shift_an_address),
    "shift an assigned address": (placed_by(Placement.ASSIGNED), shift_an_address),
    "drop a write": (writers(in_place=False), drop),
    "drop a barrier": (barriers, drop_from_the_source),
}
UPDATE = {"drop an update in place": (writers(in_place=True), drop)}
"""It leaves a valid program that computes something else, which no check of safety can tell."""


class Case:
    def __init__(self, path, longest):
        self.name, self.program = path.stem, nki.Program.load(path)
        (self.function,) = kernels(self.program.module)
        self.inputs = [
            read_array(str(path.with_suffix(".npz")), str(n)).view(
                tensor_type(argument).dtype.dtype
            )
            for n, argument in enumerate(self.function.args)
        ]
        length = sum(line.count for line in self.program.estimate().lines)
        self.is_sound = length <= longest and not self.program.check(*self.inputs).errors
        self.want = self.outputs(self.program) if self.is_sound else None

    def outputs(self, program):
        inputs = [array.copy() for array in self.inputs]
        leaves = leaves_of([program.run(*inputs, reference=True), inputs])
        return [leaf.tobytes() for leaf in leaves if hasattr(leaf, "tobytes")]

    def changes(self, mutant, kind):
        try:
            if self.outputs(mutant) != self.want:
                return True
            return kind == "drop a barrier" and self.outputs(reversed_cores(mutant)) != self.want
        except nki.KernelError:
            return True


def reversed_cores(program):
    """The same program with core 1 ahead, which is possible once the cores no longer meet."""
    module = program.module.clone()
    if not any(isinstance(op, SyncOp) for op in module.walk()):
        first, second = (op for op in module.walk() if is_scope(op, ScopeKind.KERNEL))
        first.detach()
        second.parent.insert_op_after(first, second)
    return nki.Program(module)


def draw(case, kind, rng):
    """A mutant and the op that was changed, unless the verifier refuses it."""
    sites, mutate = (KINDS | UPDATE)[kind]
    module = case.program.module.clone()
    site = rng.choice(sites(module))
    where = f"{site.name} at {site.location}"[:200]
    mutate(site, rng)
    try:
        return nki.Program(module), where
    except nki.KernelError:
        return None, where


def is_caught_from_shapes(mutant, where):
    (function,) = kernels(mutant.module)
    no_data = [[None] * len(function.args)]
    stepped, proved = (check_run(function, no_data, shortcut=choice) for choice in (False, True))
    if stepped != proved:
        raise SystemExit(f"the shortcut changes the findings after a fault in {where}")
    return any(finding.severity == "error" for finding in proved)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--mutants", type=int, default=250, help="how many should change a result")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--misses", action="store_true", help="list those that were not caught")
    parser.add_argument("--longest", type=int, default=3000, help="in executed instructions")
    args = parser.parse_args()
    cases = [Case(path, args.longest) for path in sorted(args.folder.glob("*.mlir"))]
    cases = [case for case in cases if case.is_sound]
    print(f"{len(cases)} programs of {len({case.name.split('.')[0] for case in cases})} kernels")

    rng, counts = random.Random(args.seed), defaultdict(Counter)
    for kind, (sites, _) in (KINDS | UPDATE).items():
        suitable, tally = [case for case in cases if sites(case.function)], counts[kind]
        share = args.mutants // len(KINDS) // (4 if kind in UPDATE else 1)
        for _ in range(DRAWS_FOR_A_MUTANT * share if suitable else 0):
            mutant, where = draw(case := rng.choice(suitable), kind, rng)
            if mutant is None:
                continue
            tally["drawn"] += 1
            if case.changes(mutant, kind):
                tally["changing"] += 1
                tally["caught"] += (is_caught := bool(mutant.check(*case.inputs).errors))
                tally["from shapes"] += is_caught_from_shapes(mutant, where)
                if args.misses and not is_caught and kind in KINDS:
                    print(f"missed: {kind} in {case.name}: {where}")
            if tally["changing"] == share:
                break

    counts["all but updates"] = sum((counts[kind] for kind in KINDS), Counter())
    print(f"{'fault':<26}{'drawn':>7}{'changing':>10}{'caught':>8}{'share':>8}{'from shapes':>13}")
    for kind, tally in counts.items():
        caught = np.divide(tally["caught"], tally["changing"] or np.nan)
        counted = f"{tally['drawn']:>7}{tally['changing']:>10}{tally['caught']:>8}"
        print(f"{kind:<26}{counted}{caught:>8.0%}{tally['from shapes']:>13}")


if __name__ == "__main__":
    main()
