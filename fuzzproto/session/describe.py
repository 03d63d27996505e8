"""Derived tokens and cases, in words."""

from collections.abc import Sequence

from fuzzproto.session.case import Case, Delivery, Move, Moves
from fuzzproto.session.checksums import describe_checksum
from fuzzproto.session.derived import CHARACTERS
from fuzzproto.session.edits import WHOLE_LEG, Change, Repeat, Shift, Splice
from fuzzproto.session.encodings import family_of
from fuzzproto.session.model import (
    FIRST_UNNAMED_ID,
    Address,
    Calculated,
    ChannelAction,
    Checksum,
    Count,
    CounterRule,
    Echo,
    Leg,
    Padding,
    Port,
    Rule,
    Session,
)
from fuzzproto.session.render import FlatMessage
from fuzzproto.session.subtree import SubtreeEdit
from fuzzproto.session.text import counted, quoted

_MOVES_LISTED = 12
_CONNECTIONS_LISTED = _GAPS_LISTED = 3


def describe_rule(rule: Rule) -> str:
    if isinstance(rule, Calculated):
        return "computed by a plugin"
    if isinstance(rule, CounterRule):
        return f"counter that rises by {rule.step}"
    if isinstance(rule, Port):
        return f"port of channel {rule.channel + 1}"
    if isinstance(rule, Address):
        return f"address of the {rule.side}"
    if isinstance(rule, Echo):
        source = f"echo of leg {rule.leg + 1} token {rule.token}"
    else:
        covered = f"token {rule.first}" if rule.first == rule.last else f"tokens {rule.first}-{rule.last}"
        if isinstance(rule, Checksum):
            return f"{describe_checksum(rule.algorithm)} of {covered}"
        if isinstance(rule, Padding):
            return f"padding of {covered} to a multiple of {rule.alignment}"
        source = f"count of {covered}" if isinstance(rule, Count) else f"length of {covered}{_unit(rule.unit)}"
    return source + (f", {'plus' if rule.plus > 0 else 'minus'} {abs(rule.plus)}" if rule.plus else "")


def _unit(unit: int) -> str:
    return "" if unit == 1 else " in characters" if unit == CHARACTERS else f" in words of {unit} bytes"


def describe_leg(leg: Leg, most: int, live: bytes | None = None) -> str:
    """The start of its bytes, recorded or `live`; or its action."""
    channel = f"channel {leg.channel + 1}"
    if not leg.action:
        return quoted(leg.data if live is None else live, most) + (f" on {channel}" if leg.channel else "")
    if leg.action is ChannelAction.START_TLS:
        return f"starts TLS on {channel}" if leg.channel else "starts TLS"
    return f"{leg.action}s {channel}"


def describe_case(case: Case, sessions: Sequence[Session]) -> str:
    """Says how a case differs from the recording."""
    usual, played = _usual(case, case.session, sessions), [move.leg_id for move in case.moves]
    is_in_order = played == usual[: len(played)] and (case.session, case.leg) in played
    parts = [] if is_in_order else [_order(case.moves, case.session)]
    return _joined(case, case.session, sessions, parts + _changes(case.moves, case.session, sessions))


def describe_reduced(case: Case, sessions: Sequence[Session], verdict: str = "", gaps: bool = False) -> str:
    """Goes by what is left of a case, on all its connections, and not by where it was first mutated.

    A `verdict` replaces the description of each edit. The legs and lines that are left out are named only with `gaps`.
    """
    left = [move.session for moves in case.connections for move in moves]
    session = left[0] if left and case.session not in left else case.session
    usual = _usual(case, session, sessions)

    def connection(moves: Moves) -> str:
        played = [move.leg_id for move in moves]
        expected = usual[: len(played)] if gaps else [leg for leg in usual if leg in played]
        is_in_order = played == expected and any(move.edits or move.cuts for move in moves)
        parts = [] if is_in_order else [_order(moves, session)]
        parts += _changes(moves, session, sessions, verdict)
        return "; ".join(parts + [_omissions(move, session, sessions) for move in moves if gaps and move.omitted])

    first, *others = dict.fromkeys(map(connection, case.connections))
    listed = _cut_short([f"on another, {text}" for text in others], _CONNECTIONS_LISTED)
    return _joined(case, session, sessions, [first, *listed])


def _usual(case: Case, session: int, sessions: Sequence[Session]) -> list[tuple[int, int]]:
    side = sessions[case.session].legs[case.leg].sender
    return [(session, leg) for leg in sessions[session].sent_by(side)]


