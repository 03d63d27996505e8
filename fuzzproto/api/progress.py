"""Whoever follows a run while it goes on: the terminal's display, or the log of a Python program."""

from typing import Protocol

from fuzzproto.engine.messages import Started
from fuzzproto.store.records import Run
from fuzzproto.triage.finding import FindingRecord, Merged


class Progress(Protocol):
    def note(self, text: str) -> None: ...

    def waiting(self) -> None:
        """Is called now and then until the run has started."""

    def started(self, run: Run, start: Started) -> None: ...

    def found(self, news: FindingRecord | Merged) -> None: ...

    def tick(self) -> None: ...
