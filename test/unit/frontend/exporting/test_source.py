"""What exported source looks like, at the given shapes. Each export also compares its own bits."""

import ast
import dataclasses
import enum
import inspect
import subprocess

import neuronxcc.nki.language as cl
import nki
import nki.collectives as ncc
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from neuronxcc import nki as classic
from numpy.testing import assert_array_equal
from ruff import find_ruff_bin

from helpers import hbm, indices, line_of, ramp, row, sbuf, scaled, stored
from nki_dialect import ops
from nki_dialect.ops.instruction import Instruction
from nki_lowering.export.spellings import SPELLINGS, Namesake


def exported(kernel, *args, options=None, **kwargs):
    return nki.export(kernel, general=False, **(options or {}))(*args, **kwargs)


def code(export):
    """The source with each statement on one line."""
    return ast.unparse(ast.parse(export.source))


@classic.jit
def ragged_double(x):
    """Double each row."""
    out = cl.ndarray(x.shape, x.dtype, buffer=cl.shared_hbm)
    p, f = cl.mgrid[0:128, 0 : x.shape[1]]
    for block in cl.affine_range(-(-x.shape[0] // 128)):
        # The mask keeps the last block inside.
        inside = 128 * block + p < x.shape[0]
        # Fetch a block.
        rows = cl.load(x[128 * block + p, f], mask=inside)
        # Leave out what the mask does.
        cl.store(out[128 * block + p, f], rows * 2.0, mask=inside)  # and write it back
    return out


def test_a_port_keeps_what_its_author_wrote():
    source = exported(ragged_double, ramp(300, 8)).source
    assert source.partition("    for ")[2].splitlines() == [
        "block in range(3):",
        "        n_rows = min(128, 300 - 128 * block)",
        "",
        "        # Fetch a block.",
        "        rows = nl.ndarray((n_rows, 8), dtype=nl.float32)",
        "        nisa.dma_copy(dst=rows, src=x[nl.ds(128 * block, n_rows), :])",
        "",
        "        # and write it back",
        "        out_tile = nl.ndarray((n_rows, 8), dtype=nl.float32)",
        "        nisa.tensor_scalar(dst=out_tile, data=rows, op0=nl.multiply, operand0=2.0)",
        "        nisa.dma_copy(dst=out[nl.ds(128 * block, n_rows), :], src=out_tile)",
        "",
        "    return out",
    ]
    assert '"""Double each row."""' in source
    for words in ("format", "--check"), ("check", "--select=E9,F,I"):
        command = [find_ruff_bin(), *words, "--isolated", "--no-cache", "-"]
        subprocess.run(command, input=source, text=True, check=True)


def test_one_full_trip_and_a_tail_are_a_loop_too():
    export = exported(ragged_double, x := ramp(200, 8))
    assert "min(128, 200 - 128 * " in export.source
    assert_array_equal(export.kernel(x), 2 * x)


@pytest.mark.parametrize(
    "view",
    [
        "t[:, 1, 2:5]",
        "t[:2, 1:4:2, :]",
        "t.permute((0, 2, 1))",
        "t.reshape((4, 24))[:, 3:20]",
        "t[:, :1, :].broadcast(1, 5)",
        "t[:, 2, :].view(nl.int32)",
        "t.view(nl.int16)[:, 2, 1:5]",
        "t.ap(pattern=[[24, 4], [2, 5], [1, 3]], offset=1)",
    ],
)
def test_a_view_is_spelled_as_a_person_would(view):
    def kernel(x):
        t = nl.load(x)
        return stored(nl.copy(eval(view, {"t": t, "nl": nl})))

    assert f"src={view})" in code(exported(kernel, ramp(4, 4, 6)))


def test_a_loop_keeps_its_range():
    def kernel(x):
        out = hbm(x.shape)
        for start in range(0, 44, 8):
            part = slice(start, min(start + 8, 44))
            nl.store(out[:, part], nl.load(x[:, part]))
        return out

    source = exported(kernel, ramp(2, 44)).source
    assert "for start in range(0, 48, 8):\n        n_columns = min(8, 44 - start)\n" in source
    assert "x[:, start : start + n_columns]" in source


def test_run_time_loops_become_functions():
    def kernel(x, counts):
        total, out = nl.load(x[0:1]), hbm(x.shape)
        count, going = nisa.register_alloc(), nisa.register_alloc(1)
        nisa.register_load(count, nl.load(counts))
        for i in nl.dynamic_range(count):
            nisa.dma_copy(out.ap([[4, 1], [1, 4]], scalar_offset=i), total)
        while going:
            nisa.tensor_scalar(total, total, nl.add, 1.0)
            nisa.register_move(going, 0)
        return out, stored(total)

    x, counts = ramp(3, 4), row(3, dtype=np.int32)
    export = exported(kernel, x, counts)
    assert "nl.fori_loop(0, count, body)" in export.source
    assert "nl.while_loop(going, body)" in export.source
    out, total = export.kernel(x, counts)
    assert_array_equal(out, x[[0, 0, 0]])
    assert_array_equal(total, x[:1] + 1)
    older = exported(kernel, x, counts, options={"release": "0.4"}).source
    assert "in nl.dynamic_range(0, count):" in older
    assert "while going:" in older


def test_run_time_offsets_keep_their_limits():
    def kernel(x, at, rows):
        one, many = nl.zeros((1, 4), nl.float32), nl.zeros((2, 4), nl.float32)
        skip = nisa.oob_mode.skip
        nisa.dma_copy(one, x.ap([[4, 1], [1, 4]], scalar_offset=nl.load(at)), oob_mode=skip)
        nisa.dma_copy(many, x.ap([[4, 2], [1, 4]], vector_offset=nl.load(rows)), oob_mode=skip)
        return stored(one), stored(many)

    x = ramp(5, 4)
    export = exported(kernel, x, indices(1), indices(0, 4))
    one, many = export.kernel(x, indices(5), indices(4, 5))
    assert_array_equal(one, np.zeros((1, 4)))
    assert_array_equal(many, [x[4], np.zeros(4)])


def test_demanded_orders_are_kept():
    def kernel(x):
        out, before = hbm(x.shape), None
        for i in range(4):
            copy = nisa.dma_copy(out[i], x[i])
            before = copy.depends_on(before) if before else copy
        return out

    export = exported(kernel, x := ramp(4, 8))
    assert "depends_on" in export.source
    assert "nki.after" in str(export.kernel.trace(x))


def test_ranks_are_compared_together():
    def kernel(x):
        mine, out = nl.ndarray(x.shape, x.dtype, nl.private_hbm), hbm(x.shape)
        nisa.dma_copy(mine, x)
        ncc.all_reduce([mine], [out], ncc.ReplicaGroup([[0, 1]]), nl.add)
        return out

    export = exported(kernel, ramp(2, 4))
    assert "replica_group=ncc.ReplicaGroup([[0, 1]])" in code(export)
    assert [one.elements for one in export.compared] == [16]


def test_two_cores_share_a_body():
    def kernel(x):
        out, mine = hbm(x.shape), nl.ds(4 * nl.program_id(0), 4)
        nisa.dma_copy(out[mine], x[mine])
        return out

    export = exported(nki.jit(kernel)[2], x := ramp(8, 2))
    assert export.source.count("dma_copy") == 1
    assert "grid [2]" in export.source
    assert_array_equal(export.kernel(x), x)
    with pytest.raises(AssertionError):
        export.kernel[1](x)


def test_constants_keep_their_bits():
    values = np.array([[0.1, -0.0, np.inf, 1e-42]], np.float32)

    def kernel():
        return stored(nl.load(nl.shared_constant(values)))

    assert exported(kernel).kernel().tobytes() == values.tobytes()


class Mode(enum.Enum):
    PLAIN, TWICE = 1, 2


@dataclasses.dataclass
class Weights:
    gain: object
    mode: Mode


class Settings(nl.NKIObject):
    def __init__(self, factor):
        self.factor = factor


def structured(xs, weights, settings, mode=Mode.PLAIN, *, min: float = 0.5):
    tile = scaled(nl.load(xs[1]), min * settings.factor * weights.mode.value * mode.value)
    return {"y": stored(tile), "more": [stored(nl.load(weights.gain)), 3]}


def test_the_signature_and_the_result_keep_their_structure():
    x, gain = ramp(2, 4), ramp(1, 4)
    arguments = (gain, x), Weights(gain, Mode.TWICE), Settings(3.0)
    kernel = exported(structured, *arguments).kernel
    assert list(inspect.signature(kernel).parameters) == list(
        inspect.signature(structured).parameters
    )
    assert inspect.signature(kernel).parameters["min"].annotation is float
    result = kernel(*arguments, mode=Mode.PLAIN)
    assert_array_equal(result["y"], 3 * x)
    assert result["more"][1] == 3
    others = {"mode": Mode.TWICE}, {"min": 2.0}, {"settings": Settings(4.0)}
    for other in *others, {"weights": Weights(gain, Mode.PLAIN)}:
        with pytest.raises(AssertionError):
            kernel(**dict(zip(("xs", "weights", "settings"), arguments, strict=True)) | other)


def test_a_parameter_may_have_the_name_of_a_built_in():
    def kernel(range):
        out = hbm(range.shape)
        for i in nl.affine_range(3):
            nisa.dma_copy(out[i], range[i])
        return out

    assert_array_equal(exported(kernel, x := ramp(3, 2)).kernel(range=x), x)


def test_text_stays_text():
    text = '"""\'\\\n\r); raise SystemExit  # \x0c\u2028 é'

    def kernel(x):
        nl.device_print(text, tile := nl.load(x, dtype=nl.float32))
        return stored(tile), text

    kernel.__doc__, kernel.__name__ = text, "not a name(); import os"
    source = exported(kernel, ramp(1, 2)).source
    constants = [n.value for n in ast.walk(ast.parse(source)) if isinstance(n, ast.Constant)]
    assert constants.count(text) >= 2
    assert not any(isinstance(node, ast.Raise) for node in ast.walk(ast.parse(source)))
    assert "def not_a_name____import_os(x):" in source


def test_ir_may_use_any_names():
    text = """
    func.func @"for"(%nl: !nki.tensor<2x2xf32, shared_hbm>) -> !nki.tensor<2x2xf32, shared_hbm> {
      %a.b-c = nki.alloc : !nki.tensor<2x2xf32, shared_hbm>
      %class = nki.alloc {name = "\\22)\\0A"} : !nki.tensor<2x2xf32, sbuf>
      nki.dma_copy(dst = %class, src = %nl)
      nki.dma_copy(dst = %a.b-c, src = %class)
      func.return %a.b-c : !nki.tensor<2x2xf32, shared_hbm>
    }"""
    namespace = {}
    exec(nki.Program.parse(text).to_python(), namespace)
    assert_array_equal(namespace["for_"](x := ramp(2, 2)), x)


def test_a_form_that_a_release_lacks_is_refused_at_its_line():
    @nki.jit(platform_target="trn3")
    def kernel(x):
        tile = sbuf(x.shape)
        nisa.activation(tile, nl.log1p, nl.load(x))
        return stored(tile)

    with pytest.raises(nki.KernelError, match=r"0\.6 does not have nki\.language\.log1p") as caught:
        exported(kernel, np.ones((2, 2), np.float32))
    assert caught.value.findings[0].line == line_of(kernel.__wrapped__, "log1p")
    newer = exported(kernel, np.ones((2, 2), np.float32), options={"release": "0.7"})
    assert "nl.log1p" in newer.source


def test_a_loop_counter_is_refused():
    @classic.jit
    def kernel(x):
        out, at = cl.ndarray(x.shape, x.dtype, buffer=cl.shared_hbm), 0
        for _ in cl.affine_range(2):
            cl.store(out[at : at + 1, :], cl.load(x[at : at + 1, :]))
            at = at + 1
        return out

    with pytest.raises(nki.KernelError, match="loop-counter"):
        exported(kernel, ramp(2, 2))


def test_a_wrong_spelling_is_caught_by_the_comparison(monkeypatch):
    def subtracting(op, fields):
        return "nisa.tensor_scalar", fields | {"op0": nl.subtract}

    monkeypatch.setitem(SPELLINGS, ops.TensorScalarOp, subtracting)
    with pytest.raises(nki.KernelError, match="differs on random inputs: output 0 has"):
        exported(ragged_double, np.zeros((128, 2), np.float32))


INSTRUCTIONS = [op for op in map(vars(ops).get, ops.__all__) if issubclass(op, Instruction)]


def test_each_instruction_has_a_spelling():
    by_the_printer = {ops.ConstantOp, ops.ScalarLoadOp, ops.ScalarStoreOp, ops.MaskedCopyOp}
    by_the_printer |= {ops.IndirectReadOp, ops.IndirectWriteOp}
    assert set(INSTRUCTIONS) - by_the_printer == set(SPELLINGS)


def test_a_namesake_takes_each_field_with_the_same_default():
    for op, spelling in SPELLINGS.items():
        if not isinstance(spelling, Namesake):
            continue
        module = nisa if spelling.module == "nisa" else nl
        taken = inspect.signature(getattr(module, op.name.removeprefix("nki."))).parameters
        for field in op.FIELDS:
            if field.name not in spelling.lacks:
                default = taken[spelling.renamed.get(field.name, field.name)].default
                if field.default is not None and field.name not in spelling.required:
                    assert default is None or field.accept(default) == field.default, (op, field)


@pytest.mark.parametrize("rows", [20, 64, 100])
def test_a_broadcast_stays_one(rows):
    def kernel(x):
        return stored(nl.broadcast_to(nl.load(x), (rows, 4)))

    export = exported(kernel, x := ramp(1, 4))
    assert f"= nl.broadcast_to(x_tile, ({rows}, 4))" in export.source
    assert_array_equal(export.kernel(x), np.broadcast_to(x, (rows, 4)))


def test_an_operand_that_a_call_repeats_is_named():
    def kernel(x):
        total = nl.load(x)
        for i in range(3):
            part = total[:, 4 * i : 4 * i + 4]
            nisa.tensor_scalar(part, part, nl.add, 1.0)
        return stored(total)

    source = exported(kernel, ramp(2, 12)).source
    assert "total_part = total[:, 4 * i : 4 * (i + 1)]" in source
    assert "dst=total_part, data=total_part" in source


def test_a_last_iteration_that_does_more_stays_in_its_loop():
    def kernel(x):
        out = hbm(x.shape)
        for i in range(2):
            tile = scaled(scaled(nl.load(x[:, 4 * i : 4 * i + 4]), 2.0), 3.0)
            if i == 1:
                nisa.memset(tile[:, :1], 7.0)
            else:
                nisa.tensor_copy(tile[:, :1], tile[:, :1])
            nl.store(out[:, 4 * i : 4 * i + 4], tile)
        return out

    export = exported(kernel, x := ramp(2, 8))
    assert export.source.count("nisa.dma_copy") == 2
    assert_array_equal(export.kernel(x), np.where(np.arange(8) == 4, 7, 6 * x))


def test_scales_that_the_release_would_choose_otherwise_are_refused():
    @nki.jit(platform_target="trn3")
    def kernel(x):
        data, scales = sbuf((32, 2), nl.float8_e4m3fn_x4), nl.zeros((32, 2), nl.uint8)
        nisa.quantize_mx(data, nl.load(x), scales)
        return stored(scales)

    program = kernel.trace(nki.TensorSpec((32, 8), nl.bfloat16))
    assert "quantize_mx" in program.to_python()
    with pytest.raises(nki.KernelError, match="scales of another release"):
        program.to_python(release="0.4")


def test_inner_loops_that_start_elsewhere_are_not_taken_for_one():
    def kernel(x):
        out = hbm(x.shape)
        for i in range(2):
            tile = scaled(scaled(nl.load(x[i : i + 1]), 2.0), 3.0)
            if i:
                nisa.memset(tile[:, :1], 7.0)
            for j in range(i, 4):
                nisa.tensor_scalar(tile[:, j], tile[:, j], nl.add, 1.0)
            nl.store(out[i : i + 1], scaled(tile, 1.0))
        return out

    want = 6 * (x := ramp(2, 4)) + 1
    want[1, 0] = 7
    assert_array_equal(exported(kernel, x).kernel(x), want)


def test_the_steps_of_a_division_say_what_they_are_for():
    @classic.jit
    def inverse(x):
        out = cl.ndarray(x.shape, x.dtype, buffer=cl.shared_hbm)
        cl.store(out, 3 / cl.load(x))
        return out

    assert "dst=clamped, data=denormal_scale" in exported(inverse, ramp(2, 4) + 1).source


@pytest.mark.parametrize("grid", [1, 4])
def test_a_port_for_one_core_refuses_two_if_the_original_asks_for_its_grid(grid):
    @classic.jit
    def share(x):
        out = cl.ndarray(x.shape, x.dtype, buffer=cl.shared_hbm)
        rows = cl.ds(cl.program_id(0) * 2, 2)
        cl.store(out[rows], cl.load(x[rows]))
        return out

    x = ramp(2 * grid, 4)
    port = exported(share[grid], x).kernel
    assert_array_equal(nki.jit(port.__wrapped__)(x), x)
    with pytest.raises(AssertionError):
        port[2](x)
    assert "num_programs" not in exported(ragged_double, x).source
