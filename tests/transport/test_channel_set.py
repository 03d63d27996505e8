"""Sessions with several channels, played over streams that are only lists. No packet is sent."""

import errno
import socket
from collections import deque

import pytest
from hypothesis import given
from hypothesis import strategies as st

from conversations import passive_upload, sessions_in, to_client, to_server
from fuzzproto.config.settings import Settings
from fuzzproto.replay.channel_player import ChannelPlayer
from fuzzproto.replay.player import Outcome
from fuzzproto.replay.recording import Recording
from fuzzproto.session.case import Delivery
from fuzzproto.session.model import Side
from fuzzproto.transport.base import Hosts, Stream
from fuzzproto.transport.channels import channel_set, sockets
from fuzzproto.transport.channels.access import ChannelAccess
from fuzzproto.transport.channels.channel_set import ChannelSet
from fuzzproto.transport.channels.connection import ChannelConnection
from fuzzproto.transport.player_connection import Timing
from fuzzproto.transport.proxy import port_forwards
from fuzzproto.transport.tcp import Tcp

TARGET, ELSEWHERE = "127.0.0.5", b"203,0,113,9"


class FtpServer(Stream):
    """The control connection. It also stands in for the sockets of the data channels, and notes all in `seen`."""

    def __init__(self):
        self.seen, self._replies = [], deque()

    def fileno(self):
        return -1

    def send(self, data):
        self.seen.append(bytes(data))
        self._replies.append(b"227 Mode (%s,4,1)\r\n" % ELSEWHERE if data == b"PASV\r\n" else b"150 go\r\n")
        return len(data)

    def receive(self):
        if not self._replies:
            raise BlockingIOError
        return self._replies.popleft()

    def close(self, peer_has_closed):
        pass

    def new_socket(server, *_, **__):
        class DataSocket:
            connect_ex = send = staticmethod(lambda what: server.seen.append(what) or len(what))
            setsockopt = close = listen = staticmethod(lambda *_: None)
            getsockname, type = staticmethod(lambda: (TARGET, 5000)), socket.SOCK_STREAM
            fileno = staticmethod(lambda: -1)

            def recv(self, *_):
                raise BlockingIOError(errno.EAGAIN, "")

            accept = recv

            def shutdown(self, _):
                server.seen.append("closed")
                server._replies.append(b"226 done\r\n")

        return DataSocket()


def played(recording, moves):
    server = FtpServer()
    with pytest.MonkeyPatch.context() as patch:
        for module in (sockets, channel_set):
            patch.setattr(module, "bound_socket", server.new_socket)
        access = ChannelAccess(Tcp(TARGET, 21, TARGET), Settings(), recording.sessions, lambda: server)
        player = ChannelPlayer(recording.script(0, tuple(moves)))
        connection = ChannelConnection(ChannelSet(access, player), player, Timing(1, 1, 1))
        connection.start(0)
        for _ in range(200):
            if not connection.finished and not connection.poll(0):
                connection.silence(0)
    assert connection.finished
    return player.outcome, server.seen


@pytest.fixture
def play(tmp_path):
    """Takes a function that rearranges the five moves: PASV, open, STOR, the content, and close."""
    recording = Recording([passive_upload(tmp_path, announced=b"198,51,100,7")], Side.CLIENT, datagrams=False)
    return lambda arrange: played(recording, arrange(*recording.clean[0]))


@pytest.fixture(scope="module")
def both_modes(tmp_path_factory):
    control, passive, active = to_server(21), to_server(50000, 40001), to_client(50001)
    steps = [(control, b">PASV\r\n"), (control, b"<227 (192,0,2,20,195,80)\r\n"), (passive, b">a"), (passive, None)]
    steps += [(control, b">PORT 192,0,2,10,195,81\r\n"), (control, b"<150 go\r\n"), (active, b"<b"), (active, b">c")]
    return Recording(sessions_in(tmp_path_factory.mktemp("ftp"), *steps, (active, None)), Side.CLIENT, False)


