"""The vendor's name for `nki_frontend.nkilib.common_types`."""

import sys

from nki_frontend.nkilib import common_types

sys.modules[__name__] = common_types
