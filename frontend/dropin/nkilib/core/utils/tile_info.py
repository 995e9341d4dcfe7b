"""The vendor's name for `nki_frontend.nkilib.tile_info`."""

import sys

from nki_frontend.nkilib import tile_info

sys.modules[__name__] = tile_info
