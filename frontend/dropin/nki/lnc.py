"""The vendor's name for `nki_frontend.api.lnc`."""

import sys

from nki_frontend.api import lnc

sys.modules[__name__] = lnc
