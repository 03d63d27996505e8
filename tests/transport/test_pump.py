"""The pump and the driver, with fake streams, a fake reactor and a fake clock."""

import errno
import os

import pytest

from fakes import RECORDING, FakeClock
from fuzzproto import Plugin
from fuzzproto.extend.pipeline import PluginPipeline
from fuzzproto.replay.player import Outcome, Player
from fuzzproto.replay.recording import Recording
from fuzzproto.session.case import Delivery, Move
from fuzzproto.session.model import Side
from fuzzproto.transport.base import Listener, Stream
from fuzzproto.transport.driver import Driver
from fuzzproto.transport.player_connection import PlayerConnection, Timing
from fuzzproto.transport.pump import Pump
from helpers import yaml_session

TIMING = Timing(reply=2.0, pause=0.1, stall=5.0)
ANSWERS = {b"NAME bob\n": b"200 hello\n", b"TOTAL\n": b"200 zero\n"}


class FakeReactor:
    """A wait passes at once, and moves the clock to when the first watched stream is ready."""

    def __init__(self):
        self.clock, self.streams, self.readers, self.writers = FakeClock(), [], set(), set()
        self.addReader, self.removeReader = self.readers.add, self.readers.discard
        self.addWriter, self.removeWriter = self.writers.add, self.writers.discard

    def doIteration(self, seconds):
        watched = [(self.streams[each.fileno()], each) for each in self.readers if each.fileno() < len(self.streams)]
        due = [stream.inbox[0][0] for stream, _ in watched if stream.inbox]
        if not any(self.streams[each.fileno()].room for each in self.writers):
            self.clock.now = max(self.clock.now, min([*due, self.clock.now + seconds]))
        for stream, watcher in watched:
            if (stream.inbox and stream.inbox[0][0] <= self.clock.now) or (watcher in self.writers and stream.room):
                watcher.doRead()


class FakeStream(Stream):
    """A server that answers each line after a delay. It takes `room` bytes at a time."""

    def __init__(self, reactor, answers=ANSWERS, delay=0.5, room=1000):
        self._clock, self._answers, self._delay, self.room = reactor.clock, answers, delay, room
        self._number, self._line = len(reactor.streams), b""
        self.inbox, self.sent, self.is_closed = [], [], False
        reactor.streams.append(self)

    def fileno(self):
        return self._number

    def send(self, data):
        if not self.room:
            raise BlockingIOError(errno.EAGAIN, "full")
        self.sent.append((self._clock.now, part := bytes(data[: self.room])))
        self._line += part
        if self._line in self._answers:
            self.inbox.append((self._clock.now + self._delay, self._answers[self._line]))
        self._line = b"" if self._line.endswith(b"\n") else self._line
        return len(part)

    def receive(self):
        if not self.inbox or self.inbox[0][0] > self._clock.now:
            raise BlockingIOError
        _, data = self.inbox.pop(0)
        if isinstance(data, OSError):
            raise data
        return data

    def close(self, peer_has_closed):
        self.is_closed = True


def play(reactor, *connectors, moves=RECORDING.clean[0], is_idle=None):
    players, started = [Player(RECORDING.script(0, moves)) for _ in connectors], reactor.clock.now
    report = Driver(Pump(reactor, reactor.clock)).play(list(zip(players, connectors, strict=True)), TIMING, is_idle)
    assert all(stream.is_closed for stream in reactor.streams) and not reactor.readers | reactor.writers
    return [player.outcome for player in players], pytest.approx(reactor.clock.now - started, abs=0.01), report


def test_a_conversation_takes_as_long_as_its_replies():
    reactor = FakeReactor()
    outcomes, seconds, report = play(reactor, lambda: FakeStream(reactor))
    assert (outcomes, seconds, report.waits) == ([Outcome.SUCCEEDED], 1.0, {0: 0.5, 1: 0.5})


def test_connections_overlap_and_each_has_its_own_way_to_the_target():
    reactor = FakeReactor()

    def refused():
        raise ConnectionRefusedError(errno.ECONNREFUSED, "refused")

    outcomes, seconds, _ = play(reactor, lambda: FakeStream(reactor), refused, lambda: FakeStream(reactor, delay=0.7))
    assert (outcomes, seconds) == ([Outcome.SUCCEEDED, Outcome.REFUSED, Outcome.SUCCEEDED], 1.4)


