"""The three changes that can be made to a token. Every mutation is made of these."""

from dataclasses import dataclass
from typing import NamedTuple

from fuzzproto.session.numbers import Codec

WHOLE_LEG = -1  # the token id that means the whole leg


@dataclass(frozen=True, slots=True)
class Splice:
    """Replaces the bytes from `start` to `end` with `pattern`, repeated up to `size` bytes.

    The offsets work as in a slice, and None is the token's end.
    """

    pattern: bytes
    size: int
    start: int | None = 0
    end: int | None = None

    def apply(self, data: bytes, codec: Codec | None) -> bytes:
        new = self.pattern
        if len(new) != self.size:
            new = new * (self.size // len(new)) + new[: self.size % len(new)]
        return data[: self.start] + new + (b"" if self.end is None else data[self.end :])

    def growth(self, size: int) -> int:
        if self.start == 0 and self.end is None:
            return self.size - size
        return len(range(size)[: self.start]) + self.size - len(range(size)[: self.end])


@dataclass(frozen=True, slots=True)
class Repeat:
    """Sends the token this many times. Zero drops it."""

    times: int

    def apply(self, data: bytes, codec: Codec | None) -> bytes:
        return data * self.times

    def growth(self, size: int) -> int:
        return size * (self.times - 1)


@dataclass(frozen=True, slots=True)
class Shift:
    """Adds to a number. On a derived token it adds to the value that would have been right."""

    delta: int

    def apply(self, data: bytes, codec: Codec | None) -> bytes:
        return codec.shifted(data, self.delta) if codec else data

    def growth(self, size: int) -> int:
        return 1  # a carry can add a digit


Change = Splice | Repeat | Shift


class Edit(NamedTuple):
    token: int
    change: Change


def replace(value: bytes) -> Splice:
    return Splice(value, len(value))


def insert(value: bytes, at: int | None) -> Splice:
    return Splice(value, len(value), at, at)


def append(value: bytes) -> Splice:
    return insert(value, None)


def overwrite(value: bytes, at: int) -> Splice:
    return Splice(value, len(value), at, at + len(value))


def truncate(keep: int) -> Splice:
    return Splice(b"", 0, keep)
