"""Signs from outside the conversation that a transaction has really worked."""

import re
import socket
from collections.abc import Sequence
from contextlib import suppress

from fuzzproto.config.settings import ID_PLACEHOLDER, Settings
from fuzzproto.config.values import split_command
from fuzzproto.process.user_commands import run_command
from fuzzproto.replay.beacons import Beacons, TransactionId

_CHECK_SECONDS = 30.0
_MOST_KEPT = 100_000


class Evidence:
    """Each kind that the user has asked for is needed."""

    def __init__(self, settings: Settings, beacon_socket: socket.socket | None) -> None:
        self._pattern, self._check = settings.success_pattern, split_command(settings.check, "--check")
        self._socket = beacon_socket
        self._beacons, self._older = Beacons(), Beacons()
        self.is_wanted = settings.wants_evidence
        self.pattern_has_id = ID_PLACEHOLDER in (self._pattern or "")

    def forget(self) -> None:
        self._collect()
        self._beacons, self._older = Beacons(), Beacons()

    def lacking(self, ids: Sequence[TransactionId], output: str) -> str:
        """What has not come yet, in words. The first id is the one that fills the placeholder."""
        self._collect()
        if self._socket and not any(beacons.of(each) for beacons in (self._beacons, self._older) for each in ids):
            return f"no beacon began with {' or '.join(map(str, ids))}"
        pattern = self._pattern
        if pattern and not re.search(pattern.replace(ID_PLACEHOLDER, str(ids[0])), output, re.MULTILINE):
            return "--success-pattern did not match"
        return ""

    def check(self, transaction: TransactionId) -> str:
        """Runs the user's command, and returns its problem."""
        command = [word.replace(ID_PLACEHOLDER, str(transaction)) for word in self._check]
        problem = run_command(command, "--check", _CHECK_SECONDS).problem if command else ""
        return problem and f"--check {problem}"

    def _collect(self) -> None:
        if len(self._beacons) > _MOST_KEPT:
            self._beacons, self._older = Beacons(), self._beacons
        with suppress(OSError):
            for _ in range(_MOST_KEPT if self._socket else 0):
                assert self._socket
                self._beacons.add(self._socket.recv(64))
