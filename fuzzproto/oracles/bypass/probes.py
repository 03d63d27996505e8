"""Tries to get a protected message served without a valid credential."""

from collections.abc import Iterator, Sequence
from itertools import islice, permutations

from fuzzproto.oracles.bypass.credentials import Credential
from fuzzproto.oracles.bypass.protection import Protection
from fuzzproto.session.case import Move, Moves
from fuzzproto.session.edits import Edit

_MOST_PAIRS = 150
_TRIED_BEHIND = 12  # messages after the login's place


def attempts(protection: Protection, clean: Moves) -> Iterator[Moves]:
    clean = tuple(move for move in clean if move.leg not in protection.other_logins)
    password = protection.password
    if password:
        for edit in (*password.empty(), *password.shortened()):
            yield _spoiled(protection, _with(clean, password, edit))
    without_login = tuple(move for move in clean if not password or move.leg != password.leg)
    for ticket in protection.tickets.values():
        for edit in ticket.shortened():  # only a login gets us an issued one to shorten
            yield _with(clean, ticket, edit) if ticket.is_issued else _spoiled(protection, _with(clean, ticket, edit))
        yield from (_spoiled(protection, _with(without_login, ticket, edit)) for edit in ticket.empty())
    if protection.logout is not None:
        until_logout = tuple(move for move in clean if move.leg <= protection.logout)
        yield from ((*until_logout, move) for move in until_logout[:-1] if move.leg in protection.protected)
    if password:
        yield from (_spoiled(protection, moves) for moves in _other_orders(clean, password))


def _other_orders(clean: Moves, password: Credential) -> Iterator[Moves]:
    """Other messages in the place of the login, or after one that has failed."""
    (at,) = (position for position, move in enumerate(clean) if move.leg == password.leg)
    before, failed, behind = clean[:at], clean[at], clean[at + 1 :][:_TRIED_BEHIND]
    others = (*before, *behind)
    inserted: list[Sequence[Move]] = [(move,) for move in others]
    inserted += [(failed,), (failed, failed), *((failed, move) for move in others)]
    inserted += [*((move, move) for move in others), *islice(permutations(others, 2), _MOST_PAIRS)]
    for moves in inserted:
        yield (*before, *moves, *behind)
        if before and len(moves) == 1:
            yield (*moves, *behind)


def _with(moves: Moves, credential: Credential, edit: Edit) -> Moves:
    return tuple(move._replace(edits=(edit,)) if move.leg == credential.leg else move for move in moves)


def _spoiled(protection: Protection, moves: Moves) -> Moves:
    """With a wrong value for each credential that is still as recorded."""
    credentials = (None if move.edits else protection.credential_in(move.leg) for move in moves)
    return tuple(
        move._replace(edits=(credential.wrong(),)) if credential else move
        for move, credential in zip(moves, credentials, strict=True)
    )
