"""Sets the worker's garbage collector and allocator up for the loop."""

import ctypes
import gc
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_KEPT_FREE, _LARGEST_ON_HEAP = 64 << 20, 16 << 20  # bytes


def tune_memory() -> None:
    gc.freeze()  # the plan is large and lives to the end, so collections need not walk it
    gc.set_threshold(50_000, 50)
    library, _ = platform.libc_ver()
    if library == "glibc":  # it would return each long message's pages, and the next would have to fault them in again
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, _LARGEST_ON_HEAP)
        mallopt(_M_TRIM_THRESHOLD, _KEPT_FREE)
