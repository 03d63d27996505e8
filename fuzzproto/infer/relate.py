"""Makes echo tokens of repeated values."""

from collections.abc import Sequence
from dataclasses import replace

from fuzzproto.infer.draft import Draft
from fuzzproto.infer.echoes import Repetition
from fuzzproto.infer.tree import Field
from fuzzproto.infer.words import text_end
from fuzzproto.session.model import Echo, Kind, Leg, Side, Token, walk
from fuzzproto.session.render import FlatMessage


def reserve(drafts: Sequence[Draft], match: Repetition) -> bool:
    """Makes one leaf of the value in each of its two legs."""
    return _isolate(drafts[match.source], *match.origin) and _isolate(drafts[match.leg], match.start, match.end)


def finish(drafts: Sequence[Draft], reserved: Sequence[Repetition]) -> list[tuple[Token, ...]]:
    """Builds the drafts in order, since an echo names its source by id."""
    by_leg: dict[int, list[Repetition]] = {}
    for match in reserved:
        by_leg.setdefault(match.leg, []).append(match)
    finished: list[tuple[Token, ...]] = []
    for leg, draft in enumerate(drafts):
        for match in by_leg.get(leg, ()):
            flat = FlatMessage(Leg(Side.SERVER, finished[match.source]))
            source = next(leaf.id for leaf in flat.leaves if flat.extent(leaf.id) == match.origin)
            rule = Echo(match.source, source, plus=int(bool(match.plus)))
            field = draft.leaves[match.start, match.end]
            draft.leaves[match.start, match.end] = field._replace(kind=Kind.ECHO, codec=match.plus, rule=rule)
        finished.append(draft.build())
    return finished


def add_echoes(legs: Sequence[Leg], uses: Sequence[Repetition]) -> tuple[Leg, ...] | None:
    """For legs that are already tokenized. Returns None if that would break another relation, or a frozen token."""
    touched = {leg for match in uses for leg in (match.leg, match.source)}
    drafts = [Draft.of(leg) for leg in legs[: max(touched) + 1]]
    if not (reserved := [match for match in uses if reserve(drafts, match)]):
        return None
    changed = list(legs)
    for number, tokens in enumerate(finish(drafts, reserved)):
        changed[number] = replace(legs[number], tokens=tokens) if number in touched else legs[number]
    ids = [{token.id for token in walk(leg.tokens)} for leg in changed]
    echoes = (token.rule for leg in changed for token in walk(leg.tokens) if isinstance(token.rule, Echo))
    return tuple(changed) if all(echo.token in ids[echo.leg] for echo in echoes) else None


def _isolate(draft: Draft, start: int, end: int) -> bool:
    if leaf := draft.leaves.get((start, end)):
        return not leaf.rule and not (leaf.origin and leaf.origin.frozen)
    is_text = text_end(draft.data, start, end) == end and draft.data[start:end].isascii() and end - start > 4
    is_text = is_text or text_end(draft.data, max(0, start - 2), end) == end
    return draft.release(start, end) and draft.claim(Field(start, end, Kind.STRING if is_text else Kind.BLOB))
