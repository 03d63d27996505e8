"""Lists the legs and tokens that are marked to be generated from a grammar's rule."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fuzzproto.session.edits import WHOLE_LEG
from fuzzproto.session.model import Session, Side, walk


class GrammarMark(NamedTuple):
    session: int
    leg: int
    token: int
    rule: str


def grammar_marks(sessions: Sequence[Session], side: Side) -> Iterator[GrammarMark]:
    for number, session in enumerate(sessions):
        for index in session.sent_by(side):
            leg = session.legs[index]
            marks = [(WHOLE_LEG, leg.grammar), *((token.id, token.grammar) for token in walk(leg.tokens))]
            yield from (GrammarMark(number, index, token, rule.lower()) for token, rule in marks if rule)
