"""Undoes the compression of a file or a pipe, as a stream."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable, Iterator
from io import BufferedIOBase, BufferedReader, RawIOBase
from itertools import chain
from typing import Any, BinaryIO

from fuzzproto.errors import JobError

_HEAD_SIZE = 32
_CHUNK = 1 << 16
_ZSTD_CHUNK = 512  # zstandard has no limit on its output, and this much input gives at most 16 MiB
# More than gzip can reach, and far more than any real capture does.
_MOST_EXPANSION, _FREE_EXPANSION = 2000, 256 << 20

_Decompress = Callable[[BinaryIO], Iterator[bytes]]


class DamagedStream(Exception):
    """Compressed data that is invalid. Data that only stops short raises EOFError."""


class _ChunkReader(RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest = chunks, memoryview(b"")
        self.position = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        self.position += size
        return size


def decompressed(stream: BufferedIOBase, name: str) -> tuple[bytes, BufferedIOBase]:
    """Returns the first bytes of the content, and a stream of all of it. A pipe cannot seek, nor be peeked at."""
    head, source = _with_head(stream)
    for magic, decompress in _FORMATS.items():
        if head.startswith(magic):
            head, source = _with_head(BufferedReader(_ChunkReader(_checked(decompress, source, name))))
            break
    return head, BufferedReader(source, _CHUNK)


def _with_head(stream: BufferedIOBase) -> tuple[bytes, _ChunkReader]:
    head = stream.read(_HEAD_SIZE)
    return head, _ChunkReader(chain([head], _chunks(stream)))


def _chunks(stream: Any) -> Iterator[bytes]:
    """`read1` gives all that is whole before it reports that the rest is cut off."""
    return iter(lambda: stream.read1(_CHUNK), b"")


def _checked(decompress: _Decompress, source: _ChunkReader, name: str) -> Iterator[bytes]:
    size = 0
    try:
        for chunk in decompress(BufferedReader(source)):
            size += len(chunk)
            if size > _FREE_EXPANSION + _MOST_EXPANSION * source.position:
                raise JobError(
                    f"{name} expands to more than {_MOST_EXPANSION:,} times its size; "
                    "if that is right, decompress it first"
                )
            yield chunk
    except (OSError, RuntimeError, zlib.error, lzma.LZMAError):  # lz4 raises RuntimeError
        raise DamagedStream from None


def _zstd(stream: BinaryIO) -> Iterator[bytes]:
    """The library's own stream reader takes a cut-off frame for the end of the file."""
    import zstandard

    decompressor, frame, data = zstandard.ZstdDecompressor(max_window_size=1 << 31), None, b""
    while data := data or stream.read(_ZSTD_CHUNK):
        frame = frame or decompressor.decompressobj()
        try:
            chunk, data = frame.decompress(data), frame.unused_data
        except zstandard.ZstdError:
            raise DamagedStream from None
        if chunk:
            yield chunk
        if frame.eof:
            frame = None
    if frame:
        raise EOFError


def _lz4(stream: BinaryIO) -> Iterator[bytes]:
    import lz4.frame  # type: ignore[import-untyped]

    return _chunks(lz4.frame.open(stream))


_FORMATS: dict[bytes, _Decompress] = {
    b"\x1f\x8b": lambda stream: _chunks(gzip.open(stream)),  # noqa: SIM115
    b"BZh": lambda stream: _chunks(bz2.open(stream)),  # noqa: SIM115
    b"\xfd7zXZ\0": lambda stream: _chunks(lzma.open(stream)),  # noqa: SIM115
    b"\x28\xb5\x2f\xfd": _zstd,
    b"\x50\x2a\x4d\x18": _zstd,  # pzstd starts with a frame that is to be skipped
    b"\x04\x22\x4d\x18": _lz4,
}
