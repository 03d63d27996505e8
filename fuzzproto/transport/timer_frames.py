"""Recognises the frames that a target sends to us by its own timer, such as keep-alives."""

from collections.abc import Sequence
from os.path import commonprefix

_HEAD = 8  # bytes; a type comes early, and what follows may hold a clock


class TimerFrames:
    """A kind of frame is a size and how it starts. All messages here are without their IP header."""

    def __init__(self) -> None:
        self._heads: dict[int, bytes] = {}

    def __contains__(self, message: bytes) -> bool:
        return len(message) in self._heads and message.startswith(self._heads[len(message)])

    def learn(self, unprompted: Sequence[bytes], answers: Sequence[bytes]) -> None:
        """A target may repeat an answer until that is acknowledged, so what looks like an answer is left out."""
        for size in set(map(len, unprompted)):
            head = commonprefix([message[:_HEAD] for message in unprompted if len(message) == size])  # noqa: RUF071
            if head and not any(answer.startswith(head) for answer in answers):
                self._heads[size] = head
