"""What the passes and the interpreter may conclude about a program."""
