"""Inputs and references for the SDK's examples, most of whose own drivers need a device.

`layout-loop.py` and `layout-dynamic-loop.py` are fragments that no compiler could run.
"""

import os
import runpy
from pathlib import Path

import nki
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal


def example(file, name):
    return runpy.run_path(str(Path(os.environ["NKI_EXAMPLES"], file)))[name]


def drawn(*shapes):
    generator = np.random.default_rng(0)
    return [generator.random(shape, np.float32) for shape in shapes]


@pytest.mark.parametrize(
    "name", ["basic", "tiled", "hoist_load", "block_free_dimension", "fully_optimized"]
)
def test_matmul(name):
    file = "matrix_multiplication/matrix_multiplication_nki_kernels.py"
    depth, rows, columns = (128, 64, 512) if name == "basic" else (2048, 2048, 1024)
    left, right = drawn((depth, rows), (depth, columns))
    assert_allclose(example(file, f"nki_matmul_{name}_")(left, right), left.T @ right, rtol=1e-5)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_mamba(version):
    delta, u, a, b, c = drawn((1, 256, 1024), (1, 256, 1024), (256, 4), (1, 4, 1024), (1, 4, 1024))
    state, want = np.zeros((256, 4)), np.empty(u.shape)
    for time in range(u.shape[-1]):
        step = delta[0, :, time, None]
        state = np.exp(-a * step) * state + step * u[0, :, time, None] * b[0, :, time]
        want[0, :, time] = state @ c[0, :, time]
    kernel = example("fused_mamba/mamba_nki_kernels.py", f"mamba_v{version}")
    assert_allclose(kernel(delta, u, -a, b, c), want, rtol=1e-4)


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("getting_started_baremetal.py", "nki_tensor_add_kernel"),
        ("getting_started_jax.py", "nki_tensor_add_kernel"),
        ("getting_started_torch.py", "nki_tensor_add_kernel"),
        ("simulate/nki_simulate_example.py", "add_kernel"),
        ("tensor_addition/tensor_addition_nki_kernels.py", "nki_tensor_add"),
    ],
)
def test_addition(file, name):
    a, b = drawn((128, 512), (128, 512))
    assert_array_equal(example(file, name)(a, b), a + b)


@pytest.mark.parametrize(
    ("file", "name", "reduce"),
    [
        ("average_pool2d/average_pool2d_nki_kernels.py", "tensor_avgpool_kernel", np.mean),
        ("index-case-3.py", "tensor_maxpool_kernel_", np.max),
    ],
)
def test_pooling(file, name, reduce):
    (x,) = drawn((5, 6, 8))
    assert_allclose(example(file, name)(x, 2), reduce(x.reshape(5, 3, 2, 4, 2), (2, 4)), rtol=1e-6)


def test_transpose():
    (x,) = drawn((5, 12))
    kernel = example("transpose2d/transpose2d_nki_kernels.py", "tensor_transpose2D_kernel_")
    assert_array_equal(kernel(x, (3, 4)), x.reshape(5, 3, 4).transpose(0, 2, 1).reshape(5, 12))


def test_split():
    (x,) = drawn((4, 5))
    even, odd = example("index-case-1.py", "tensor_split_kernel_")(x)
    assert_array_equal(even, x[:, ::2])
    assert_array_equal(odd, x[:, 1::2])


def test_layout():
    x, tall = drawn((128, 512), (256, 512))
    assert_allclose(example("layout-pass.py", "tensor_exp_kernel_")(x), np.exp(x), rtol=1e-6)
    with pytest.raises(nki.KernelError, match="128"):
        example("layout-violation.py", "tensor_exp_kernel_")(tall)
