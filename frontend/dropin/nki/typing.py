"""The vendor's name for `nki_frontend.api.typing`."""

import sys

from nki_frontend.api import typing

sys.modules[__name__] = typing
