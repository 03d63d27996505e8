"""Radamsa, on the messages that are known to reach something."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from random import Random

from fuzzproto.extend.campaign import Engine


class Radamsa(Engine):
    def __init__(self, settings: Mapping[str, str], folder: Path, seed: int) -> None:
        import pyradamsa

        self._radamsa, self._random = pyradamsa.Radamsa(), Random(seed)
        self._messages: list[bytes] = []

    def take(self, message: bytes) -> None:
        self._messages.append(message)

    def give(self, most: int) -> Iterator[tuple[bytes, bytes]]:
        for parent in self._random.choices(self._messages, k=most) if self._messages else ():
            yield self._radamsa.fuzz(parent, seed=self._random.getrandbits(32)), parent
