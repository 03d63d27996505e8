"""The supervisor's end of AFL++'s fork server, which starts the target without loading it again.

It speaks both handshakes: that of AFL++ up to 4.10, and the later one.
"""

import os
import select
import signal
import sys
from contextlib import suppress

from fuzzproto.process.spawn import Starter

_CONTROL, _STATUS = 198, 199
_TIMEOUT = 10.0
_ALL_BITS = 0xFFFFFFFF
_OLD_OPTIONS, _OLD_SIZE, _OLD_DICTIONARY, _OLD_ERROR = 0x80000001, 0x40000000, 0x10000000, 0xF800008F
_NEW_HANDSHAKE, _NEW_SIZE, _NEW_DICTIONARY = 0x41464C00, 0x1, 0x800


class ForkServer:
    """Each method raises OSError if the fork server has died, or breaks the protocol."""

    def __init__(self, starter: Starter, command: list[str], variables: dict[str, str]) -> None:
        self.launch = command, variables
        (control, self._control), (self._status, status) = os.pipe(), os.pipe()
        try:
            self.process = starter.fork(command, variables, lambda _: None, ((control, _CONTROL), (status, _STATUS)))
        finally:
            os.close(control)
            os.close(status)

    def handshake(self) -> tuple[int, list[bytes]]:
        """Returns the map's size, or zero, and the auto-dictionary: the constants that the target compares with."""
        hello = self._read_number()
        if hello & ~0xFF == _NEW_HANDSHAKE:
            self._write_number(hello ^ _ALL_BITS)
            options = self._read_number()
            size = self._read_number() if options & _NEW_SIZE else 0
            words = self._read_dictionary() if options & _NEW_DICTIONARY else []
            if self._read_number() != hello:
                raise ConnectionError
            return size, words
        if hello & _OLD_ERROR == _OLD_ERROR or (hello and hello & _OLD_OPTIONS != _OLD_OPTIONS):
            raise ConnectionError
        size = ((hello & 0xFFFFFE) >> 1) + 1 if hello & _OLD_SIZE else 0
        if not hello & _OLD_DICTIONARY:
            return size, []
        self._write_number(_OLD_OPTIONS | _OLD_DICTIONARY)
        return size, self._read_dictionary()

    def fork(self) -> int:
        self._write_number(0)
        return self._read_number()

    def await_end(self) -> None:
        """Waits for the child to end. Its status is ignored here, since tracing it has shown that."""
        self._read_number()

    def end(self) -> None:
        with suppress(OSError):
            os.killpg(self.process, signal.SIGKILL)
            os.waitpid(self.process, 0)
        os.close(self._control)
        os.close(self._status)

    def _read_dictionary(self) -> list[bytes]:
        packed, words, at = self._read(self._read_number()), [], 0
        while at < len(packed):
            words.append(packed[at + 1 : (at := at + 1 + packed[at])])
        return words

    def _write_number(self, number: int) -> None:
        os.write(self._control, number.to_bytes(4, sys.byteorder))

    def _read_number(self) -> int:
        return int.from_bytes(self._read(4), sys.byteorder)

    def _read(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not select.select([self._status], [], [], _TIMEOUT)[0]:
                raise TimeoutError
            if not (more := os.read(self._status, size - len(data))):
                raise ConnectionError
            data += more
        return data
