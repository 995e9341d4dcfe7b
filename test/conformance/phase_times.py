"""A pytest plugin that logs the CPU time of each launch, by phase. Run as a script, it sums logs.

With `-p phase_times --phase-times=FILE`. A suite's own inputs and references are not counted.
To time an earlier commit, copy this file beside its `run.py`, and run that in its environment.
"""

import argparse
import inspect
import json
import os
import time
import zlib
from collections import Counter, defaultdict
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from nki_frontend.kernel import WATCHERS
from nki_frontend.program import begin_phase

PHASES = {
    "": "launch",
    "tracing": "trace",
    "lowering": "lower",
    "planning": "plan",
    "following undefined data": "follow",
    "running": "run",
}


class Stopwatch:
    """A meter of progress that notes when each phase begins."""

    def __init__(self):
        self.seconds, self._phase, self._since = Counter(), "", time.process_time()

    def begin(self, phase):
        now = time.process_time()
        self.seconds[PHASES[self._phase]] += now - self._since
        self._phase, self._since = phase, now

    phase = property(lambda self: self._phase, begin)


@contextmanager
def timed():
    """The seconds of the block, by phase."""
    progress = inspect.getmodule(begin_phase)
    with mock.patch.object(progress, "Meter", Stopwatch), progress.watching() as stopwatch:
        yield stopwatch.seconds
        stopwatch.begin("")


def pytest_addoption(parser):
    parser.addoption("--phase-times", type=Path, required=True)
    parser.addoption("--one-in", type=int, default=1, help="of the cases, by a hash of the name")


def pytest_collection_modifyitems(config, items):
    one_in = config.getoption("one_in")
    items[:] = [item for item in items if zlib.crc32(item.name.encode()) % one_in == 0]


def pytest_sessionstart(session):
    @contextmanager
    def log(kernel, ranks):
        with timed() as seconds:
            yield
        record = {"case": os.environ["PYTEST_CURRENT_TEST"], "seconds": seconds}
        with session.config.getoption("phase_times").open("a") as file:
            print(json.dumps(record | {"source": inspect.getfile(begin_phase)}), file=file)

    WATCHERS.append(log)


def read_log(path):
    by_case = defaultdict(Counter)
    for record in map(json.loads, path.read_text().splitlines()):
        by_case[record["case"]].update(record["seconds"])
    return by_case


def table(by_case):
    by_file = defaultdict(Counter)
    for case, seconds in by_case.items():
        by_file[Path(case.partition("::")[0]).stem].update(seconds)
    by_file[f"{len(by_case)} cases"] = sum(by_file.values(), Counter())
    lines = [" " * 40 + "".join(f"{phase:>8}" for phase in (*PHASES.values(), "all"))]
    for name, seconds in sorted(by_file.items(), key=lambda item: item[1].total()):
        cells = [*(seconds[phase] for phase in PHASES.values()), seconds.total()]
        lines.append(f"{name:40}" + "".join(f"{cell:8.2f}" for cell in cells))
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", type=Path, nargs="+", help="only the cases in all of them count")
    logs = {path: read_log(path) for path in parser.parse_args().logs}
    common = set.intersection(*map(set, logs.values()))
    for path, by_case in logs.items():
        print(path, table({case: by_case[case] for case in common}), sep="\n")


if __name__ == "__main__":
    main()
