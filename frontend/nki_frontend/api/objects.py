"""The base class of a kernel's own objects."""


class NKIObject:
    """Marks a class whose instances kernels use. Tracing runs any Python, so it adds nothing."""