@pytest.mark.parametrize(
    ("answer", "outcome", "seconds"),
    [
        ({}, Outcome.UNANSWERED, 4.0),
        ({b"NAME bob\n": b""}, Outcome.CLOSED, 0.5),
        ({b"NAME bob\n": ConnectionResetError(errno.ECONNRESET, "reset")}, Outcome.RESET, 0.5),
        (ANSWERS | {b"NAME bob\n": b"500 no\n"}, Outcome.REJECTED, 1.0),
    ],
)
def test_a_timeout_a_close_and_a_reset_are_told_apart(answer, outcome, seconds):
    reactor = FakeReactor()
    outcomes, took, _ = play(reactor, lambda: FakeStream(reactor, answer))
    assert (outcomes, took) == ([outcome], seconds)


def test_what_cannot_be_sent_at_once_is_sent_in_order():
    reactor = FakeReactor()
    outcomes, _, _ = play(reactor, lambda: FakeStream(reactor, room=2))
    assert (outcomes, b"".join(data for _, data in reactor.streams[0].sent)) == (
        [Outcome.SUCCEEDED],
        b"NAME bob\nTOTAL\n",
    )


def test_a_peer_that_reads_nothing_is_given_up_on():
    reactor = FakeReactor()
    outcomes, seconds, _ = play(reactor, lambda: FakeStream(reactor, room=0))
    assert (outcomes, seconds) == ([Outcome.UNANSWERED], TIMING.stall)


def test_the_parts_of_a_split_leg_go_out_a_pause_apart():
    reactor = FakeReactor()
    play(reactor, lambda: FakeStream(reactor), moves=(Move(0, 0, (), Delivery.NORMAL, cuts=(4,)),))
    (first, head), (second, tail) = reactor.streams[0].sent
    assert (head, tail, second - first) == (b"NAME", b" bob\n", pytest.approx(TIMING.pause, abs=0.01))


def test_an_idle_target_is_silent_at_once_and_a_busy_one_has_stalled():
    for is_idle, seconds in ((True, 0.0), (False, TIMING.reply)):
        reactor = FakeReactor()

        def look(reactor=reactor, is_idle=is_idle):
            reactor.clock.now += 0.0001
            return is_idle

        outcomes, took, report = play(reactor, lambda reactor=reactor: FakeStream(reactor, {}), is_idle=look)
        assert (outcomes, took, report.stalled) == ([Outcome.UNANSWERED], seconds, not is_idle)


def test_a_client_that_comes_to_the_listener_gets_a_connection():
    reactor = FakeReactor()
    waiting = [(FakeStream(reactor), "peer")]

    class OneClient(Listener):
        def fileno(self):
            return 99

        def arrivals(self):
            while waiting:
                yield waiting.pop()

        def close(self):
            pass

    pump, player = Pump(reactor, reactor.clock), Player(RECORDING.script(0, RECORDING.clean[0]))
    pump.listen(OneClient())
    turns = [pump.turn(1.0, lambda stream, peer: pump.add(PlayerConnection(stream, player, TIMING))) for _ in range(4)]
    assert (turns, player.outcome) == ([True, True, True, False], Outcome.SUCCEEDED)
    assert len(pump.close_finished()) == 1 and not pump.connections and reactor.streams[0].is_closed


def test_a_stream_may_write_to_another_descriptor_than_it_reads_from():
    class Pipes(Stream):
        def fileno(self):
            return incoming

        def write_fileno(self):
            return outgoing

        def send(self, data):
            return os.write(outgoing, data)

        def receive(self):
            return os.read(incoming, 100)

        def close(self, peer_has_closed):
            for descriptor in (incoming, their_output, their_input, outgoing):
                os.close(descriptor)

    (incoming, their_output), (their_input, outgoing) = os.pipe2(os.O_NONBLOCK), os.pipe2(os.O_NONBLOCK)
    recording = Recording(
        [yaml_session(("client", f"{{string: {'a' * 200_000}}}"), ("server", "{string: done}"))], Side.CLIENT, False
    )
    pump, received = Pump(), 0
    pump.add(PlayerConnection(Pipes(), Player(recording.script(0, recording.clean[0])), Timing(9, 9, 9)))
    while (received := received + len(os.read(their_input, 1 << 20))) < 200_000:
        assert pump.turn(9)
    pump.close_all()


def test_a_message_that_a_plugin_drops_does_not_prolong_the_wait_after_a_whole_reply():
    class WithoutPings(Plugin):
        def unwrap(self, message, sender):
            return message.replace(b"ping\n", b"")

    script = RECORDING.script(0, RECORDING.clean[0], PluginPipeline([WithoutPings], Side.CLIENT, 7))
    connection = PlayerConnection(FakeStream(FakeReactor()), Player(script, thorough=True), TIMING)
    connection.start(0.0)
    connection.on_data(RECORDING.replies[0][min(RECORDING.replies[0])].example, 0.0)
    connection.on_data(b"ping\n", 0.0)
    assert connection.deadline == TIMING.pause
