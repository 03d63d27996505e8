"""DTLS between two layers in memory, and under the pump with a stream that loses datagrams."""

import socket

import pytest

from fakes import RECORDING
from fuzzproto.replay.player import Outcome, Player
from fuzzproto.transport.connection import Connection
from fuzzproto.transport.driver import Driver
from fuzzproto.transport.dtls_layer import LARGEST_RECORD, DtlsContext, DtlsLayer, PreSharedKey
from fuzzproto.transport.player_connection import Timing
from fuzzproto.transport.pump import Pump
from fuzzproto.transport.sockets import SocketStream

PSK = PreSharedKey(b"sesame", b"sensor")
HELLO_VERIFY_REQUEST = 3


def pair(client_psk=PSK):
    return DtlsLayer(DtlsContext(False, client_psk, [])), DtlsLayer(DtlsContext(True, PSK, []))


def shake_hands(client, server):
    """Returns the server's datagrams."""
    answers = []
    client.decode(b"")
    while flight := client.encode():
        for datagram in flight:
            server.decode(datagram)
        for datagram in server.encode():
            answers.append(datagram)
            client.decode(datagram)
    return answers


class Collector(Connection):
    on_open = on_flushed = on_end = lambda *_: None

    def on_data(self, data, now):
        self.messages.append(data)


def test_the_server_asks_for_a_cookie_first():
    client, server = pair()
    assert shake_hands(client, server)[0][13] == HELLO_VERIFY_REQUEST and client.established and server.established


@pytest.mark.parametrize("psk", [PSK._replace(key=b"other"), PSK._replace(identity=b"other")])
def test_another_key_or_identity_does_not_get_in(psk):
    client, server = pair(psk)
    shake_hands(client, server)
    assert not server.established and client.error and server.error


def test_each_record_of_a_datagram_is_a_message():
    client, server = pair()
    shake_hands(client, server)
    ours, theirs = socket.socketpair(type=socket.SOCK_DGRAM)
    with ours, theirs:
        theirs.send(b"".join([*server.encode(b"one"), *server.encode(b"two"), *server.close()]))
        connection = Collector(SocketStream(ours, datagrams=True))
        connection.layer, connection.messages = client, []
        connection.poll(0)
    assert connection.messages == [b"one", b"two"] and client.ended


def test_the_largest_message_is_one_datagram_and_a_larger_one_is_not_cut():
    client, server = pair()
    shake_hands(client, server)
    assert client.encode(bytes(LARGEST_RECORD + 1)) == []
    (datagram,) = client.encode(bytes(LARGEST_RECORD))
    assert server.decode(datagram) == bytes(LARGEST_RECORD)


def test_a_client_that_starts_over_from_the_same_port_ends_its_old_session():
    client, server = pair()
    shake_hands(client, server)
    shake_hands(pair()[0], server)
    assert server.ended


class LossyStream(SocketStream):
    """The server behind it answers at once, except to the datagram that is lost."""

    def __init__(self, sock, far_end, lost):
        super().__init__(sock, datagrams=True)
        self.layer, self._server = pair()
        self._far_end, self._until_loss = far_end, lost

    def send(self, data):
        self._until_loss -= 1
        if self._until_loss:
            answers = {b"NAME bob\n": b"200 hello\n", b"TOTAL\n": b"200 zero\n"}
            for datagram in self._server.encode(answers.get(self._server.decode(data), b"")):
                self._far_end.send(datagram)
        return len(data)


@pytest.mark.parametrize("lost", [1, pytest.param(2, marks=pytest.mark.slow), 3])
def test_a_lost_flight_is_sent_again(lost):
    """OpenSSL keeps this timer itself, by the real clock, so it takes a second."""
    ours, theirs = socket.socketpair(type=socket.SOCK_DGRAM)
    ours.setblocking(False)
    player = Player(RECORDING.script(0, RECORDING.clean[0]))
    with theirs:
        Driver(Pump()).play([(player, lambda: LossyStream(ours, theirs, lost))], Timing(0.2, 0.01, 0.25))
    assert player.outcome is Outcome.SUCCEEDED and len(player.exchanges) >= 2
