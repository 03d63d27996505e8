"""A recording and the program under test: what playing against a server and against a client have in common."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from fuzzproto.errors import JobError
from fuzzproto.execute.instruments import Instruments
from fuzzproto.execute.journal import Journal
from fuzzproto.execute.settings import TargetSettings
from fuzzproto.extend.pipeline import PluginPipeline
from fuzzproto.infer.layouts.digests import plugins_of
from fuzzproto.process.commands import Finished, run_command
from fuzzproto.process.log import Log
from fuzzproto.process.server import last_words
from fuzzproto.process.target import Target
from fuzzproto.replay.endpoint import Endpoint
from fuzzproto.replay.player import Tap
from fuzzproto.replay.recording import Recording
from fuzzproto.replay.transcript import Transcript

LONGEST_OUTAGE = 300.0
_HEALTH_SECONDS = 30.0


class Rig(ABC):
    def __init__(
        self,
        recording: Recording,
        settings: TargetSettings,
        process: Target | None,
        instruments: Instruments,
        journal: Journal,
        note: Callable[[str], None],
    ) -> None:
        self.recording, self.settings, self.journal, self.note = recording, settings, journal, note
        self.process, self.instruments = process, instruments
        self.transcript: Transcript | None = None  # while set, it gets all that is played
        self._next_turn = 0.0
        self._plugins = plugins_of(settings.extensions, settings.model, recording.sessions)

    @property
    @abstractmethod
    def endpoint(self) -> Endpoint: ...

    @abstractmethod
    def launch(self, hold: bool | None = None, keep_output: bool = False) -> None:
        """Starts the target afresh, held for a debugger as it last was unless `hold` says otherwise."""

    def chain(self, seed: int | None = None, connection: int = 0) -> PluginPipeline | None:
        """For a new connection."""
        if not self._plugins:
            return None
        text = None if seed is None else f"{seed} {connection}"
        return PluginPipeline(self._plugins, self.recording.side, self.endpoint.port or 0, text)

    def tap(self) -> Tap | None:
        """For a new connection."""
        return partial(self.transcript.add, self.transcript.open()) if self.transcript else None

    def pace(self) -> None:
        if self.settings.rate:
            now = time.monotonic()
            time.sleep(max(0.0, self._next_turn - now))
            self._next_turn = max(now, self._next_turn) + 1 / self.settings.rate

    def restart_device(self) -> None:
        if command := self.settings.watch.restart:
            problem, output = run_command(command, "--restart", LONGEST_OUTAGE)
            if problem:
                raise JobError(f"the restart command {problem}; check --restart{last_words(output)}")

    def check_health(self) -> Finished:
        command = self.settings.watch.health
        return run_command(command, "--health", _HEALTH_SECONDS) if command else Finished("", "")

    def last_words(self) -> str:
        return last_words(self.journal.tail())


def open_journal(
    stack: ExitStack, settings: TargetSettings, process: Target | None, note: Callable[[str], None]
) -> Journal:
    log = stack.enter_context(Log(settings.watch.log)) if settings.watch.log else None
    if log and not log.exists and not process:
        note(f"{settings.watch.log} does not exist; it is followed as soon as it does")
    return Journal(process, log, settings.watch.pattern)
