"""`nki.tensor`: data for `nl.shared_constant`. It is plain NumPy, which takes NKI's dtypes."""

from numpy import arange, full, identity, ones, zeros

__all__ = ["arange", "full", "identity", "ones", "zeros"]
