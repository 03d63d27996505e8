"""Decrypts DTLS in the datagrams of a UDP flow."""

import struct
from collections.abc import Iterator, Sequence

from fuzzproto.capture.flow import Turn
from fuzzproto.capture.fragments import Fragments
from fuzzproto.capture.tls import handshake as tls
from fuzzproto.capture.tls.ciphers import RecordCipher, TlsRecord
from fuzzproto.capture.tls.keys import KeySchedule
from fuzzproto.capture.tls.problems import no_handshake, wrong_secret
from fuzzproto.session.model import Side

_RECORD_HEADER = struct.Struct("!B2sQH")  # the epoch and the sequence number are read as one
_FRAGMENT_HEADER = struct.Struct("!B3sH3s3s")


def decrypt_datagrams(turns: Sequence[Turn], keys: KeySchedule) -> tuple[list[Turn], tls.Handshake]:
    """The first turn starts with the ClientHello. Each record of data is one message to its receiver, so one turn."""
    reader, plain = _DatagramReader(turns[0].sender, keys), []
    for turn in turns:
        for record, sequence, cut in _records(turn.data):
            opened = None if cut else reader.read(turn.sender, record, sequence)
            if record.kind != tls.APPLICATION_DATA or opened == b"":
                continue
            plain.append(turn._replace(data=opened or b"", missing=0 if opened else len(record.body) + cut))
    reader.finish()
    return plain, reader.handshake


class _DatagramReader:
    def __init__(self, client: Side, keys: KeySchedule) -> None:
        self.handshake = tls.Handshake(is_dtls=True)
        self._client, self._keys, self._fragments = client, keys, Fragments()
        self._messages: set[tuple[int, bytes]] = set()
        # A client may connect again from the same port, so the client's random number is part of these keys.
        self._association = b""
        self._ciphers: dict[tuple[bytes, Side, int], RecordCipher] = {}
        self._seen: set[tuple[bytes, Side, int]] = set()
        self._has_failed = False

    def read(self, sender: Side, record: TlsRecord, sequence: int) -> bytes | None:
        """Returns the record's content, which is empty for a duplicate, or None if it does not decrypt."""
        if epoch := sequence >> 48:
            if (self._association, sender, sequence) in self._seen:
                return b""
            opened = self._cipher(sender, epoch).decrypt(record, sequence) if self.handshake.version else None
            if opened is None:
                self._has_failed = True
                return None
            self._seen.add((self._association, sender, sequence))
            record = opened
        if record.kind == tls.HANDSHAKE:
            self._read_handshake(sender, record.body)
            if not epoch:
                self._association = self.handshake.client_random
        return record.body

    def finish(self) -> None:
        if not self.handshake.version:
            raise no_handshake()
        if self._has_failed and not self._seen:
            raise wrong_secret()

    def _cipher(self, sender: Side, epoch: int) -> RecordCipher:
        key = self._association, sender, epoch
        if key not in self._ciphers:
            role = Side.CLIENT if sender is self._client else Side.SERVER
            self._ciphers[key] = self._keys.cipher(self.handshake, role)
        return self._ciphers[key]

    def _read_handshake(self, sender: Side, data: bytes) -> None:
        at = 0
        while at + _FRAGMENT_HEADER.size <= len(data):
            kind, total, number, offset, size = _FRAGMENT_HEADER.unpack_from(data, at)
            total, offset, size = map(int.from_bytes, (total, offset, size))
            start = at + _FRAGMENT_HEADER.size
            at = start + size
            message = self._fragments.add((sender, kind, number), offset, data[start:at], offset + size < total)
            if message is not None and (kind, message) not in self._messages:  # a late copy must not undo what followed
                self._messages.add((kind, message))
                self.handshake.read(kind, message)


def _records(datagram: bytes) -> Iterator[tuple[TlsRecord, int, int]]:
    """Each record, its sequence number, and how many of its bytes the capture lacks."""
    at = 0
    while at + _RECORD_HEADER.size <= len(datagram) and datagram[at + 1] == 0xFE:
        kind, version, sequence, size = _RECORD_HEADER.unpack_from(datagram, at)
        start = at + _RECORD_HEADER.size
        at = start + size
        yield TlsRecord(kind, version, datagram[start:at]), sequence, max(0, at - len(datagram))
