"""The simulation cases of the vendor's classic sample kernels."""

import pytest

from foreign_pytest import run_pytest

SOURCE = "aws-neuron/nki-samples at 7af4e4d"
LANDMARK = "src/nki_samples/reference"


def kernels(checkout):
    paths = sorted((checkout / "test" / "unit").glob("test_*.py"))
    return {
        path.stem.removeprefix("test_"): path
        for path in paths
        if "mark.simulation" in path.read_text(encoding="utf-8")
    }


def run(checkout, path, options):
    arguments = ["-p", "suites.seeding", "-p", __name__, "--simulation-only", *options]
    return list(run_pytest(path, arguments, import_from=[checkout / "src"]).values())


@pytest.fixture(autouse=True)
def _on_trn2(request, monkeypatch):
    """Some cases ask the host what it is, and do nothing unless it is a trn2."""
    monkeypatch.setattr(request.module, "get_target_string", lambda: "trn2", raising=False)
