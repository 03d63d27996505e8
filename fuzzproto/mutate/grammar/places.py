"""The legs and tokens that are marked to be generated."""

from collections.abc import Iterator, Sequence

from fuzzproto.session.edits import WHOLE_LEG
from fuzzproto.session.model import Session, Side, walk


def grammar_places(sessions: Sequence[Session], side: Side) -> Iterator[tuple[int, int, int, str]]:
    """The session, leg, token and rule of each."""
    for number, session in enumerate(sessions):
        for index in session.sent_by(side):
            leg = session.legs[index]
            marks = [(WHOLE_LEG, leg.grammar), *((token.id, token.grammar) for token in walk(leg.tokens))]
            yield from ((number, index, token, rule.lower()) for token, rule in marks if rule)
