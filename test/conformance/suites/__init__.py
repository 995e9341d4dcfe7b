"""Each suite has a `SOURCE`, a `LANDMARK` that its checkout must hold, and a `run` function."""

from suites import nki_library

SUITES = {"nki-library": nki_library}
