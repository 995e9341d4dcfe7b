"""The tests of the classic API in the vendor's SDK."""

from foreign_pytest import run_pytest

SOURCE = "aws-neuron/aws-neuron-sdk at tag v2.32.0"
LANDMARK = "nki/test"


def kernels(checkout):
    paths = sorted((checkout / LANDMARK).glob("test_*.py"))
    return {path.stem.removeprefix("test_").removeprefix("nki_"): path for path in paths}


def run(checkout, path, options):
    return list(run_pytest(path, ["-p", "suites.seeding", *options]).values())
