"""Handing freed memory back to the system."""

import ctypes
import sys

_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


def return_free_memory() -> None:
    """glibc keeps the holes between lasting tensors, which can be as large as those together."""
    if _trim is not None:
        _trim(0)
