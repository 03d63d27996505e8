"""Finds the legs and tokens of a recording that a grammar describes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from fuzzproto.errors import JobError
from fuzzproto.mutate.grammar.marks import grammar_marks
from fuzzproto.mutate.grammar.match import Matcher, OutOfSteps
from fuzzproto.mutate.grammar.read import check_usable
from fuzzproto.mutate.grammar.rules import Grammar
from fuzzproto.session.edits import WHOLE_LEG
from fuzzproto.session.model import Leg, Session, Side, Token, walk
from fuzzproto.session.render import FlatMessage

_MOST_STEPS = 5_000_000
_LARGEST = 4096
_SHORTEST_CONVINCING = 8  # bytes; a shorter part of a leg may fit by chance


class _RuleMatch(NamedTuple):
    size: int
    token: int


def attached(sessions: Sequence[Session], side: Side, grammar: Grammar, start: str) -> list[Session]:
    """Marks the largest part of each leg that fits the rule `start`, unless the sessions already have marks."""
    if marks := list(grammar_marks(sessions, side)):
        for rule in sorted({mark.rule for mark in marks}):
            check_usable(grammar, rule)
        for number, index, token, rule in marks:
            if lost := _plugin_field_inside(FlatMessage(sessions[number].legs[index]), token):
                raise JobError(
                    f"generating '{rule}' in leg {index + 1} would replace '{lost}', which a plugin makes; "
                    "generate only a token beside or inside that, or have the plugin add it in 'sending'"
                )
        return list(sessions)
    check_usable(grammar, start)
    try:
        found = dict(_largest_fitting(sessions, side, Matcher(grammar, _MOST_STEPS), start))
    except OutOfSteps:
        raise JobError(
            f"it takes too long to find what fits '{start}' of {grammar.origin}; choose one conversation with --flow, "
            f"or add 'grammar: {start}' to a leg or token in a session file"
        ) from None
    convincing = {
        where: each for where, each in found.items() if each.size >= _SHORTEST_CONVINCING or each.token == WHOLE_LEG
    } or found
    if not convincing:
        raise JobError(
            f"nothing that the {side} sends fits the rule '{start}' of {grammar.origin}; choose another as in "
            f"--grammar FILE:RULE, or add 'grammar: {start}' to a leg or token in a session file"
        )
    return [
        replace(
            session,
            legs=tuple(
                _marked(leg, convincing[number, index].token, start) if (number, index) in convincing else leg
                for index, leg in enumerate(session.legs)
            ),
        )
        for number, session in enumerate(sessions)
    ]


def _largest_fitting(
    sessions: Sequence[Session], side: Side, matcher: Matcher, rule: str
) -> Iterator[tuple[tuple[int, int], _RuleMatch]]:
    """By session and leg, the largest token that fits the rule."""
    fits = cache(partial(matcher.fits, rule))
    for number, session in enumerate(sessions):
        for index in session.sent_by(side):
            flat = FlatMessage(session.legs[index])
            free = (token for token in flat.tokens.values() if not any(each.frozen for each in walk([token])))
            sized = [_RuleMatch(len(flat.data(each.id)), each.id) for each in free if not each.rule]
            for size, token in sorted(sized, key=lambda each: (-each.size, each.token != WHOLE_LEG)):
                if 0 < size <= _LARGEST and not _plugin_field_inside(flat, token) and fits(flat.data(token)):
                    yield (number, index), _RuleMatch(size, token)
                    break


def _plugin_field_inside(flat: FlatMessage, token: int) -> str:
    """The name of a plugin's field that replacing the token would destroy, or "".

    A wrapped group of the same extent survives.
    """
    start, end = flat.spans[token]
    for each in flat.for_plugins:
        low, high = flat.spans[each.id]
        if start <= low and high <= end and not (each.wrapped and (low, high) == (start, end)):
            return each.name
    return ""


def _marked(leg: Leg, number: int, rule: str) -> Leg:
    def mark(token: Token) -> Token:
        return (
            replace(token, grammar=rule)
            if token.id == number
            else replace(token, children=tuple(map(mark, token.children)))
        )

    return replace(leg, grammar=rule) if number == WHOLE_LEG else replace(leg, tokens=tuple(map(mark, leg.tokens)))
