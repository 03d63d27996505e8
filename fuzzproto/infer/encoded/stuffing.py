"""Finds the byte stuffing that frames a service's messages."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fuzzproto.infer.encoded.region import Region
from fuzzproto.infer.text_tokens import text_end
from fuzzproto.session.encodings import decoded, encoding_named, frame_content

# An encoding, what opens a frame, and what closes it. Of the variants of one, the first that fits is taken.
_KINDS = (
    *((name, b"\x7e", b"\x7e") for name in ("hdlc", "hdlc-xon", "hdlc-control")),
    ("slip", b"\xc0", b"\xc0"),
    ("dle", b"\x10\x02", b"\x10\x03"),
    ("dle", b"\x10\x01", b"\x10\x04"),
    ("dle", b"\x10", b"\x10\x03"),
    ("cobs", b"\0", b"\0"),
    *((name, b"", b"\x7e") for name in ("hdlc", "hdlc-control")),
    ("slip", b"", b"\xc0"),
    ("cobs", b"", b"\0"),
    ("hdlc-xon", b"\x7e", b""),
)
_LONGEST_HEADER = 8
_TRAILERS = (0, 1, 2, 4)
_LEAST_SHARE = 0.8
_LEAST_BITS = 20


class Stuffing(NamedTuple):
    """A frame is a header of a fixed size, `opener`, the stuffed bytes, `closer`, and a trailer of a fixed size."""

    encoding: str
    opener: bytes
    closer: bytes
    header: int = 0
    trailer: int = 0

    def region(self, data: bytes, at: int = 0) -> Region | None:
        """The stuffed bytes of the frame that begins here."""
        start = at + self.header + len(self.opener)
        content = re.compile(frame_content(self.encoding) or b"").match(data, start)
        if not content or not data.startswith(self.opener, at + self.header):
            return None
        if not data.startswith(self.closer, content.end()) or content.end() + self._tail > len(data):
            return None
        plain = decoded(self.encoding, content[0])
        is_exact = plain and encoding_named(self.encoding).encode(plain) == content[0]
        return Region(*content.span(), self.encoding, plain) if plain and is_exact else None

    def frames(self, data: bytes) -> Iterator[Region]:
        at = 0
        while at < len(data) and (region := self.region(data, at)):
            at = region.end + self._tail
            yield region

    def split(self, data: bytes) -> list[int]:
        """The end of each message in a turn."""
        return list(dict.fromkeys([*(region.end + self._tail for region in self.frames(data)), len(data)]))

    @property
    def _tail(self) -> int:
        return len(self.closer) + self.trailer


def find_stuffing(turns: Sequence[bytes]) -> Stuffing | None:
    """The stuffing that explains nearly all of these distinct turns best."""
    scored = [(_evidence(stuffing, turns), stuffing) for stuffing in _candidates(turns)]
    bits, best = max(scored, key=lambda each: each[0], default=(0, None))
    return best if bits >= _LEAST_BITS else None


def _candidates(turns: Sequence[bytes]) -> Iterator[Stuffing]:
    for encoding, opener, closer in _KINDS:
        is_marked_twice = opener and closer and encoding != "cobs"  # zeros are everywhere
        for header in range(_LONGEST_HEADER + 1 if is_marked_twice else 1):
            if sum(turn.startswith(opener, header) for turn in turns) >= _LEAST_SHARE * len(turns):
                yield from (
                    Stuffing(encoding, opener, closer, header, size)
                    for size in _TRAILERS[: 4 if is_marked_twice else 1]
                )


def _evidence(stuffing: Stuffing, turns: Sequence[bytes]) -> float:
    """A constant mark counts once, since any protocol may have one. Each escape and each further size counts more."""
    frames: list[Region] = []
    misfits = 0
    for turn in turns:
        own = list(stuffing.frames(turn))
        if own and stuffing.split(turn) == [region.end + len(stuffing.closer) + stuffing.trailer for region in own]:
            frames += own
        elif (misfits := misfits + 1) > (1 - _LEAST_SHARE) * len(turns):
            return 0
    sizes = len({len(region.plain) for region in frames})
    bits = 8 * len(stuffing.opener + stuffing.closer) + 2 * sizes - 8 * misfits - stuffing.header / 2 - stuffing.trailer
    if stuffing.encoding == "cobs":  # each frame's codes lead exactly to its end
        return bits - 8 * len(stuffing.opener + stuffing.closer) + 5 * sum(len(region.plain) > 2 for region in frames)
    escapes = sum(region.end - region.start - len(region.plain) for region in frames)
    is_text = all(text_end(region.plain, 0, len(region.plain)) == len(region.plain) for region in frames)
    is_doubtful = is_text or not stuffing.closer or stuffing.encoding in ("hdlc-xon", "hdlc-control")
    return bits + 8 * min(escapes, 4) if escapes or not is_doubtful else 0
