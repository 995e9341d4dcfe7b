"""Long columns of integers, packed for `assets/data.js`."""

from __future__ import annotations

import base64
import zlib

import numpy as np

from nki_frontend.tools.report.tracks import Integers


def pack(values: Integers) -> dict[str, str]:
    """Loops make the differences between neighbours repeat, so those are what is compressed."""
    steps = np.diff(values, prepend=0)
    largest = np.abs(steps).max(initial=0)
    kind = next((kind for kind in ("i1", "i2", "i4") if largest <= np.iinfo(kind).max), "f8")
    data = zlib.compress(steps.astype(f"<{kind}").tobytes(), level=3)
    return {"type": kind, "data": base64.b64encode(data).decode()}
