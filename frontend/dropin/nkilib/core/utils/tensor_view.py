"""The vendor's name for `nki_frontend.nkilib.tensor_view`."""

import sys

from nki_frontend.nkilib import tensor_view

sys.modules[__name__] = tensor_view
