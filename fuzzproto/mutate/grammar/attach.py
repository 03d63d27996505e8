"""Finds the legs and tokens of a recording that a grammar describes."""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache

import abnf

from fuzzproto.errors import JobError
from fuzzproto.mutate.grammar.read import check_usable
from fuzzproto.mutate.grammar.rules import Grammar
from fuzzproto.session.edits import WHOLE_LEG
from fuzzproto.session.model import Leg, Session, Side, Token, walk
from fuzzproto.session.render import Layout

_SECONDS = 10.0
_LARGEST = 4096
_TELLING = 8  # bytes; a shorter part of a leg may fit by chance


def grammar_places(sessions: Sequence[Session], side: Side) -> Iterator[tuple[int, int, int, str]]:
    """The session, leg, token and rule of each."""
    for number, session in enumerate(sessions):
        for index in session.sent_by(side):
            leg = session.legs[index]
            marks = [(WHOLE_LEG, leg.grammar), *((token.id, token.grammar) for token in walk(leg.tokens))]
            yield from ((number, index, token, rule.lower()) for token, rule in marks if rule)


def attached(sessions: Sequence[Session], side: Side, grammar: Grammar, start: str) -> list[Session]:
    """Unless the sessions say where it goes, marks the largest part of each leg that fits the rule."""
    if rules := {place[3] for place in grammar_places(sessions, side)}:
        for rule in sorted(rules):
            check_usable(grammar, rule)
        return list(sessions)
    check_usable(grammar, start)
    fits, deadline = _matcher(grammar, start), time.monotonic() + _SECONDS
    found: dict[tuple[int, int], tuple[int, int]] = {}
    for number, session in enumerate(sessions):
        for index in session.sent_by(side):
            layout = Layout(session.legs[index])
            free = (token for token in layout.tokens.values() if not any(each.frozen for each in walk([token])))
            sized = sorted(((len(layout.data(each.id)), each.id) for each in free if not each.rule), key=_largest_first)
            fitting = (each for each in sized if time.monotonic() < deadline and fits(layout.data(each[1])))
            if largest := next(fitting, None):
                found[number, index] = largest
    telling = {where: each for where, each in found.items() if each[0] >= _TELLING or each[1] == WHOLE_LEG} or found
    if not telling:
        raise JobError(
            f"nothing that the {side} sends fits the rule '{start}' of {grammar.origin}; choose another as in "
            f"--grammar FILE:RULE, or add 'grammar: {start}' to a leg or token in a session file"
        )
    return [
        replace(
            session,
            legs=tuple(
                _marked(leg, telling[number, index][1], start) if (number, index) in telling else leg
                for index, leg in enumerate(session.legs)
            ),
        )
        for number, session in enumerate(sessions)
    ]


def _largest_first(sized: tuple[int, int]) -> tuple[int, bool]:
    return -sized[0], sized[1] != WHOLE_LEG


def _matcher(grammar: Grammar, start: str) -> Callable[[bytes], bool]:
    class Own(abnf.Rule):
        """The library keeps a grammar's rules in its class."""

    with warnings.catch_warnings(action="ignore"):
        for line in grammar.plain.splitlines(keepends=True):
            try:
                Own.create(line)
            except abnf.GrammarError:  # an RFC may restate a core rule
                continue

    @cache
    def fits(data: bytes) -> bool:
        try:
            text = data.decode("utf-8" if grammar.is_unicode else "latin-1")
            return 0 < len(data) <= _LARGEST and bool(Own(start).parse_all(text))
        except (abnf.ParseError, abnf.GrammarError, RecursionError, UnicodeError):
            return False

    return fits


def _marked(leg: Leg, number: int, rule: str) -> Leg:
    def mark(token: Token) -> Token:
        return (
            replace(token, grammar=rule)
            if token.id == number
            else replace(token, children=tuple(map(mark, token.children)))
        )

    return replace(leg, grammar=rule) if number == WHOLE_LEG else replace(leg, tokens=tuple(map(mark, leg.tokens)))
