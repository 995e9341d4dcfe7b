"""The vendor's name for `nki_frontend.api.compiler`."""

import sys

from nki_frontend.api import compiler

sys.modules[__name__] = compiler
