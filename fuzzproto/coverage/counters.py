"""What the readers of counters have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from fuzzproto.coverage.records import FileCoverage


class CounterFiles(ABC):
    """The counters of one kind of build. The target writes them to a scratch folder, so earlier ones do not count."""

    method: ClassVar[str]

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @abstractmethod
    def variables(self, programs: Sequence[Path]) -> dict[str, str]:
        """For the target's environment. `programs` are the files that its command names."""

    @abstractmethod
    def read(self, programs: Sequence[Path]) -> list[FileCoverage]:
        """Empty if it has written none. `programs` are the files of code that it has run."""
