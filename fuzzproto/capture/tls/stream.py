"""Decrypts TLS in the turns of a TCP connection."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter, itemgetter

from fuzzproto.capture.flow import Turn
from fuzzproto.capture.tls import handshake as tls
from fuzzproto.capture.tls.ciphers import RecordCipher, TlsRecord
from fuzzproto.capture.tls.keys import KeySchedule, traffic_cipher, updated_secret
from fuzzproto.capture.tls.problems import no_handshake, wrong_secret
from fuzzproto.session.model import Side

_HEADER_SIZE = 5
_LAST_RECORD_TYPE = 24  # a heartbeat


@dataclass(slots=True)
class _Direction:
    role: Side
    unread: bytes = b""  # the start of a record that the next turn completes
    messages: bytearray = field(default_factory=bytearray)  # the same for a handshake message
    cipher: RecordCipher | None = None
    sequence: int = 0
    label: str = ""  # TLS 1.3: the key log's name for the current secret
    secret: bytes = b""
    is_established: bool = False  # its Finished message has been read
    is_lost: bool = False  # after a hole, the boundaries and numbers of the records are unknown

    def use(self, cipher: RecordCipher | None, label: str = "") -> None:
        self.cipher, self.label, self.sequence = cipher, label, 0


def decrypt_stream(turns: Sequence[Turn], keys: KeySchedule) -> tuple[list[Turn], tls.Handshake]:
    """The first turn starts with the ClientHello."""
    reader = _StreamReader(turns[0].sender, keys)
    for turn in turns:
        reader.read(turn)
    reader.finish(turns)
    return [_merged(list(group)) for _, group in groupby(reader.pieces, attrgetter("sender"))], reader.handshake


class _StreamReader:
    def __init__(self, client: Side, keys: KeySchedule) -> None:
        self.handshake = tls.Handshake()
        self.pieces: list[Turn] = []  # one for each record of application data, and each hole
        self._keys = keys
        self._directions = {client: _Direction(Side.CLIENT), client.other: _Direction(Side.SERVER)}
        self._client = self._directions[client]
        self._early: list[tuple[TlsRecord, Turn]] = []  # waits until the server has said whether it takes it

    def read(self, turn: Turn) -> None:
        direction = self._directions[turn.sender]
        if direction.is_lost:
            self._lose(direction, turn, len(turn.data) + turn.missing)
            return
        for record, frame in _records(direction, turn):
            self._take(direction, record, turn._replace(data=b"", frames=((0, frame),), missing=0))
        if turn.missing or not _may_start_record(direction.unread):
            self._lose(direction, turn._replace(frames=turn.frames[-1:]), len(direction.unread) + turn.missing)

    def finish(self, turns: Sequence[Turn]) -> None:
        if not self.handshake.server_random:
            raise no_handshake()
        for turn in {turn.sender: turn for turn in turns}.values():
            if (direction := self._directions[turn.sender]).unread:  # the capture ends within a record
                self._lose(direction, turn._replace(frames=turn.frames[-1:]), len(direction.unread))

    def _lose(self, direction: _Direction, turn: Turn, size: int) -> None:
        if not direction.is_established:
            raise no_handshake()
        direction.is_lost, direction.unread = True, b""
        self.pieces.append(turn._replace(data=b"", frames=turn.frames[:1], missing=size))

    def _take(self, direction: _Direction, record: TlsRecord, place: Turn) -> None:
        """`place` is an empty turn with the record's sender and frame."""
        handshake, size = self.handshake, len(record.body)
        may_be_early = direction is self._client and handshake.offers_early_data and not direction.is_established
        if may_be_early and record.kind == tls.APPLICATION_DATA and handshake.accepts_early_data is None:
            self._early.append((record, place))
            return
        if direction.is_lost:
            self._lose(direction, place, size)
        elif plain := self._decrypted(direction, record):
            self._take_plain(direction, plain, place)
        elif may_be_early and not handshake.accepts_early_data:
            pass  # the server skips early data that it has refused, and the client sends it again
        elif direction.is_established and (direction.sequence or not direction.label):
            self._lose(direction, place, size)  # the key has worked before, so the record is damaged
        else:
            raise wrong_secret()

    def _decrypted(self, direction: _Direction, record: TlsRecord) -> TlsRecord | None:
        if self.handshake.version == tls.TLS_1_3:
            if record.kind != tls.APPLICATION_DATA:
                return record
            if direction.cipher is None:  # a secret is looked up only once it is needed, as a handshake may fail
                direction.label = direction.label or f"{direction.role.upper()}_HANDSHAKE_TRAFFIC_SECRET"
                direction.secret = self._keys.traffic_secret(self.handshake, direction.label)
                direction.cipher = traffic_cipher(self.handshake, direction.secret)
        if direction.cipher is None:
            if record.kind == tls.APPLICATION_DATA:
                raise no_handshake()
            return record
        plain = direction.cipher.decrypt(record, direction.sequence)
        if plain:
            direction.sequence += 1
        return plain

    def _take_plain(self, direction: _Direction, record: TlsRecord, place: Turn) -> None:
        if record.kind == tls.APPLICATION_DATA and record.body:
            self.pieces.append(place._replace(data=record.body))
        elif record.kind == tls.CHANGE_CIPHER_SPEC and 0 < self.handshake.version < tls.TLS_1_3:
            direction.use(self._keys.cipher(self.handshake, direction.role))
        elif record.kind == tls.HANDSHAKE:
            messages = direction.messages
            messages += record.body
            while len(messages) >= (end := 4 + int.from_bytes(messages[1:4])):
                kind, body = messages[0], bytes(messages[4:end])
                del messages[:end]
                self.handshake.read(kind, body)
                direction.is_established |= kind == tls.FINISHED
                if self.handshake.version == tls.TLS_1_3:
                    self._change_keys(direction, kind)

    def _change_keys(self, direction: _Direction, message: int) -> None:
        """In TLS 1.3, handshake messages take the place of ChangeCipherSpec."""
        traffic_label = f"{direction.role.upper()}_TRAFFIC_SECRET_0"
        if message == tls.FINISHED and direction.label != traffic_label:
            direction.use(None, traffic_label)
        elif message == tls.END_OF_EARLY_DATA:
            direction.use(None)
        elif message == tls.KEY_UPDATE:
            direction.secret = updated_secret(self.handshake, direction.secret)
            direction.use(traffic_cipher(self.handshake, direction.secret), traffic_label)
        elif message == tls.ENCRYPTED_EXTENSIONS:
            if self.handshake.accepts_early_data:
                self._client.use(None, "CLIENT_EARLY_TRAFFIC_SECRET")
            early, self._early = self._early, []
            for record, place in early:
                self._take(self._client, record, place)


