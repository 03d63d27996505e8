"""The target has sent something that matches --reply-pattern."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence

from fuzzproto.config.settings import Settings
from fuzzproto.config.values import compile_pattern
from fuzzproto.execute.error_reports import without_numbers
from fuzzproto.execute.observation import Observation
from fuzzproto.execute.profile import Profile
from fuzzproto.extend.secrets import redacted
from fuzzproto.oracles.base import Oracle
from fuzzproto.oracles.failure import Failure, FailureKind
from fuzzproto.oracles.match_groups import Wordings
from fuzzproto.session.case import Case
from fuzzproto.session.text import harmless

_LONGEST = 200  # characters of a match


class ReplyPatternOracle(Oracle):
    name = "reply-pattern"

    def __init__(self, settings: Settings, profile: Profile) -> None:
        super().__init__(settings, profile)
        self._pattern = _compiled(settings.reply_pattern or "")
        self._wordings = Wordings("replied")
        clean_replies = (reply.example for replies in profile.recording.replies for reply in replies.values())
        self._usual = set(self._matches(clean_replies))

    @staticmethod
    def missing(settings: Settings) -> str:
        return "" if settings.reply_pattern else "--reply-pattern"

    @staticmethod
    def check(settings: Settings) -> None:
        if settings.reply_pattern:
            _compiled(settings.reply_pattern)

    def warnings(self) -> Sequence[str]:
        return [f"in the clean session the target {what}, so that is no finding" for what in sorted(self._usual)]

    def judge(self, case: Case, observation: Observation) -> Failure | None:
        replies = (*(exchange.received for exchange in observation.exchanges), *observation.other_replies)
        for what in self._matches(replies):
            if what not in self._usual:
                return Failure(FailureKind.ERROR, self._wordings.first_like(what), self_evident=True)
        return None

    def _matches(self, replies: Iterable[bytes]) -> Iterator[str]:
        for reply in replies:
            yield from (_described(match[0]) for match in self._pattern.finditer(reply))


def _described(match: bytes) -> str:
    """A number in the first two words is usually a status code. Later ones tend to vary with the input."""
    words = redacted(match.decode(errors="backslashreplace")).split()
    text = " ".join([*words[:2], without_numbers(" ".join(words[2:]))]).strip()
    return f'replied "{harmless(text[:_LONGEST])}"'


def _compiled(pattern: str) -> re.Pattern[bytes]:
    """Over bytes, so that \\xff is that byte, and other text is its UTF-8."""
    return compile_pattern(os.fsencode(pattern), "--reply-pattern")
