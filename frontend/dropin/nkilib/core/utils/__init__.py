"""The vendor's name for `nki_frontend.nkilib`."""
