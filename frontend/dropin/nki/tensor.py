"""The vendor's name for `nki_frontend.api.host_tensors`."""

import sys

from nki_frontend.api import host_tensors

sys.modules[__name__] = host_tensors