def _joined(case: Case, session: int, sessions: Sequence[Session], parts: list[str]) -> str:
    if len(case.connections) > 1:
        parts = [f"{len(case.connections)} connections at once", *parts]
    if case.fault:
        parts = [*parts, f"the target's {case.fault.call} number {case.fault.ordinal} made to fail"]
    return (f"session {session + 1}: " if len(sessions) > 1 else "") + ("; ".join(parts) or "as recorded")


def _order(moves: Moves, session: int) -> str:
    if not moves:
        return "a connection with nothing sent"
    order = ", ".join(_cut_short([_name(move, session) for move in moves], _MOVES_LISTED))
    return f"legs sent in the order {order}" if len(moves) > 1 else f"only leg {order} sent"


def _changes(moves: Moves, session: int, sessions: Sequence[Session], verdict: str = "") -> list[str]:
    parts, unread = [], False
    for move in moves:
        flat = FlatMessage(sessions[move.session].legs[move.leg]) if move.edits else None
        leg = f"leg {_name(move, session)}"
        parts += [
            f"{leg} generated as {_generated(change)}"
            if isinstance(change, SubtreeEdit) and token == WHOLE_LEG
            else f"{leg}, {describe_token(flat, token)}: {verdict or _change(change)}"
            for token, change in move.edits
            if flat
        ]
        if delivery := describe_delivery(move, unread):
            parts.append(f"{leg} {delivery}")
        unread = unread or move.delivery is Delivery.UNREAD
    return parts


def _omissions(move: Move, session: int, sessions: Sequence[Session]) -> str:
    flat = FlatMessage(sessions[move.session].legs[move.leg])
    missing = [quoted(flat.data(token), 24) for token in sorted(move.omitted, key=flat.extent)]
    return f"leg {_name(move, session)} without {', '.join(_cut_short(missing, _GAPS_LISTED))}"


def _cut_short(texts: list[str], most: int) -> list[str]:
    return texts if len(texts) <= most else [*texts[:most], "..."]


def _name(move: Move, own_session: int) -> str:
    return f"{move.leg + 1}" if move.session == own_session else f"{move.leg + 1} of session {move.session + 1}"


def describe_token(flat: FlatMessage, token: int) -> str:
    if token == WHOLE_LEG:
        return "all of it"
    return f"{token_name(flat, token)} {quoted(flat.data(token), 24)}"


def token_name(flat: FlatMessage, token: int) -> str:
    number = f" {token}" if token < FIRST_UNNAMED_ID else ""
    own = flat.tokens[token]
    return f"{own.name or (f'{family_of(own.encoding)} group' if own.encoding else own.kind)}{number}"


def _generated(subtree: SubtreeEdit) -> str:
    return quoted(subtree.pattern, 60)


def _change(change: Change) -> str:
    match change:
        case SubtreeEdit():
            return f"generated as {_generated(change)}"
        case Repeat(times):
            return f"sent {times:,} times" if times else "dropped"
        case Shift(delta):
            return f"{'raised' if delta > 0 else 'lowered'} by {abs(delta):,}"
        case Splice(_, 0, start, None):
            return f"cut to {counted(start, 'byte')}" if start else "emptied"
        case Splice(pattern, size, start, end):
            new = (
                quoted(pattern[:size]) if size <= len(pattern) else f"{counted(size, 'byte')} of {quoted(pattern, 12)}"
            )
            if start is None:
                return f"followed by {new}"
            if start == end:
                return (
                    f"preceded by {new}"
                    if start == 0
                    else f"{new} inserted {'before its terminator' if start < 0 else f'at offset {start}'}"
                )
            return f"replaced by {new}" if (start, end) == (0, None) else f"{new} written at offset {start}"


def describe_delivery(move: Move, already_unread: bool = False) -> str:
    words = [f"sent {move.times} times"] if move.times > 1 else []
    if move.delivery is Delivery.UNFINISHED:
        words.append(f"left unfinished after {counted(move.cuts[0], 'byte')}")
    elif move.cuts:
        words.append(
            f"split at offset {move.cuts[0]}" if len(move.cuts) == 1 else f"trickled from offset {move.cuts[0]}"
        )
    if move.delivery is Delivery.MERGED:
        words.append("in one packet with the next")
    if move.delivery is Delivery.UNREAD and not already_unread:
        words.append("and the rest sent without waiting for replies")
    return " ".join(words)
