"""The vendor's name for `nki_frontend.nkilib.kernel_assert`."""

import sys

from nki_frontend.nkilib import kernel_assert

sys.modules[__name__] = kernel_assert
