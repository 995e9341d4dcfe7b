"""A pytest plugin that seeds NumPy for each case, since many draw their inputs without a seed."""

import zlib

import numpy as np
import pytest


@pytest.fixture(autouse=True)
def _seeded_numpy(request):
    np.random.seed(zlib.crc32(request.node.name.encode()))  # noqa: NPY002
