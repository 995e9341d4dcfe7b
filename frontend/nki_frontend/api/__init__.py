"""What a kernel calls. Each module is also importable as `nki.<name>`."""
