"""Gives the recorded streams the ids that they have on a live connection."""

from collections import deque


class StreamIds:
    """So requests may be dropped, repeated or reordered, and answers go to whichever stream has asked."""

    def __init__(self, is_client: bool) -> None:
        self._is_client = is_client
        self._live: dict[int, int | None] = {}  # by recorded id
        self._recorded: dict[int, int] = {}  # by live id
        self._open: set[int] = set()  # recorded ids of the streams that we have not ended
        self._next = 1
        self._unanswered = deque[int]()

    def live(self, recorded: int, may_open: bool) -> int | None:
        """None for an answer that no request waits for."""
        if recorded % 2 == 0:  # the connection itself, or a pushed stream
            return recorded
        if may_open and recorded not in self._open:
            self._live[recorded] = self._new_stream()
            self._open.add(recorded)
            if self._is_client:
                self._recorded[self._next - 2] = recorded
        if recorded in self._live:
            return self._live[recorded]
        return self._unanswered[0] if self._unanswered else self._next

    def recorded(self, live: int) -> int:
        return self._recorded.get(live, live)

    def end(self, recorded: int) -> None:
        self._open.discard(recorded)

    def requested(self, stream: int) -> None:
        """The peer has sent headers on a stream, or the request for an upgrade has taken it."""
        if stream >= self._next:
            self._next = stream + 2
            if not self._is_client:
                self._unanswered.append(stream)

    def _new_stream(self) -> int | None:
        if not self._is_client:
            return self._unanswered.popleft() if self._unanswered else None
        self._next += 2
        return self._next - 2
