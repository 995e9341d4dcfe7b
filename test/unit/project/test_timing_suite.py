"""The timing suite finds its kernels in a folder of checkouts, and sums up as it says."""

import subprocess
import sys
from pathlib import Path

import pytest

RUNNER = Path(__file__).parents[2] / "conformance" / "run.py"
PATH = "nki/examples/layernorm/layernorm_nki_kernel.py"
COPIES = """
import neuronxcc.nki as nki
import neuronxcc.nki.language as nl
import not_installed

def copied(x, times):
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    for i in nl.affine_range(32 * times):
        rows = nl.ds(i % 32 * 128, 128)
        nl.store(out[rows, :], nl.load(x[rows, :]))
    return out

@nki.jit
def nki_layernorm_kernel_v1(x, epsilon, gamma, beta):
    return copied(x, 2)

if nki is not None:
    ONCE, TWICE = 1, 2

    @nki.jit
    def nki_layernorm_kernel_v2(x, epsilon, gamma, beta):
        return copied(x, ONCE)

def run(x: torch.Tensor):
    pass
"""
"""Stand-ins, which take 0.99 ms for each pass over 128 MiB in and out at 272 GB/s, and a launch."""


def git(clone, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    subprocess.run(["git", "-C", clone, *identity, *arguments], check=True, capture_output=True)


@pytest.fixture
def folder(tmp_path):
    """A clone that has the classic kernels only at their tag."""
    clone = tmp_path / "aws-neuron" / "aws-neuron-sdk"
    (clone / PATH).parent.mkdir(parents=True)
    (clone / PATH).write_text(COPIES)
    for arguments in (["init"], ["add", "."], ["commit", "-m", "old"], ["tag", "v2.26.1"]):
        git(clone, *arguments)
    (clone / PATH).write_text(COPIES.replace("neuronxcc.", ""))
    return tmp_path


def test_rows_pass_fail_and_are_skipped(folder):
    chosen = ["--kernel=layernorm*", "--kernel=nkibench_silu"]
    run = subprocess.run(
        [sys.executable, RUNNER, "timing", folder, *chosen],
        capture_output=True,
        text=True,
        check=False,
    )
    _, first, second, absent, *_, last = run.stdout.splitlines()
    assert first.split()[-2:] in (["-14%", "passed"], ["-13%", "passed"])
    assert second.split()[-2:] == ["-49%", "failed"]
    assert "no checkout of zhang677/AccelOpt" in absent
    assert (last, run.returncode) == ("1 passed, 1 failed, 1 skipped", 1)
