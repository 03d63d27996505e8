"""Recorded sessions as scripts: a straight line of moves, each followed by the reply that it had."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

from fuzzproto.extend.pipeline import PluginPipeline
from fuzzproto.replay.player import GREETING, Step
from fuzzproto.replay.reply import Reply
from fuzzproto.session.case import Delivery, Move, Moves, clean_moves
from fuzzproto.session.model import Echo, Leg, Session, Side
from fuzzproto.session.render import FlatMessage

_MOST_RESENDS = 4
_NORMAL = Delivery.NORMAL


class Recording:
    """`replies[session][leg]` is what follows a leg that we send. Calibration revises it."""

    def __init__(self, sessions: Sequence[Session], side: Side, datagrams: bool) -> None:
        self.sessions, self.side, self.datagrams = list(sessions), side, datagrams
        self.is_modelled = all(leg.name for session in sessions for leg in session.legs)
        self.clean = clean_moves(sessions, side)
        self.flat_legs = [[FlatMessage(leg) for leg in session.legs] for session in sessions]
        self.ordinals = [self._numbered_legs(number) for number in range(len(sessions))]
        self.replies = [self._recorded_replies(number) for number in range(len(sessions))]
        # Is told of each leg before it is sent: its bytes, and those of its leaves without the plugins' work.
        self.on_render: Callable[[Move, bytes, Sequence[bytes]], None] | None = None

    def name(self, session: int, leg: int) -> str:
        return f"session {session + 1}, " * (len(self.sessions) > 1) + f"leg {leg + 1}"

    def revise(self, number: int, session: Session) -> None:
        """Takes the same conversation with other tokens, and expects its recorded replies again."""
        for index, leg in enumerate(session.legs):
            self.replace_leg(number, index, leg)
        self.replies[number] = self._recorded_replies(number)

    def replace_leg(self, session: int, index: int, leg: Leg) -> None:
        legs = self.sessions[session].legs
        if leg != legs[index]:
            self.sessions[session] = replace(self.sessions[session], legs=(*legs[:index], leg, *legs[index + 1 :]))
            self.flat_legs[session][index] = FlatMessage(leg)
            self.ordinals[session] = self._numbered_legs(session)

    def _numbered_legs(self, session: int) -> dict[int, int]:
        numbered = (move.leg for move in self.clean[session] if self.flat_legs[session][move.leg].counters)
        return {leg: ordinal for ordinal, leg in enumerate(numbered)}

    def _recorded_replies(self, session: int) -> dict[int, Reply]:
        flat_legs = self.flat_legs[session]
        wanted: dict[int, set[Echo]] = {}
        for flat in flat_legs:
            for _, echo in flat.echoes:
                wanted.setdefault(echo.leg, set()).add(echo)
        ours = [index for index, leg in enumerate(self.sessions[session].legs) if leg.sender is self.side]
        replies = {}
        for leg, following in pairwise([GREETING, *ours, len(flat_legs)]):
            if theirs := [(index, flat_legs[index]) for index in range(leg + 1, following)]:
                echoes = [echo for index, _ in theirs for echo in wanted.get(index, ())]
                replies[leg] = Reply.recorded(theirs, self.datagrams, echoes)
        return replies

    def script(self, session: int, moves: Moves, chain: PluginPipeline | None = None) -> "RecordedScript":
        return RecordedScript(self, session, moves, chain)


class RecordedScript:
    keeps_surplus = False

    def __init__(self, recording: Recording, session: int, moves: Moves, chain: PluginPipeline | None) -> None:
        self.chain, self.datagrams = chain, recording.datagrams
        self._sender = Sender(recording, chain)
        steps = self._sender.steps(moves, recording.replies[session].get(GREETING))
        self.next_step: Callable[[], Step | None] = partial(next, steps, None)

    def heard(self, reply: Reply, data: bytes, packet_ends: Sequence[int]) -> None:
        if reply.echoes:
            self._sender.echoed.update(reply.echoed(data, packet_ends))


class Sender:
    """Turns moves into steps, with what one connection has taught so far."""

    def __init__(self, recording: Recording, chain: PluginPipeline | None) -> None:
        self.echoed: dict[Echo, bytes] = {}
        self.values: Mapping[str, bytes] | None = None  # for named tokens, from a model
        self._recording, self._chain, self._numbered = recording, chain, 0

    def steps(self, moves: Moves, greeting: Reply | None = None) -> Iterator[Step]:
        """Renders each leg only when its turn comes, since it may echo the answer before it."""
        if greeting:
            yield Step(GREETING, None, greeting)
            if self._chain and not self._chain.has_heard:  # what a plugin calculates tends to start from it
                return
        recording, chain, held = self._recording, self._chain, b""
        owed: list[Step] = []
        for move in moves:
            session, leg, edits, delivery, cuts, times, omitted = move
            edits = move.changes if omitted else edits
            flat, reply = recording.flat_legs[session][leg], recording.replies[session].get(leg)
            for _ in _with_resends(times, chain) if chain else range(times):
                counter_offset = self._numbered - recording.ordinals[session].get(leg, 0) if flat.counters else 0
                if chain:
                    data = chain.render(flat, edits, self.echoed, counter_offset, self.values)
                else:
                    data = flat.render(edits, self.echoed, counter_offset, self.values)
                if recording.on_render:
                    recording.on_render(move, data, flat.resolve(edits, self.echoed, counter_offset, self.values))
                self._numbered += bool(flat.counters)
                if delivery is _NORMAL and not (cuts or owed):
                    yield Step(leg, data, reply, False, session)
                    continue
                if delivery is Delivery.MERGED:
                    held += data
                    owed.append(Step(leg, None, reply, False, session))
                    continue
                if delivery is Delivery.UNFINISHED:
                    yield Step(leg, held + data[: cuts[0]])
                    return
                start = 0
                for cut in cuts:
                    if cut < len(data):
                        yield Step(leg, held + data[start:cut], pause=True)
                        held, start = b"", cut
                last = Step(leg, held + data[start:], None if delivery is Delivery.UNREAD else reply, False, session)
                if owed:  # the answers come in the order of the merged legs
                    yield owed[0]._replace(data=last.data)
                    yield from owed[1:]
                    last, owed = last._replace(data=None), []
                yield last
                held = b""
        if owed:
            yield owed[0]._replace(data=held)


def _with_resends(times: int, chain: PluginPipeline) -> Iterator[None]:
    for _ in range(times):
        yield
        for _ in range(_MOST_RESENDS):
            if chain.wants_resend:
                yield
