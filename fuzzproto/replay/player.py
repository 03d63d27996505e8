"""One side of one connection, as a machine that takes events and returns actions. It does no I/O and has no clock."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from enum import Enum, StrEnum, auto
from itertools import accumulate
from typing import Any, NamedTuple, Protocol

from fuzzproto.extend.pipeline import PluginPipeline
from fuzzproto.extend.plugin import Verdict
from fuzzproto.replay.plain_replies import whole_reply

GREETING = -1  # the leg of a step that waits for the peer to speak first
_LARGEST_SURPLUS = 1 << 18  # a reply is read this far past its usual size, and then counts as whole
_KEPT_OF_UNEXPECTED = 1 << 16  # bytes that come while no reply is awaited


Tap = Callable[[bool, bytes], None]  # is told of all bytes, and whether we sent them


class Outcome(StrEnum):
    SUCCEEDED = "succeeded"
    REJECTED = "rejected"
    UNANSWERED = "unanswered"
    CLOSED = "closed"
    RESET = "reset"
    REFUSED = "refused"
    HUNG = "hung"
    CRASHED = "crashed"
    UNPROVEN = "unproven"  # complete on the wire, but the evidence that the user asked for did not come
    UNREACHED = "unreached"  # the mutated message lay behind a step that failed


class Expected(Protocol):
    """What the peer says next."""

    @property
    def example(self) -> bytes: ...

    @property
    def timeout(self) -> float: ...

    @property
    def is_delayed(self) -> bool:
        """Whether it comes from a timer, so that an idle peer may still send it."""

    @property
    def channel(self) -> int: ...

    @property
    def messages(self) -> Sequence[bytes]:
        """As recorded. There are none if any request may come."""

    def end(self, data: bytes, packets: int) -> int | None: ...

    def resembles(self, data: bytes, request: bytes = b"") -> bool: ...


class Step(NamedTuple):
    """Sends `data`, if there is any. Then waits for `reply`, or pauses, or goes straight on. A reply ends a pause."""

    leg: int
    data: bytes | None
    reply: Expected | None = None
    pause: bool = False
    session: int = 0


class Script(Protocol):
    keeps_surplus: bool  # what follows a whole message is the start of the next, rather than noise
    pipeline: PluginPipeline | None
    datagrams: bool

    @property
    def next_step(self) -> Callable[[], Step | None]: ...

    def heard(self, reply: Any, data: bytes, packet_ends: Sequence[int]) -> None:
        """The usual answer to the last step has come."""

    def note_silence(self) -> None:
        """The wait that is about to end is ending because the peer has nothing to say."""


class Then(Enum):
    WAIT = auto()
    LINGER = auto()  # the answer looks whole, but wait a moment for more
    PAUSE = auto()
    CLOSE = auto()


class Action(NamedTuple):
    packets: Sequence[bytes]
    then: Then
    timeout: float = 0.0
    is_delayed: bool = False  # see `Expected`


class Exchange(NamedTuple):
    leg: int
    sent: bytes
    received: bytes
    packets: int
    outcome: Outcome
    verdict: Verdict | None = None  # a plugin's
    session: int = 0


# Made once, since looking up a member of an enum or making a named tuple costs as much as several lines.
_SUCCEEDED, _UNANSWERED, _WAIT = Outcome.SUCCEEDED, Outcome.UNANSWERED, Then.WAIT
_NO_STEP, _CLOSE = Step(GREETING, None), Action((), Then.CLOSE)


class Player:
    """The first thing that goes otherwise than usual is the outcome, but the script is played to its end.

    A `thorough` player is for learning: it lingers after each answer, and never stops waiting for answers.
    """

    _MOST_SILENCES = 3  # in a row; after that the rest is sent without waiting

    def __init__(self, script: Script, thorough: bool = False, tap: Tap | None = None) -> None:
        self.outcome = _SUCCEEDED
        self.exchanges: list[Exchange] = []
        self.responsive = False  # whether the last wait ended with an answer
        self.stalled_at: int | None = None  # the leg from which on nothing was answered
        self.script, self._thorough, self._tap = script, thorough, tap
        self._step = _NO_STEP
        self._buffer = b""
        self._packet_ends: list[int] = []
        self._unwrapped: list[bytes] = []  # messages in the buffer that the plugins have yet to read
        self._silences = 0
        self._whole_at = 0  # where the answer first looked whole, while we linger
        self._ended = False

    @property
    def first_answer(self) -> Outcome | None:
        """How the first leg that we sent and waited for went. A greeting says little about a server's health."""
        for exchange in self.exchanges:
            if exchange.leg != GREETING:
                return exchange.outcome
        return None

    @property
    def has_heard(self) -> bool:
        """Whether any bytes have come, or a wait has ended."""
        return bool(self.exchanges or self._buffer)

    @property
    def unexpected(self) -> bytes:
        """What has come after the last awaited reply."""
        return self._buffer if self._packet_ends else b""

    @property
    def is_pausing(self) -> bool:
        """Whether the peer owes nothing just now."""
        return self._ended or self._step.pause

    def start(self) -> Action:
        return self._advance()

    def start_over(self) -> None:
        """For further steps of the script, once the earlier ones are through."""
        self.outcome, self.exchanges, self.stalled_at = _SUCCEEDED, [], None
        self._buffer, self._packet_ends, self._unwrapped = b"", [], []
        self._silences, self._ended = 0, False

    def received(self, data: bytes) -> Action | None:
        """Returns None when the wait goes on as before."""
        reply = self._step.reply
        limit = _LARGEST_SURPLUS + len(reply.example) if reply else _KEPT_OF_UNEXPECTED
        if len(self._buffer) < limit:
            if self._tap:
                self._tap(False, data)
            if (pipeline := self.script.pipeline) and pipeline.unwrappers:
                messages = list(filter(None, pipeline.unwrapped(data, self.script.datagrams)))
                if not (data := b"".join(messages)):
                    return None
                self._unwrapped += messages
            self._buffer += data
            self._packet_ends.append(len(self._buffer))
        if reply is None:
            return None
        end = len(self._buffer) if len(self._buffer) >= limit else self._end_of(reply)
        if end is None:
            return None
        if self._thorough and len(self._buffer) < limit:
            self._whole_at = self._whole_at or end
            return Action((), Then.LINGER)
        self._conclude(reply, end, _UNANSWERED)
        return self._advance()

    def own_packets(self) -> Sequence[bytes]:
        """What the plugins send besides the legs. Ask for it whenever `received` has given no packets."""
        packets = self.script.pipeline.take_own_packets() if self.script.pipeline else ()
        if self._tap:
            for packet in packets:
                self._tap(True, packet)
        return packets

    def silence(self, why: Outcome = _UNANSWERED) -> Action:
        """Nothing more is coming for now."""
        if reply := self._step.reply:
            end = self._end_of(reply) if self._is_multiplexed else None
            self._conclude(reply, end or len(self._buffer), why)
        return self._advance()

    def stop_lingering(self) -> Action:
        """The peer never pauses, so what has come since its answer looked whole is no part of that answer."""
        if not self._is_multiplexed:
            self._buffer = self._buffer[: self._whole_at]
        return self.silence()

    def closed(self, how: Outcome) -> None:
        """The connection has ended, or could not be made."""
        if reply := self._step.reply:
            self._conclude(reply, len(self._buffer), how)
        if how is Outcome.REFUSED or (not self._ended and self.script.next_step()):
            self.outcome = how if self.outcome is _SUCCEEDED else self.outcome
            self.responsive = False

    @property
    def _is_multiplexed(self) -> bool:
        """Then a message may come before its turn, and is kept for the reply that it belongs to."""
        return bool(self.script.pipeline and self.script.pipeline.is_multiplexed)

    def _end_of(self, reply: Expected) -> int | None:
        """If a plugin delimits the reply, this moves its messages to the front of the buffer."""
        if not (self.script.pipeline and (plugin := self.script.pipeline.delimiter)):
            return reply.end(self._buffer, len(self._packet_ends))
        if not (indexes := whole_reply(self._unwrapped, reply.messages, plugin)):
            return None
        others = dict(enumerate(self._unwrapped))
        own = [others.pop(at) for at in indexes]
        self._unwrapped = [*own, *others.values()]
        self._buffer = b"".join(self._unwrapped)
        return sum(map(len, own))

    def _conclude(self, reply: Expected, end: int, lacking: Outcome) -> None:
        leg, sent, _, _, session = self._step
        pipeline, verdict = self.script.pipeline, None
        data = self._buffer[:end] if pipeline and pipeline.delimiter else self._buffer
        if not data:
            outcome = lacking
            if pipeline and self._thorough:  # silence after a mutated leg says nothing about the login
                verdict = pipeline.verdict_on_silence()
            self._silences += 1
            self.stalled_at = leg if self.stalled_at is None else self.stalled_at
        else:
            is_usual = reply.resembles(data, sent or b"")
            if pipeline and (verdict := pipeline.read(self._for_plugins(pipeline, end), reply.messages)):
                is_usual = verdict.word != "reject"
            outcome = _SUCCEEDED if is_usual else Outcome.REJECTED
            self._silences, self.stalled_at = 0, None
            if outcome is _SUCCEEDED or self._thorough:
                self.script.heard(reply, data, self._packet_ends)
        if self.outcome is _SUCCEEDED:
            self.outcome = outcome
        self.responsive = bool(data)
        self.exchanges.append(Exchange(leg, sent or b"", data, len(self._packet_ends), outcome, verdict, session))
        self._buffer, self._packet_ends, self._whole_at = self._buffer[end:], [], 0

    def _for_plugins(self, pipeline: PluginPipeline, end: int) -> list[bytes]:
        messages, self._unwrapped = self._unwrapped, []
        if pipeline.delimiter:
            count = bisect_right(list(accumulate(map(len, messages))), end)
            self._unwrapped = messages[count:]
            return messages[:count]
        if self.script.keeps_surplus:
            return [self._buffer[:end]]
        return messages if pipeline.unwrappers else [self._buffer]

    def _prepare(self, step: Step) -> None:
        """What is left of the last answer says nothing about a new leg."""
        if step.data is not None and self._step.reply and not self.script.keeps_surplus and not self._is_multiplexed:
            self._buffer, self._unwrapped = b"", []

    def _advance(self) -> Action:
        packets: list[bytes] = []
        while not self._ended and (step := self.script.next_step()):
            if self.script.pipeline:
                packets += self.own_packets()
            self._prepare(step)
            if step.data is not None:
                packets.append(step.data)
                if self._tap:
                    self._tap(True, step.data)
                self.responsive = False
            reply = step.reply if self._thorough or self._silences < self._MOST_SILENCES else None
            self._step = step if reply is step.reply else step._replace(reply=None)
            if reply:
                end = self._end_of(reply) if self._buffer and (not self._thorough or self._is_multiplexed) else None
                if end is None:
                    return Action(packets, Then.PAUSE if step.pause else _WAIT, reply.timeout, reply.is_delayed)
                self._conclude(reply, end, _UNANSWERED)
            elif step.pause:
                return Action(packets, Then.PAUSE)
        self._ended, self._step = True, _NO_STEP
        # Closing at once could reset the connection before the peer has read the last bytes.
        return Action(packets, Then.PAUSE) if packets else _CLOSE
