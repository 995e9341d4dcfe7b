"""The vendor's name for `nki_frontend.classic.compiler`."""

import sys

from nki_frontend.classic import compiler

sys.modules[__name__] = compiler
