"""The frames of a pcap or pcapng file, read as a stream by scapy's raw readers."""

import logging
import struct
from collections.abc import Iterator
from io import BufferedIOBase
from typing import Any

from scapy.error import Scapy_Exception
from scapy.utils import RawPcapNgReader, RawPcapReader

from fuzzproto.capture.compression import DamagedStream
from fuzzproto.capture.formats import MODIFIED_PCAP_MAGICS, PCAPNG_MAGIC
from fuzzproto.errors import JobError

_LARGEST_RECORD = 1 << 27
_TLS_KEY_LOG = 0x544C534B


class _TrackedInput:
    """Wraps the file to tell a clean end from a cut or damaged one. Scapy's readers report all three as its end."""

    def __init__(self, stream: BufferedIOBase) -> None:
        self._stream = stream
        self.position = self.record_start = 0
        self.exhausted = self.cut = False

    def read(self, size: int) -> bytes:
        if size > _LARGEST_RECORD:
            raise EOFError
        try:
            data = self._stream.read(size)
        except EOFError:
            data, self.cut = b"", True  # a compressed stream that stops short
        except DamagedStream:
            raise EOFError from None
        self.position += len(data)
        if len(data) < size:
            self.exhausted = True
            self.cut = self.cut or self.position > self.record_start
        return data


class _ModifiedPcapReader(RawPcapReader):
    def _read_packet(self, size: int = 0) -> Any:
        header = self.f.read(24)  # eight bytes more than usual, about the interface
        if len(header) < 24:
            raise EOFError
        seconds, microseconds, captured, on_wire = struct.unpack_from(self.endian + "4I", header)
        return self.f.read(captured), self.PacketMetadata(seconds, microseconds, on_wire, captured)


class _PcapNgReader(RawPcapNgReader):
    f: Any
    keylogs: list[bytes]

    def _read_block(self, size: int = 0) -> Any:
        self.f.record_start = self.f.position
        return super()._read_block(size)

    def _read_block_shb(self) -> None:
        self.interfaces.clear()  # each section numbers its interfaces from zero
        super()._read_block_shb()

    def _read_block_idb(self, block: bytes, size: int) -> None:
        super()._read_block_idb(block, size)
        link_type, snapshot_length, options = self.interfaces[-1]
        self.interfaces[-1] = (link_type, snapshot_length or _LARGEST_RECORD, options)  # zero means no limit

    def _read_block_dsb(self, block: bytes, size: int) -> None:
        if len(block) >= 8:
            kind, length = struct.unpack_from(self.endian + "II", block)
            if kind == _TLS_KEY_LOG:
                self.keylogs.append(block[8 : 8 + length])


def read_frames(
    stream: BufferedIOBase, name: str, warnings: list[str], keylogs: list[bytes]
) -> Iterator[tuple[int, bytes, int]]:
    """Yields each frame's link type, its bytes, and how many more the snapshot length cut off.

    Appends to `warnings`, and to `keylogs` those that a pcapng holds.
    """
    logging.getLogger("scapy.runtime").setLevel(logging.CRITICAL)
    source = _TrackedInput(stream)
    reader = _open(source, name)
    reader.keylogs = keylogs
    # The high bits of a pcap's link type describe the frame check sequence.
    file_link_type = None if isinstance(reader, _PcapNgReader) else reader.linktype & 0xFFFF
    frames = 0
    while True:
        source.record_start = source.position
        try:
            data, details = reader._read_packet(_LARGEST_RECORD)  # iterating would cut offloaded frames at 64 KB
        except (EOFError, Scapy_Exception):
            break
        if source.cut:
            break
        frames += 1
        yield details.linktype if file_link_type is None else file_link_type, data, details.wirelen - len(data)
    if source.cut:
        warnings.append(f"the file is cut off in the middle of packet {frames + 1}; the packets before it are kept")
    elif not source.exhausted:
        warnings.append(f"the file is damaged after packet {frames}; the packets up to there are kept")


def _open(source: _TrackedInput, name: str) -> Any:
    try:
        magic = source.read(4)
        kind: Any = _PcapNgReader if magic == PCAPNG_MAGIC else RawPcapReader
        if magic in MODIFIED_PCAP_MAGICS:
            kind, magic = _ModifiedPcapReader, MODIFIED_PCAP_MAGICS[magic]
        reader = kind.__new__(kind)  # scapy's own constructor would seek, which a pipe cannot
        reader.__init__(name, source, magic)
    except (EOFError, Scapy_Exception):
        raise JobError(f"{name}: the capture's header is cut off or damaged; copy or record it again") from None
    return reader