@given(st.lists(st.tuples(st.integers(0, 99), st.sampled_from(list(Delivery)[:3])), max_size=12))
def test_any_order_of_moves_comes_to_an_end_and_reaches_only_the_target(both_modes, picks):
    (clean,) = both_modes.clean
    _, seen = played(both_modes, [clean[at % len(clean)]._replace(delivery=delivery) for at, delivery in picks])
    assert {each for each in seen if isinstance(each, tuple)} <= {OPENED}


PASV, STOR, CONTENT, OPENED = b"PASV\r\n", b"STOR a\r\n", b"one\r\ntwo\r\n", (TARGET, 1025)


def test_an_announced_port_is_followed_on_the_targets_host_and_never_on_the_announced_or_recorded_one(play):
    assert play(lambda *moves: moves) == (Outcome.SUCCEEDED, [PASV, OPENED, STOR, CONTENT, "closed"])


def test_a_channel_can_be_opened_twice_late_or_never_and_closed_early(play):
    def seen(arrange):
        return play(arrange)[1]

    assert seen(lambda pasv, opening, *_: (pasv, opening._replace(times=2))) == [PASV, OPENED, OPENED]
    assert seen(lambda pasv, opening, stor, *_: (pasv, stor, opening)) == [PASV, STOR, OPENED]
    assert seen(lambda pasv, _, stor, __, close: (pasv, stor, close)) == [PASV, STOR]
    assert seen(lambda pasv, opening, stor, content, close: (pasv, opening, close, stor, content)) == [
        *(PASV, OPENED, "closed", STOR)
    ]


def test_a_channel_that_was_never_announced_is_not_opened_and_the_conversation_goes_on(play):
    assert play(lambda _, opening, stor, content, close: (opening, content, stor)) == (Outcome.SUCCEEDED, [STOR])


def test_legs_of_two_channels_are_not_merged(play):
    _, seen = play(lambda pasv, _, stor, content, close: (pasv, stor._replace(delivery=Delivery.MERGED), content))
    assert seen == [PASV, STOR, OPENED, CONTENT]


def test_only_the_peer_may_come_to_a_port_that_we_have_announced():
    class Listening:
        def accept(self):
            return stranger, ("203.0.113.9", 4000)

    with socket.socket() as stranger:
        assert sockets.accept_peer(Listening(), Hosts("10.0.0.1", "10.0.0.2")) is None and stranger.fileno() == -1


def test_the_proxy_follows_a_port_on_the_announcers_host_and_names_its_own_address(monkeypatch):
    destinations = []

    class Recorded:
        fileno = staticmethod(lambda: -1)

        def __init__(self, host, port, address):
            self.listener = lambda *_: self
            self.connector = lambda _: destinations.append((address, port))

    monkeypatch.setattr(port_forwards, "Tcp", Recorded)
    monkeypatch.setattr(port_forwards, "Udp", type("RecordedUdp", (Recorded,), {}))
    forwards = port_forwards.PortForwards(set(), lambda _: None)
    hosts = {Side.CLIENT: Hosts("127.0.0.1", "127.0.0.1"), Side.SERVER: Hosts("10.0.0.1", "10.0.0.2")}
    told = forwards.rewritten(b"227 Mode (%s,195,80)\r\n" % ELSEWHERE, Side.SERVER, hosts, 1)
    assert set(destinations) == {("10.0.0.2", 50000)}
    assert told == b"227 Mode (127,0,0,1,%d,%d)\r\n" % divmod(forwards.forwards[0].own_port, 256)


def test_the_answer_on_the_control_channel_is_awaited_rather_than_the_download(tmp_path):
    control, data = to_server(21), to_server(50000, 40001)
    steps = [
        (control, b">EPSV\r\n"),
        (control, b"<229 (|||50000|)\r\n"),
        (control, b">RETR a\r\n"),
        (data, b"<content"),
    ]
    recording = Recording(sessions_in(tmp_path, *steps, (control, b"<226 done\r\n")), Side.CLIENT, False)
    assert [reply.example[:3] for reply in recording.replies[0].values()] == [b"229", b"226"]
