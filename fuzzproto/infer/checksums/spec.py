"""Where a checksum stands in the messages of a service, and what it covers."""

from typing import NamedTuple

from fuzzproto.infer.token_tree import FieldRange
from fuzzproto.session.checksums import checksum_named
from fuzzproto.session.model import Checksum, Kind
from fuzzproto.session.numbers import Codec

SLACK = 2  # bytes by which the size of a length in a header may differ between messages
SLACK_BITS = 3  # of each message's evidence, which go on choosing among those sizes


def shifts(slack: int) -> list[int]:
    return sorted(range(-slack, slack + 1), key=abs)


class ChecksumSpec(NamedTuple):
    """A checksum at `offset`, which counts from the end if it is negative.

    It covers the bytes from `start` up to `end_gap` bytes before the end of the message. If it covers only a header,
    they go up to `header_end` instead. If the header has a length whose own size varies, its end may be off by up to
    `slack` bytes.
    """

    algorithm: str
    codec: Codec
    offset: int
    start: int
    end_gap: int = 0
    header_end: int = 0
    slack: int = 0

    def field(self, message: bytes) -> FieldRange | None:
        """The message's checksum field, or None if the checksum does not match."""
        if self.slack:
            exact = self.exact(message)
            return exact and exact.field(message)
        at, covered = self._at(message), self.covered(message)
        after = at + self.codec.width
        if covered is None or self.codec.encode(checksum_named(self.algorithm).compute(covered)) != message[at:after]:
            return None
        rule = Checksum(self.start, self.start + len(covered), self.algorithm)
        return FieldRange(at, after, Kind.CHECKSUM, self.codec, rule)

    def exact(self, message: bytes) -> "ChecksumSpec | None":
        """The nearest spec without slack that fits this message."""
        for shift in shifts(self.slack):
            if self.header_end:
                spec = self._replace(offset=self.offset + shift, header_end=self.header_end + shift, slack=0)
            else:
                spec = self._replace(start=self.start + shift, slack=0)
            if (spec.header_end > spec.start if self.header_end else spec.start >= 0) and spec.field(message):
                return spec
        return None

    def covered(self, message: bytes) -> bytes | None:
        """The bytes that the checksum is computed from, or None if the message is too short."""
        at, end = self._at(message), self.header_end or len(message) - self.end_gap
        after = at + self.codec.width
        if at < 0 or after > len(message) or not self.start <= end <= len(message):
            return None
        if self.start < after and at < end:
            message = message[:at] + self.codec.encode(0) + message[after:]
        return message[self.start : end]

    def written(self, message: bytes) -> bytes:
        """The bytes in the checksum's place."""
        at = ((self.slack and self.exact(message)) or self)._at(message)
        return message[at : at + self.codec.width] if at >= 0 else b""

    def _at(self, message: bytes) -> int:
        return self.offset + len(message) if self.offset < 0 else self.offset
