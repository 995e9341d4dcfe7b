"""The vendor's name for `nki_frontend.api.collectives`."""

import sys

from nki_frontend.api import collectives

sys.modules[__name__] = collectives
