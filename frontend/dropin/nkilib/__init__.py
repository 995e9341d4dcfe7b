"""The vendor's library if it is installed, and otherwise its name for `nki_frontend.nkilib`."""

from nki_frontend.nkilib.forwarding import prefer_vendor_library

prefer_vendor_library()
