"""What users can add to a campaign: engines, sharing policies and analysis passes."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar


class Engine:
    """Makes cases, on a worker. fuzzproto plays them against that worker's own target, and keeps what is new."""

    strategies: ClassVar[tuple[str, ...]] = ()  # fuzzproto's own, whose cases are divided among all that name them
    breeds: ClassVar[bool] = False  # whether fuzzproto's evolution works on its corpus
    solves: ClassVar[bool] = False  # and its solver
    options: ClassVar[tuple[str, ...]] = ()  # the keys that the campaign file may give it

    def __init__(self, settings: Mapping[str, str], folder: Path, seed: int) -> None:
        """`folder` is empty, and its own."""
        self.settings, self.folder, self.seed = settings, folder, seed

    def take(self, message: bytes) -> None:
        """A recorded message, or one that has reached something new here or elsewhere."""

    def give(self, most: int) -> Iterable[tuple[bytes, bytes | None]]:
        """Messages to play, each with the one that it was made from, if that is known. It must not wait for any."""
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
    seconds: float  # that it takes to play


class Policy:
    """Decides who gets a case, and when. It runs in the manager."""

    def wait(self, case: KeptCase, engine: str, covered: Set[int], waited: float) -> float | None:
        """0 sends the case to the engine, which has `covered` so much; None never does. Seconds mean: ask me again."""
        raise NotImplementedError


class Pass:
    """Looks at each kept case. It runs in the manager."""

    def analyze(self, case: KeptCase) -> object:
        """The result is stored as JSON. One that is false or empty ends the chain of passes."""
        raise NotImplementedError
