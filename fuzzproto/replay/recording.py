"""Recorded sessions as scripts: a straight line of moves, each followed by the reply that it had."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Protocol, TypeVar

from fuzzproto.extend.pipeline import PluginPipeline
from fuzzproto.replay.channel_plan import channel_plans
from fuzzproto.replay.player import GREETING, Step
from fuzzproto.replay.reply import Reply
from fuzzproto.session.case import Delivery, Move, Moves, clean_moves
from fuzzproto.session.lost_echoes import without_lost_echoes
from fuzzproto.session.model import Address, ChannelAction, Echo, Leg, Port, Session, Side, TransportType, joined
from fuzzproto.session.render import FlatMessage, flattened_legs

_MOST_RESENDS = 4
_NORMAL = Delivery.NORMAL
_Item = TypeVar("_Item")


# Is told of each leg before it is sent: its bytes, and those of its leaves without the plugins' work.
RenderListener = Callable[[Move, bytes, Sequence[bytes]], None]


class Endpoints(Protocol):
    """The live addresses and ports of one conversation."""

    def host(self, side: Side) -> str: ...

    def own_port(self, session: int, channel: int) -> int: ...


class Recording:
    """The sessions, prepared for playing one side. It never changes; the `with_` methods return a revised copy."""

    def __init__(self, sessions: Sequence[Session], side: Side, datagrams: bool) -> None:
        self.sessions, self.side, self.datagrams = tuple(sessions), side, datagrams
        self.is_modelled = all(leg.name for session in sessions for leg in session.legs)
        self.uses_channels = any(session.uses_channels for session in sessions)
        self.channel_plans = tuple(map(channel_plans, sessions)) if self.uses_channels else ()
        self.clean = clean_moves(sessions, side)
        self.flat_legs = flattened_legs(sessions)
        self.ordinals = tuple(map(self._numbered_legs, range(len(sessions))))
        # For each session, by a leg that we send: what the peer says next.
        self.replies: tuple[Mapping[int, Reply], ...] = tuple(map(self._recorded_replies, range(len(sessions))))

    def name(self, session: int, leg: int) -> str:
        return f"session {session + 1}, leg {leg + 1}" if len(self.sessions) > 1 else f"leg {leg + 1}"

    def with_replies(self, session: int, replies: Mapping[int, Reply]) -> "Recording":
        revised = copy(self)
        revised.replies = _with_item(self.replies, session, replies)
        return revised

    def with_leg(self, session: int, index: int, leg: Leg) -> "Recording":
        """Takes the same bytes with other tokens, unless the plugins could not work with those."""
        old = self.sessions[session]
        if leg == old.legs[index] or not (new := FlatMessage(leg)).suits_plugins_of(self.flat_legs[session][index]):
            return self
        revised = copy(self)
        revised.sessions = _with_item(self.sessions, session, replace(old, legs=_with_item(old.legs, index, leg)))
        flat_legs = _with_item(self.flat_legs[session], index, new)
        revised.flat_legs = _with_item(self.flat_legs, session, flat_legs)
        if leg.send != old.legs[index].send:
            revised.clean = clean_moves(revised.sessions, self.side)
        revised.ordinals = _with_item(self.ordinals, session, revised._numbered_legs(session))
        legs = revised.sessions[session].legs
        for later, flat in enumerate(self.flat_legs[session]):
            if any(echo.leg == index for _, echo in flat.echoes):
                tokens = without_lost_echoes(legs[later].tokens, legs)
                revised = revised.with_leg(session, later, replace(legs[later], tokens=tokens))
        return revised

    def with_legs(self, session: int, legs: Sequence[Leg]) -> "Recording":
        """Takes the same conversation with other tokens, and expects its recorded replies again."""
        revised = self
        for index, leg in enumerate(legs):
            revised = revised.with_leg(session, index, leg)
        return revised.with_replies(session, revised._recorded_replies(session))

    def merged_within_channels(self, moves: Moves) -> Moves:
        """Only bytes for one channel fit into one packet. Other moves that are to be merged just follow at once."""

        def deliverable(move: Move, following: Move) -> Move:
            first, second = (self.sessions[each.session].legs[each.leg] for each in (move, following))
            can_merge = first.channel == second.channel and not first.action and not second.action
            return (
                move._replace(delivery=Delivery.UNREAD) if move.delivery is Delivery.MERGED and not can_merge else move
            )

        return tuple(map(deliverable, moves, moves[1:] + moves[-1:]))

    def _numbered_legs(self, session: int) -> dict[int, int]:
        numbered = (move.leg for move in self.clean[session] if self.flat_legs[session][move.leg].counters)
        return {leg: ordinal for ordinal, leg in enumerate(numbered)}

    def _recorded_replies(self, session: int) -> dict[int, Reply]:
        flat_legs = self.flat_legs[session]
        wanted: dict[int, set[Echo]] = {}
        for flat in flat_legs:
            for _, echo in flat.echoes:
                wanted.setdefault(echo.leg, set()).add(echo)
        recorded = self.sessions[session]
        legs = recorded.legs
        ours = [index for index, leg in enumerate(legs) if leg.sender is self.side]
        replies = {}
        for leg, following in pairwise([GREETING, *ours, len(legs)]):
            if not (theirs := [index for index in range(leg + 1, following) if not legs[index].action]):
                continue
            # A server will not answer what is never sent, but a client may make its next request all the same.
            if self.side is Side.CLIENT and leg != GREETING and not legs[leg].send:
                continue
            # A reply is on one channel: one that gives a value which we need, or else the first, which tends to be
            # the one that is used again.
            channels = {legs[index].channel for index in theirs}
            needed = {legs[index].channel for index in theirs if index in wanted or flat_legs[index].endpoints}
            channel = min(needed or channels)
            theirs = [index for index in theirs if legs[index].channel == channel]
            datagrams = recorded.channel(channel).transport.has_datagrams if channel else self.datagrams
            echoes = [echo for index in theirs for echo in wanted.get(index, ())]
            reply = Reply.recorded([(index, flat_legs[index]) for index in theirs], datagrams, echoes, channel)
            if recorded.transport is TransportType.IP and len(layers := legs[theirs[0]].tokens) > 1:
                reply = replace(reply, header=len(joined(layers[:1]))).like([reply.example])
            replies[leg] = reply
        return replies

    def script(
        self,
        session: int,
        moves: Moves,
        pipeline: PluginPipeline | None = None,
        on_render: RenderListener | None = None,
    ) -> "RecordedScript":
        return RecordedScript(MoveRenderer(self, pipeline, on_render), session, moves)


def _with_item(items: tuple[_Item, ...], index: int, item: _Item) -> tuple[_Item, ...]:
    return (*items[:index], item, *items[index + 1 :])


def plugin_seed(case_seed: int | None, connection: int) -> str | None:
    """Each connection of a case gets random values of its own."""
    return None if case_seed is None else f"{case_seed} {connection}"


class RecordedScript:
    keeps_surplus = False

    def __init__(self, renderer: "MoveRenderer", session: int, moves: Moves) -> None:
        greeting = renderer.recording.replies[session].get(GREETING)
        self.pipeline, self.datagrams = renderer.pipeline, renderer.recording.datagrams
        self.renderer = renderer
        self.next_step: Callable[[], Step | None] = partial(next, renderer.steps(moves, greeting, session), None)

    def follow(self, steps: Iterator[Step]) -> None:
        """These come in the place of the moves."""
        self.next_step = partial(next, steps, None)

    def heard(self, reply: Reply, data: bytes, packet_ends: Sequence[int]) -> None:
        if reply.echoes:
            self.renderer.learn(reply, data, packet_ends)

    def note_silence(self) -> None:
        pass


class MoveRenderer:
    """Turns moves into steps, with what one connection has taught so far."""

    def __init__(
        self, recording: Recording, pipeline: PluginPipeline | None, on_render: RenderListener | None = None
    ) -> None:
        self.echoed: dict[Echo | Port | Address, bytes] = {}
        self.ports: dict[int, int] = {}  # that the peer has announced, by channel
        self.last_announced = 0  # the channel, by either side
        self.endpoints: Endpoints | None = None
        self.values: Mapping[str, bytes] | None = None  # for named tokens, from a model
        self.recording, self.pipeline, self._on_render = recording, pipeline, on_render
        self._numbered = 0  # legs with a counter that have been sent

    def learn(self, reply: Reply, data: bytes, packet_ends: Sequence[int]) -> None:
        values = reply.echoed(data, packet_ends)
        self.echoed.update(values.items())
        for echo, token in reply.ports.items():
            assert token.codec and isinstance(token.rule, Port)
            self.ports.pop(token.rule.channel, None)
            if (decoded := token.codec.decode(values.get(echo, b""))) and 0 < decoded[0] < 1 << 16:
                self.ports[token.rule.channel], self.last_announced = decoded[0], token.rule.channel

    def steps(self, moves: Moves, greeting: Reply | None = None, first_session: int = 0) -> Iterator[Step]:
        """Renders each leg only when its turn comes, since it may echo the answer before it."""
        if greeting:
            yield Step(GREETING, None, greeting, False, first_session)
            if self.pipeline and not self.pipeline.has_heard:  # what a plugin calculates tends to start from it
                return
        recording, pipeline, held = self.recording, self.pipeline, b""
        owed: list[Step] = []
        for move in recording.merged_within_channels(moves) if recording.uses_channels else moves:
            session, leg, edits, delivery, cuts, times, omitted = move
            edits = move.changes if omitted else edits
            flat, reply = recording.flat_legs[session][leg], recording.replies[session].get(leg)
            for _ in _with_resends(times, pipeline) if pipeline else range(times):
                counter_offset = self._numbered - recording.ordinals[session].get(leg, 0) if flat.counters else 0
                if flat.endpoints and self.endpoints:
                    self._fill_in(self.endpoints, session, flat)
                if pipeline and recording.uses_channels:
                    pipeline.use_channel(
                        recording.sessions[session].legs[leg].channel, is_new=flat.action is ChannelAction.OPEN
                    )
                if pipeline and not flat.action:
                    data = pipeline.render(flat, edits, self.echoed, counter_offset, self.values)
                else:
                    data = flat.render(edits, self.echoed, counter_offset, self.values)
                if self._on_render:
                    self._on_render(move, data, flat.resolve(edits, self.echoed, counter_offset, self.values))
                if flat.counters:
                    self._numbered += 1
                if delivery is _NORMAL and not (cuts or owed):
                    yield Step(leg, data, reply, False, session)
                    continue
                if delivery is Delivery.MERGED:
                    held += data
                    owed.append(Step(leg, None, reply, False, session))
                    continue
                if delivery is Delivery.UNFINISHED:
                    yield Step(leg, held + data[: cuts[0]], session=session)
                    return
                start = 0
                for cut in cuts:
                    if cut < len(data):
                        yield Step(leg, held + data[start:cut], pause=True, session=session)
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

    def _fill_in(self, endpoints: Endpoints, session: int, flat: FlatMessage) -> None:
        for _, leaf in flat.endpoints:
            if isinstance(rule := leaf.rule, Address):
                self.echoed[rule] = rule.form.encode_host(endpoints.host(rule.side))
            elif isinstance(rule, Port) and leaf.codec:
                self.echoed[rule] = leaf.codec.encode(endpoints.own_port(session, rule.channel))
                self.last_announced = rule.channel


def _with_resends(times: int, pipeline: PluginPipeline) -> Iterator[None]:
    for _ in range(times):
        yield
        for _ in range(_MOST_RESENDS):
            if pipeline.wants_resend:
                yield
