"""The tests of the classic API in the vendor's SDK."""

import numpy as np
import pytest

from foreign_pytest import run_pytest

SOURCE = "aws-neuron/aws-neuron-sdk at tag v2.32.0"
LANDMARK = "nki/test"
_UNROUNDED = "test_nki_isa_activation.py"
"""It asks for a bfloat16 result, and expects it to have the precision of float32."""


def kernels(checkout):
    paths = sorted((checkout / LANDMARK).glob("test_*.py"))
    return {path.stem.removeprefix("test_").removeprefix("nki_"): path for path in paths}


def run(checkout, path, options):
    arguments = ["-p", "suites.seeding", "-p", __name__, *options]
    environment = {"NKI_PRECISE_FP": "0"} if path.name == _UNROUNDED else {}
    return list(run_pytest(path, arguments, environment=environment).values())


@pytest.fixture
def in_tensor():
    """One kernel is named like a test, so pytest runs it as a case and wants its argument."""
    return np.ones((1, 64), np.float32)
