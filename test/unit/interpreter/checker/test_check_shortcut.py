"""A check without data proves what it can, and steps only through what stays open."""

import faulty_loops
import nki
import numpy as np
import pytest

from random_kernels.shortcuts import compare, counted_check

NAMES = [kernel.__name__.lstrip("_") for kernel in faulty_loops.FAULTS]


def traced(kernel, blocks, bug):
    blocks = nki.TensorSpec((blocks, 128, 64), np.float32)
    return nki.jit(kernel, platform_target="trn2").trace(blocks, bug)


def steps(program):
    return counted_check(program.module, [None], shortcut=None)[1]


@pytest.mark.parametrize(("kernel", "code"), faulty_loops.FAULTS.items(), ids=NAMES)
def test_the_findings_are_those_of_stepping_through_all(kernel, code):
    clean, faulty = (traced(kernel, 6, bug) for bug in (False, True))
    assert clean.check() == []
    assert code in [finding.code for finding in faulty.check()]
    for program in clean, faulty, faulty.lower("nki-lower{middle_end=false}"):
        compare(program.module, [None])


@pytest.mark.parametrize("kernel", faulty_loops.FAULTS, ids=NAMES)
def test_a_clean_kernel_takes_a_few_steps_at_most(kernel):
    assert steps(traced(kernel, 24, False)) <= 5


@pytest.mark.parametrize("name", ["padded", "hoisted", "ragged", "ring", "paged", "decay"])
def test_a_fault_takes_as_many_steps_in_a_longer_kernel(name):
    short, long = (traced(getattr(faulty_loops, name), blocks, True) for blocks in (12, 36))
    assert steps(short) == steps(long) < 20


def test_a_late_fault_has_its_iteration():
    (finding,) = traced(faulty_loops.padded, 40, True).check()
    assert [loop.number for loop in finding.iteration] == [38]


def test_a_million_stores_with_one_left_out():
    program = nki.Program.parse("""
        builtin.module {
          func.func @kernel(%x: !nki.tensor<128x64xf32, shared_hbm>)
              -> !nki.tensor<128000x64000xf32, shared_hbm> {
            %out = nki.alloc : !nki.tensor<128000x64000xf32, shared_hbm>
            nki.for affine %i = 0 to 1000 {
              nki.for affine %j = 0 to 999 {
                %0 = nki.ap %out[%i * 8192000 + %j * 64] [[64000, 128], [1, 64]]
                    : !nki.tensor<128x64xf32, shared_hbm>
                nki.dma_copy(dst = %0, src = %x)
              }
            }
            func.return %out : !nki.tensor<128000x64000xf32, shared_hbm>
          }
        }""")
    (finding,) = program.check()
    assert finding.message.startswith("8,192,000 of the 8,192,000,000 elements")
    assert finding.message.endswith("[0:128000, 63936:64000]")
