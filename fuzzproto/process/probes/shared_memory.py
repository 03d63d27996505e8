"""System V shared memory, which is how AFL++'s runtime expects to get its map."""

import ctypes
import mmap
import os

from fuzzproto.errors import JobError

_CREATE_UNRESERVED, _REMOVE = 0o11600, 0


class SharedMemory:
    """A page costs nothing until it is touched. The segment is freed when its last process detaches."""

    def __init__(self, size: int) -> None:
        self._libc = libc = ctypes.CDLL(None, use_errno=True)
        libc.shmget.argtypes = (ctypes.c_int, ctypes.c_size_t, ctypes.c_int)
        libc.shmat.restype = ctypes.c_ssize_t
        self.id: int = libc.shmget(0, size, _CREATE_UNRESERVED)
        self._address: int = libc.shmat(self.id, None, 0) if self.id >= 0 else -1
        problem = os.strerror(ctypes.get_errno())
        libc.shmctl(self.id, _REMOVE, None)
        if self._address == -1:
            raise JobError(f"cannot share memory with the target here ({problem}); use --feedback replies")
        self.view = memoryview((ctypes.c_char * size).from_address(self._address)).cast("B")

    def clear(self, size: int) -> None:
        ctypes.memset(self._address, 0, size)

    def touched(self) -> int:
        """The end of the last page that anyone has used."""
        pages = ctypes.create_string_buffer(len(self.view) // mmap.PAGESIZE)
        self._libc.mincore(ctypes.c_void_p(self._address), ctypes.c_size_t(len(self.view)), pages)
        return len(pages.raw.rstrip(b"\0")) * mmap.PAGESIZE
