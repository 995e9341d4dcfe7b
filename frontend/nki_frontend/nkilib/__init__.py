"""The kernel utilities: allocators, tiling and views. `nkilib.core.utils` has the same modules."""
