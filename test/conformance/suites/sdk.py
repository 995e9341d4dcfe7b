"""The tests of the classic API in the vendor's SDK."""

from foreign_pytest import run_pytest

SOURCE = "aws-neuron/aws-neuron-sdk at tag v2.32.0"
LANDMARK = "nki/test"
_UNROUNDED = "test_nki_isa_activation.py"
"""It asks for a bfloat16 result, and expects it to have the precision of float32."""


def kernels(checkout):
    paths = sorted((checkout / LANDMARK).glob("test_*.py"))
    return {path.stem.removeprefix("test_").removeprefix("nki_"): path for path in paths}


def run(checkout, path, options):
    # The cases are methods. Functions named `test_*` are kernels.
    arguments = ["-p", "suites.seeding", "-o", "python_functions=", *options]
    environment = {"NKI_PRECISE_FP": "0"} if path.name == _UNROUNDED else {}
    return list(run_pytest(path, arguments, environment=environment).values())
