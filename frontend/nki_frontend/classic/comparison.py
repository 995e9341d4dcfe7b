"""How classic test suites compare a result with its reference."""

import numpy as np
from numpy.typing import ArrayLike


def allclose(
    a: ArrayLike,
    b: ArrayLike,
    rtol: float = 1e-5,
    atol: float = 1e-8,
    equal_nan: bool = False,
    verbose: int = 0,
) -> bool:
    """NumPy's test, for narrow floats too. With `verbose`, it prints the largest difference."""
    found, wanted = np.asarray(a, np.float64), np.asarray(b, np.float64)
    if verbose:
        print(f"the largest difference is {np.abs(found - wanted).max():g}")
    return bool(np.allclose(found, wanted, rtol, atol, equal_nan))
