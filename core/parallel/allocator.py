"""Settings of glibc's allocator, which otherwise retains the memory of freed arrays."""

import ctypes
import platform

M_ARENA_MAX = -8
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def use_single_arena() -> None:
    """Let threads reuse each other's freed memory. Call it before they start."""
    if _GLIBC:
        _GLIBC.mallopt(M_ARENA_MAX, 1)


def release_free_memory() -> None:
    """Return the heap's free pages to the operating system."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