def _records(direction: _Direction, turn: Turn) -> Iterator[tuple[TlsRecord, int]]:
    """The records that the turn completes, each with the frame in which it starts. The rest is left in `unread`."""
    data, carried, at = direction.unread + turn.data, len(direction.unread), 0
    while _may_start_record(header := data[at : at + _HEADER_SIZE]):
        end = at + _HEADER_SIZE + int.from_bytes(header[3:])
        if end > len(data):
            break
        _, frame = turn.frames[bisect_right(turn.frames, max(0, at - carried), key=itemgetter(0)) - 1]
        yield TlsRecord(header[0], header[1:3], data[at + _HEADER_SIZE : end]), frame
        at = end
    direction.unread = data[at:]


def _may_start_record(data: bytes) -> bool:
    return len(data) < 2 or (tls.CHANGE_CIPHER_SPEC <= data[0] <= _LAST_RECORD_TYPE and data[1] == 3)


def _merged(pieces: Sequence[Turn]) -> Turn:
    frames: list[tuple[int, int]] = []
    size = 0
    for piece in pieces:
        ((_, frame),) = piece.frames
        if not frames or (piece.data and frame != frames[-1][1]):
            frames.append((size, frame))
        size += len(piece.data)
    data, missing = b"".join(piece.data for piece in pieces), sum(piece.missing for piece in pieces)
    return pieces[0]._replace(data=data, frames=tuple(frames), missing=missing)
