"""Datagrams by which a client says that a transaction has worked. Each starts with the transaction's id."""

import re
from typing import NamedTuple

_ID_SIZES = (1, 2, 4, 8, 16)
_WORD = re.compile(rb"\s*(?:0x)?([0-9a-f]{1,40})")


class TransactionId(NamedTuple):
    """A key from the messages, or else a number, such as the port of the client's connection."""

    key: bytes | None
    number: int = 0

    def __str__(self) -> str:
        return str(self.number) if self.key is None else self.key.hex()


class Beacons:
    """A key may come as its bytes, in hex or in decimal. A number comes in decimal."""

    def __init__(self) -> None:
        self._starts: dict[bytes, bytes] = {}
        self._words: dict[bytes, bytes] = {}

    def __len__(self) -> int:
        return len(self._starts)

    def add(self, beacon: bytes) -> None:
        self._starts |= {beacon[:size]: beacon for size in _ID_SIZES}
        if word := _WORD.match(beacon[:48].lower()):
            self._words[word[1].lstrip(b"0")] = beacon

    def of(self, transaction: TransactionId) -> bytes | None:
        key, number = transaction
        if key is None:
            return self._words.get(b"%d" % number)
        written = (form % int.from_bytes(key) for form in (b"%x", b"%d"))
        return self._starts.get(key) or next(filter(None, map(self._words.get, written)), None)
