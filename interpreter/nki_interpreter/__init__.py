"""Runs NKI programs on a model of the chip's memories. Use it through `nki.Program`."""
