"""Keeps up with what the target writes, to its own output and to a log, and notices complaints in it."""

import re
import time
from os.path import commonprefix

from fuzzproto.execute.complaints import LOGGED, MARKERS, Complaint, complaints
from fuzzproto.extend.secrets import redacted
from fuzzproto.process.log import Log
from fuzzproto.process.target import Target

_TAIL = 1 << 15
_MOST_UNREAD = 1 << 22
_MOST_WORDINGS = 20
_SHARED_WORDS = 3
_LONGEST_LINE = 1 << 12
_PAUSE = 0.01
_MOST_PAUSES = 50
_LOG_PAUSES = 10  # a serial line is slow, and nothing shows when the device has finished
# We hang up on the target all the time, and it may well say so.
_OUR_DOING = re.compile(
    r"(BrokenPipe|Connection(Reset|Aborted|Closed\w*)|SSLEOF|SSLZeroReturn|IncompleteRead)(Error)?$"
)


class Journal:
    def __init__(self, target: Target | None, log: Log | None, pattern: str | None) -> None:
        self._target, self._log = target, log
        self._pattern = re.compile(pattern, re.MULTILINE) if pattern else None
        self._tail = self._unread = ""
        self._written = 0  # characters
        self._usual: set[Complaint] = set()
        self._wordings: list[str] = []
        self.logged: list[tuple[float, str]] = []  # what came from the log, and when; for the reader to clear

    def tail(self) -> str:
        self._read()
        return redacted(self._tail)  # a secret may have come in two pieces, or before it was known

    def position(self) -> int:
        self._read()
        return self._written

    def between(self, start: int, end: int | None) -> str:
        """As much as the tail still holds."""
        first = self.position() - len(self._tail)
        return self._tail[max(0, start - first) : None if end is None else max(0, end - first)]

    def skip(self, keep_earlier: bool = False) -> None:
        """Forgets what has been written so far, such as a banner; or only what has not been fetched yet."""
        earlier = (self._tail, self._unread) if keep_earlier else ("", "")
        self._read()
        self._tail, self._unread = earlier

    def excuse(self, earlier: str = "") -> list[Complaint]:
        """Takes the complaints so far as usual, and returns those that are new."""
        self._read()
        new = [item for item in dict.fromkeys(complaints(earlier + self._unread, self._pattern)) if self._counts(item)]
        self._usual.update(new)
        self._unread = ""
        return new

    def complaint(self) -> Complaint | None:
        """What the target has complained of since the last call."""
        self._read()
        text = self._unread
        if not text:
            return None
        if not any(marker in text for marker in MARKERS) and not (self._pattern and self._pattern.search(text)):
            self._unread = text[text.rfind("\n") + 1 :][-_LONGEST_LINE:]
            return None
        self._read_the_rest()
        text, self._unread = self._unread, ""
        found = next(filter(self._counts, complaints(text, self._pattern)), None)
        return Complaint(self._first_wording(found.what)) if found and found.what.startswith(LOGGED) else found

    def _first_wording(self, text: str) -> str:
        """A log statement that quotes its input is one complaint, and its lines begin alike."""
        for earlier in self._wordings:
            shared = commonprefix([earlier, text])  # noqa: RUF071
            is_long = shared.count(" ") > _SHARED_WORDS and 2 * len(shared) >= min(len(earlier), len(text))
            if is_long or text == earlier:
                return earlier
        if len(self._wordings) == _MOST_WORDINGS:
            return LOGGED + "further matches of the pattern"
        self._wordings.append(text)
        return text

    def _counts(self, complaint: Complaint) -> bool:
        return complaint not in self._usual and not _OUR_DOING.search(complaint.what)

    def _read_the_rest(self) -> None:
        quiet = 0
        for _ in range(_MOST_PAUSES):
            if not (self._target and self._target.settle(_PAUSE)) or self._log:
                time.sleep(_PAUSE)
            quiet = 0 if self._read() else quiet + 1
            if quiet >= (_LOG_PAUSES if self._log else 1):
                return

    def _read(self) -> bool:
        data = self._target.news() if self._target else b""
        if self._log and (logged := self._log.news()):
            self.logged.append((time.time(), redacted(logged.decode(errors="replace"))))
            data += logged
        if data:
            text = redacted(data.decode(errors="replace").replace("\r\n", "\n"))
            self._tail, self._unread = (self._tail + text)[-_TAIL:], (self._unread + text)[-_MOST_UNREAD:]
            self._written += len(text)
        return bool(data)
