"""The vendor's name for `nki_frontend.classic.comparison`."""

from nki_frontend.classic.comparison import allclose

__all__ = ["allclose"]
