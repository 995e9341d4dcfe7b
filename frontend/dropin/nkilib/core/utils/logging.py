"""The vendor's name for `nki_frontend.nkilib.logging`."""

import sys

from nki_frontend.nkilib import logging

sys.modules[__name__] = logging
