"""Runs another project's pytest suite without writing to its checkout.

The module is also the plugin that records the outcomes in that run.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path, PurePath

from outcomes import Outcome, Verdict

import nki_frontend


def run_pytest(arguments, *, paths=(), environment=None):
    """The outcomes, by case. `paths` go on the import path."""
    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch, "outcomes.jsonl")
        log.touch()
        variables = os.environ | (environment or {})
        variables["PYTHONPATH"] = os.pathsep.join(map(str, [Path(__file__).parent, *paths]))
        variables["PYTHONDONTWRITEBYTECODE"] = "1"
        command = [sys.executable, "-m", "pytest", "-q", "--tb=no", "-rN", "--disable-warnings"]
        command += ["-p", "no:cacheprovider", "-p", __name__, f"--outcomes={log}", *arguments]
        status = subprocess.run(command, cwd=scratch, env=variables).returncode
        outcomes = [Outcome(*json.loads(line)) for line in log.read_text().splitlines()]
    if status not in (0, 1, 5):  # all passed, some failed, none selected
        outcomes.append(Outcome("pytest", "pytest", Verdict.FAILED, f"exit status {status}"))
    return {outcome.case: outcome for outcome in outcomes}


def pytest_addoption(parser):
    nki_frontend.activate()
    parser.addoption("--outcomes", type=Path)


def pytest_configure(config):
    if not hasattr(config, "workerinput"):  # xdist's workers send their reports on
        config.pluginmanager.register(_Recorder(config.getoption("outcomes")))


class _Recorder:
    def __init__(self, log):
        self.log = log

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or not report.passed:
            self.record(report)

    def pytest_collectreport(self, report):
        if not report.passed:
            self.record(report)

    def record(self, report):
        kernel = PurePath(report.fspath).stem.removeprefix("test_")
        outcome = Outcome(kernel, report.nodeid, Verdict(report.outcome), _reason(report))
        with self.log.open("a") as log:
            print(json.dumps(outcome), file=log)


def _reason(report):
    if hasattr(report, "wasxfail"):
        return f"upstream expects a failure: {report.wasxfail}"
    if report.skipped:
        return report.longrepr[-1].removeprefix("Skipped: ")
    crash = getattr(report.longrepr, "reprcrash", None)
    lines = crash.message.splitlines()[:1] if crash else report.longreprtext.splitlines()[-1:]
    return "".join(lines)
