"""The kernels of NKIBench at full size, against their NumPy references."""

import json
from pathlib import Path

from foreign_pytest import run_pytest

SOURCE = "zhang677/AccelOpt at 47e29a7"
LANDMARK = "NKIBench/summary.json"


def _implementations(checkout):
    root = (checkout / LANDMARK).parent
    for name, problem in json.loads((checkout / LANDMARK).read_text(encoding="utf-8")).items():
        for case in problem["cases"].values():
            for files in case["impls"]:
                yield name, root / files["kernel"], root / files["task"]


def kernels(checkout):
    return {name: kernel for name, kernel, _ in _implementations(checkout)}


def run(checkout, path, options):
    task = next(task for _, kernel, task in _implementations(checkout) if kernel == path)
    files = {"NKIBENCH_KERNEL": str(path), "NKIBENCH_TASK": str(task)}
    case = Path(__file__).with_name("nkibench_case.py")
    # Our own settings would make errors of the references' overflow warnings.
    arguments = ["-p", "suites.seeding", "-o", "filterwarnings=", *options]
    outcomes = run_pytest(case, arguments, environment=files)
    return [outcome._replace(case=path.stem) for outcome in outcomes.values()]
