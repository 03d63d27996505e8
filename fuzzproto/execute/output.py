"""Keeps up with what the target writes, to its own output and to a log."""

import re
import time
from collections.abc import Callable

from fuzzproto.execute.error_reports import MARKERS
from fuzzproto.execute.error_reports.java import MAIN_THREAD_DIED
from fuzzproto.execute.error_reports.report import without_colours
from fuzzproto.execute.observation import Output
from fuzzproto.extend.secrets import redacted
from fuzzproto.process.log import Log
from fuzzproto.process.symbolizer import Symbolizer
from fuzzproto.process.target import Target

_RECENT = 1 << 15  # characters
_MOST_UNREAD = 1 << 22
_LONGEST_LINE = 1 << 12
_PAUSE = 0.01
_MOST_PAUSES = 50
_LOG_PAUSES = 10  # a serial line is slow, and nothing shows when the device has finished
_JVM_EXIT = 0.5  # seconds; it sleeps on its way out, and so looks idle


class OutputMonitor:
    def __init__(
        self, process: Target | None, log: Log | None, pattern: str | None, symbolizer: str | None = None
    ) -> None:
        self._symbolized: Callable[[str], str] = Symbolizer(symbolizer).symbolized if symbolizer else str
        self._process, self._log = process, log
        self._pattern = re.compile(pattern, re.MULTILINE) if pattern else None
        self._recent = self._unread = ""
        self._written = 0  # characters
        self._logged: list[tuple[float, str]] = []

    @property
    def is_log_missing(self) -> bool:
        return bool(self._log and not self._log.exists)

    def take(self) -> Output:
        """What has come since the last call. If an error report has begun, this waits for its end."""
        self.read()
        text = self._unread
        if not text:
            return Output("", self._recent)
        if not any(marker in text for marker in MARKERS) and not (self._pattern and self._pattern.search(text)):
            lines, line_end, self._unread = text.rpartition("\n")  # a marker may still come in the last line
            self._unread = self._unread[-_LONGEST_LINE:]
            return Output(lines + line_end, self._recent)
        self._read_the_rest()
        if self._process and MAIN_THREAD_DIED in self._unread:
            self._process.exit_status(_JVM_EXIT)
        output = Output(self._symbolized(self._unread), self._symbolized(self._recent), has_report=True)
        self._recent = self._unread = ""
        return output

    def take_logged(self) -> list[tuple[float, str]]:
        """What has come from the log since the last call, each piece with its time."""
        logged, self._logged = self._logged, []
        return logged

    def recent(self) -> str:
        self.read()
        return redacted(self._symbolized(self._recent))  # a secret may have come in two pieces, or before it was known

    def position(self) -> int:
        self.read()
        return self._written

    def between(self, start: int, end: int | None) -> str:
        """As much as is still held of the text between two positions."""
        first = self.position() - len(self._recent)
        return self._recent[max(0, start - first) : None if end is None else max(0, end - first)]

    def skip(self, keep_earlier: bool = False) -> None:
        """Forgets what has been written so far, such as a banner; or only what has not been read yet."""
        earlier = (self._recent, self._unread) if keep_earlier else ("", "")
        self.read()
        self._recent, self._unread = earlier

    def read(self) -> bool:
        """Fetches what the target has written. Returns whether there was anything."""
        data = self._process.read_output() if self._process else b""
        if self._log and (logged := self._log.read()):
            self._logged.append((time.time(), redacted(logged.decode(errors="replace"))))
            data += logged
        if data:
            text = redacted(without_colours(data.decode(errors="replace")).replace("\r\n", "\n"))
            self._recent, self._unread = (self._recent + text)[-_RECENT:], (self._unread + text)[-_MOST_UNREAD:]
            self._written += len(text)
        return bool(data)

    def _read_the_rest(self) -> None:
        quiet = 0
        for _ in range(_MOST_PAUSES):
            if not (self._process and self._process.settle(_PAUSE)) or self._log:
                time.sleep(_PAUSE)
            quiet = 0 if self.read() else quiet + 1
            if quiet >= (_LOG_PAUSES if self._log else 1):
                return
