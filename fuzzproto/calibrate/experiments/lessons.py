"""How two readings of a leg differ, in words."""

from collections.abc import Iterator

from fuzzproto.replay.recording import Recording
from fuzzproto.session.describe import describe_rule
from fuzzproto.session.model import Span, Token
from fuzzproto.session.render import FlatMessage
from fuzzproto.session.text import counted


def lessons_of_all(old: Recording, new: Recording) -> Iterator[str]:
    """A lesson that several legs share is told once."""
    legs: dict[str, list[str]] = {}
    for session, leg in (move.leg_id for moves in old.clean for move in moves):
        before, after = old.flat_legs[session][leg], new.flat_legs[session][leg]
        for lesson in lessons(before, after) if before is not after else ():
            legs.setdefault(lesson, []).append(new.name(session, leg))
    for lesson, (first, *others) in legs.items():
        yield f"{first} and {counted(len(others), 'other leg')}: {lesson}" if others else f"{first}: {lesson}"


def lessons(old: FlatMessage, new: FlatMessage) -> Iterator[str]:
    before, after = _relations(old), _relations(new)
    for place, token in after.items():
        if place in before:
            if token.codec and token.codec != before[place].codec:
                yield f"token {token.id} is written as {token.codec.name}"
        elif token.rule:
            yield f"token {token.id} is the {describe_rule(token.rule)}, which inference had missed"
        else:
            yield f"token {token.id} is encoded as {token.encoding}"
    for token in (token for place, token in before.items() if place not in after):
        yield f"token {token.id} is not " + (f"the {describe_rule(token.rule)}" if token.rule else token.encoding)


def _relations(flat: FlatMessage) -> dict[tuple[object, ...], Token]:
    """By what each covers. Offsets count within a layer, since a new layer may come before it."""
    found: dict[tuple[object, ...], Token] = {}
    for item in flat.computed:
        leaf = flat.leaves[item.at]
        start, end = (item.start, item.end) if isinstance(item.rule, Span) else (item.at, item.at + 1)
        layer = flat.layer_of(start)
        base = flat.offsets[layer.start]
        found[layer.holder, leaf.kind, flat.offsets[start] - base, flat.offsets[end] - base] = leaf
    return found
