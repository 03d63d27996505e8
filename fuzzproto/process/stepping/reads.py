"""What a thread has just read from a socket, and where that lies."""

import socket
import stat
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from fuzzproto.process.stepping.thread import StoppedThread

_READ, _READV, _RECVFROM, _RECVMSG, _RECVMMSG = 0, 19, 45, 47, 299


class SocketRead(NamedTuple):
    descriptor: int
    buffers: list[range]  # of addresses, as far as they were filled
    data: bytes
    is_peek: bool


def finished_read(thread: StoppedThread) -> SocketRead | None:
    """The socket read that the thread is returning from, if any. Of several datagrams, only the first counts."""
    registers = thread.registers
    call, size, descriptor = registers.orig_rax, registers.rax, registers.rdi & 0xFFFFFFFF
    if call not in (_READ, _READV, _RECVFROM, _RECVMSG, _RECVMMSG) or not 0 < size < 1 << 31:
        return None
    if not _is_socket(thread.task, descriptor):
        return None
    if call in (_READ, _RECVFROM):
        vectors: tuple[int, ...] = (registers.rsi, registers.rdx)
    else:
        start, count = (registers.rsi, registers.rdx) if call == _READV else thread.words(registers.rsi + 16, 2)
        vectors = thread.words(start, 2 * count)
    if call == _RECVMMSG:
        size = thread.words(registers.rsi + 56, 1)[0] & 0xFFFFFFFF
    buffers = []
    for start, room in zip(vectors[::2], vectors[1::2], strict=True):
        buffers.append(range(start, start + min(room, size)))
        size -= len(buffers[-1])
    flags = {_RECVFROM: registers.r10, _RECVMSG: registers.rdx, _RECVMMSG: registers.r10}.get(call, 0)
    data = b"".join(thread.read(buffer.start, len(buffer)) for buffer in buffers)
    return SocketRead(descriptor, buffers, data, bool(flags & socket.MSG_PEEK))


def _is_socket(task: int, descriptor: int) -> bool:
    with suppress(OSError):
        return stat.S_ISSOCK(Path(f"/proc/{task}/fd/{descriptor}").stat().st_mode)
    return False
