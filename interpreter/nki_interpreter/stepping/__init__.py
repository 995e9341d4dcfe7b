"""Runs a program op by op, with or without its data, for tools that watch each instruction."""

from nki_interpreter.stepping.launch import step_through
from nki_interpreter.stepping.stepper import Stepper
from nki_interpreter.stepping.tiles import Tile

__all__ = ["Stepper", "Tile", "step_through"]
