"""The vendor's name for `nki_frontend.nkilib.modular_allocator`."""

import sys

from nki_frontend.nkilib import modular_allocator

sys.modules[__name__] = modular_allocator
