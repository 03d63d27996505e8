"""Joins two cases, between legs or at a token."""

from random import Random

from fuzzproto.mutate.index import MutationIndex
from fuzzproto.session.case import Delivery, Move, Moves
from fuzzproto.session.edits import WHOLE_LEG, Splice, replace

_MOST_EXTRA_MOVES = 8
_LARGEST_PART = 4096


def at_legs(ours: Moves, theirs: Moves, position: int, most: int, random: Random) -> tuple[Moves, int]:
    """Also returns where the new moves begin. `most` is the length of the longest recording."""
    start, roll = random.randrange(len(theirs)), random.random()
    if roll < 0.35:
        moves, position = ours[: position + 1] + theirs[start:], position + 1
    elif roll < 0.8:
        position += random.getrandbits(1)
        moves = (*ours[:position], theirs[start]._replace(delivery=Delivery.NORMAL, cuts=()), *ours[position:])
    else:
        moves = (*ours[:position], theirs[start], *ours[position + 1 :])
    moves = moves[: most + _MOST_EXTRA_MOVES]
    return moves, min(position, len(moves) - 1)


def at_token(index: MutationIndex, ours: Move, theirs: Move, random: Random) -> tuple[Move, int | None]:
    """Takes their edit to the same leg, or else puts one of their groups or values in the place of a like one."""
    fields, donor = index[ours.leg_id], index[theirs.leg_id]
    if ours.leg_id == theirs.leg_id and (foreign := [edit for edit in theirs.edits if edit not in ours.edits]):
        token, change = random.choice(foreign)
        return (fields.changed(ours, token, change), token) if token in fields.sites else (ours, None)
    if not fields.portable or not donor.portable:
        return ours, None
    token, info, _ = random.choice(fields.portable)
    alike = [
        site
        for site in donor.portable
        if (site.info.kind, site.info.is_text, site.info.is_leg) == (info.kind, info.is_text, info.is_leg)
    ]
    named = [site for site in alike if site.info.name == info.name]
    if not alike:
        return ours, None
    start, end = donor.flat.spans[random.choice(named if named and random.random() < 0.7 else alike).token]
    data = b"".join(donor.flat.resolve(theirs.edits)[start:end])[:_LARGEST_PART]
    is_added = token != WHOLE_LEG and bool(fields.flat.tokens[token].children) and random.random() < 0.4
    return fields.changed(ours, token, Splice(data, len(data), None) if is_added else replace(data)), token
