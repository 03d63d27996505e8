"""A finding as a session file, which `replay` plays and `fuzz` takes as a seed."""

from collections.abc import Iterator
from dataclasses import replace

from fuzzproto.infer.revise import with_tokens
from fuzzproto.replay.player import GREETING
from fuzzproto.replay.recording import Recording
from fuzzproto.replay.reply import Reply
from fuzzproto.report.bundle.moves import materialized_moves, peer_tls_starts
from fuzzproto.session.case import Delivery, Moves
from fuzzproto.session.dump import dump_sessions
from fuzzproto.session.materialize import literal
from fuzzproto.session.model import Echo, Leg, Port, Session, Side, Span, Token, joined, underived, walk
from fuzzproto.triage.finding import FindingRecord

_MOST_SESSIONS = 100
_CAVEAT = "# This finding also depends on timing or on further connections, which only repro.py and 'repro' play.\n"


def session_file(finding: FindingRecord, recording: Recording) -> str:
    connections = [(case.session, moves) for case in finding.cases for moves in case.connections]
    sessions = [_session(recording, number, moves) for number, moves in connections[:_MOST_SESSIONS] if moves]
    first = finding.cases[0]
    if recording.side is Side.SERVER and not recording.is_modelled:  # the client may need the others to get there
        sessions += [each for at, each in enumerate(recording.sessions[:_MOST_SESSIONS]) if at != first.session]
    is_plain = len(connections) == 1 and not any(move.cuts or move.delivery is Delivery.UNREAD for move in first.moves)
    caveat = "" if is_plain and sessions else _CAVEAT
    return caveat + dump_sessions(sessions or recording.sessions[:1])


def _session(recording: Recording, number: int, moves: Moves) -> Session:
    recorded = recording.sessions[number]
    legs: list[Leg] = []
    reply_indexes: dict[int, int] = {}  # a reply's index in the recording -> its latest index in `legs`

    def add_reply(reply: Reply, session: int) -> None:
        for index, _ in reply.legs:
            reply_indexes[index] = len(legs)
            leg = recording.sessions[session].legs[index]
            legs.append(with_tokens(leg, lambda token: underived(token) if isinstance(token.rule, Echo) else token))

    if greeting := recording.replies[number].get(GREETING):
        add_reply(greeting, number)
    held: list[Token] = []
    played = list(materialized_moves(recording, moves))
    for sent in played:
        move, tokens = sent.move, sent.tokens
        if move.delivery is Delivery.UNFINISHED:
            tokens = (literal(joined(tokens)[: move.cuts[0]]),)
        offset = len(list(walk(held)))
        held += [_renumbered(token, offset, reply_indexes, legs) for token in tokens]
        if move.delivery is not Delivery.MERGED or sent is played[-1]:
            legs.append(
                replace(recording.sessions[move.session].legs[move.leg], tokens=tuple(held), frame=None, grammar="")
            )
            held = []
        legs += peer_tls_starts(recording, move)
        for reply in sent.replies:
            add_reply(reply, _session_of(recording, reply))
    if not recording.uses_channels:
        return replace(recorded, legs=tuple(legs))
    used = {number, *(move.session for move in moves)}
    channels = max((recording.sessions[each].channels for each in sorted(used)), key=len)
    announced = {at for each in used for at, plan in enumerate(recording.channel_plans[each]) if plan.is_announced}
    return replace(recorded, legs=tuple(_on_announced_channels(legs, announced)), channels=channels)


def _on_announced_channels(legs: list[Leg], announced: set[int]) -> Iterator[Leg]:
    """As when it was played, a leg whose channel's announcement is left out uses the latest one, or is not sent."""
    seen: list[int] = []
    for leg in legs:
        if leg.channel not in announced or leg.channel in seen:
            yield leg
        else:
            yield replace(leg, channel=seen[-1]) if seen else replace(leg, send=False)
        seen += [token.rule.channel for token in walk(leg.tokens) if isinstance(token.rule, Port)]


def _session_of(recording: Recording, reply: Reply) -> int:
    return next(at for at, replies in enumerate(recording.replies) if any(reply is own for own in replies.values()))


def _renumbered(token: Token, offset: int, reply_indexes: dict[int, int], legs: list[Leg]) -> Token:
    """Adds `offset` to the token's ids. An echo is pointed at its source in `legs`, or becomes plain without one."""
    rule = token.rule
    if isinstance(rule, Span):
        rule = replace(rule, first=rule.first + offset, last=rule.last + offset)
    elif isinstance(rule, Echo):
        if rule.leg not in reply_indexes or all(
            source.id != rule.token for source in walk(legs[reply_indexes[rule.leg]].tokens)
        ):
            return replace(underived(token), id=token.id + offset)
        rule = replace(rule, leg=reply_indexes[rule.leg])
    children = tuple(_renumbered(child, offset, reply_indexes, legs) for child in token.children)
    return replace(token, id=token.id + offset, rule=rule, children=children)
