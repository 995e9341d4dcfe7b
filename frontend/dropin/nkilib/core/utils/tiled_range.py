"""The vendor's name for `nki_frontend.nkilib.tiled_range`."""

import sys

from nki_frontend.nkilib import tiled_range

sys.modules[__name__] = tiled_range
