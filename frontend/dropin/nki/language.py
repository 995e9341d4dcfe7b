"""The vendor's name for `nki_frontend.api.language`."""

import sys

from nki_frontend.api import language

sys.modules[__name__] = language
