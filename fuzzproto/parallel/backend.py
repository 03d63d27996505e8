"""What the coordinator needs of the place where its workers run."""

from collections.abc import Collection
from typing import NamedTuple, Protocol

from fuzzproto.engine.worker import Job


class Placed(NamedTuple):
    """The job has been given to this machine of the cluster."""

    host: str


class Exited(NamedTuple):
    """A worker's last event."""

    problem: str = ""
    is_lost: bool = False  # its machine is gone, with whatever it had not handed over


class Backend(Protocol):
    @property
    def running(self) -> Collection[str]:
        """The names of the workers that have not exited."""

    def start(self, name: str, job: Job) -> None: ...

    def post(self, name: str, mail: object) -> None:
        """Mail for a worker that has exited is dropped."""

    def interrupt(self, name: str) -> None:
        """Asks it to wind down. The second time, it is killed."""

    def events(self) -> list[tuple[str, object]]:
        """Waits a moment, and returns what the workers have sent, each with its worker's name."""
