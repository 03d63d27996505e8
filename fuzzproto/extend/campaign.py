"""What users can add to a campaign: engines, sharing policies and analysis passes."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar


class Engine:
    """Makes cases on a worker. fuzzproto plays them against that worker's target, and keeps those that are new."""

    strategies: ClassVar[tuple[str, ...]] = ()  # built-in strategies; engines that name one share its cases
    breeds: ClassVar[bool] = False  # whether fuzzproto's coverage-guided mutation works on its corpus
    solves: ClassVar[bool] = False  # whether fuzzproto's solver does
    options: ClassVar[tuple[str, ...]] = ()  # the keys that the campaign file may give it

    def __init__(self, settings: Mapping[str, str], folder: Path, seed: int) -> None:
        """`folder` is an empty directory for this engine alone."""
        self.settings, self.folder, self.seed = settings, folder, seed

    def take(self, message: bytes) -> None:
        """Receives a seed: a recorded message, or one that has reached new coverage in this or another engine."""

    def give(self, most: int) -> Iterable[tuple[bytes, bytes | None]]:
        """Returns up to `most` messages to play, each with its parent message if that is known. It must not block."""
        return ()

    def close(self) -> None:
        pass


@dataclass(frozen=True, kw_only=True, eq=False)
class KeptCase:
    """A case that was new to the engine that made it."""

    id: int
    engine: str
    parent: "KeptCase | None" = field(repr=False)
    message: bytes  # its last changed leg
    places: frozenset[int]  # the edges, blocks or states that its engine lacked
    new_places: frozenset[int]  # those that every engine lacked
    size: int  # in bytes
    seconds: float  # how long it takes to play


class Policy:
    """Decides which engines are sent a kept case, and when. It runs in the campaign's coordinator."""

    def wait(self, case: KeptCase, engine: str, covered: Set[int], waited: float) -> float | None:
        """Returns 0 to send the case to the engine now, None never to send it, or the seconds until it is asked again.

        `covered` is the engine's coverage so far.
        """
        raise NotImplementedError


class Pass:
    """Analyses each kept case. It runs in the campaign's coordinator."""

    def analyze(self, case: KeptCase) -> object:
        """The result is stored as JSON. One that is false or empty ends the chain of passes."""
        raise NotImplementedError
