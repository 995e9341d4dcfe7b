"""The vendor's name for `nki_frontend.nkilib.allocator`."""

import sys

from nki_frontend.nkilib import allocator

sys.modules[__name__] = allocator
