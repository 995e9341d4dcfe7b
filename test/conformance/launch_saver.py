"""A pytest plugin that keeps a suite's smaller launches, as lowered IR with its inputs.

With `-p launch_saver --save-launches=FOLDER`. `test/fuzz/mutation.py` reads the folder.
"""

import os
from contextlib import contextmanager, nullcontext
from pathlib import Path

from nki_dialect.support.files import replacing
from nki_frontend.kernel import WATCHERS, prepared
from nki_frontend.launch.tensors import as_array
from nki_frontend.tools.array_files import write_npz
from nki_interpreter.full_precision import PRECISION_VARIABLE

MOST_BYTES = 16 << 20
MOST_FOR_A_KERNEL = 2


def pytest_addoption(parser):
    parser.addoption("--save-launches", type=Path, required=True)


def pytest_sessionstart(session):
    folder = session.config.getoption("save_launches")
    folder.mkdir(parents=True, exist_ok=True)
    outer = WATCHERS[-1] if WATCHERS else lambda *_: nullcontext()

    @contextmanager
    def save(kernel, ranks):
        launch, *other_ranks = ranks()
        arrays = {str(n): as_array(n, tensor).copy() for n, tensor in enumerate(_small(launch))}
        with outer(kernel, ranks):
            yield
        saved = len(list(folder.glob(f"{kernel.__name__}.*.mlir")))
        is_lowered = os.environ.get(PRECISION_VARIABLE) != "0"
        if arrays and is_lowered and not other_ranks and saved < MOST_FOR_A_KERNEL:
            launch.passes = "nki-lower{middle_end=false}"  # with rings, for faults to shrink
            prepared(launch).save(folder / f"{kernel.__name__}.{saved}.mlir")
            with replacing(folder / f"{kernel.__name__}.{saved}.npz") as file:
                write_npz(file, arrays)

    WATCHERS.append(save)


def _small(launch):
    tensors = launch.tensors()
    return tensors if sum(tensor.nbytes for tensor in tensors) <= MOST_BYTES else []
