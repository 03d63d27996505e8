"""Groups the matches of a user's pattern, so that one message of the target is one finding."""

from os.path import commonprefix

_MOST_WORDINGS = 20
_SHARED_WORDS = 3


class Wordings:
    def __init__(self, verb: str) -> None:
        """Each text starts with the verb."""
        self._verb = verb
        self._known: list[str] = []

    def first_like(self, text: str) -> str:
        """A message that quotes its input differs each time, but it always begins alike."""
        for earlier in self._known:
            shared = commonprefix([earlier, text])  # noqa: RUF071
            is_long = shared.count(" ") > _SHARED_WORDS and 2 * len(shared) >= min(len(earlier), len(text))
            if is_long or text == earlier:
                return earlier
        if len(self._known) == _MOST_WORDINGS:
            return f"{self._verb} further matches of the pattern"
        self._known.append(text)
        return text
