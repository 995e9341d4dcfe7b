"""The vendor's name for `nki_frontend.nkilib.kernel_helpers`."""

import sys

from nki_frontend.nkilib import kernel_helpers

sys.modules[__name__] = kernel_helpers
