"""What glibc does with the memory of freed tensors. Elsewhere these do nothing."""

import ctypes
import platform

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def keep_free_memory() -> None:
    """Left alone, glibc returns a step's memory, and the next step pays to fault it in again."""
    if _GLIBC is not None:
        # The most that glibc takes for each.
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, 2**25)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def return_free_memory() -> None:
    """glibc keeps the holes between lasting tensors, which can be as large as those together."""
    if _GLIBC is not None:
        _GLIBC.malloc_trim(0)
