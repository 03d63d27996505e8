"""The URLs of serial lines and groups, and the guard for groups. Nothing is sent."""

import errno
import os
import socket
from dataclasses import replace

import pytest
import serial

from fakes import RECORDING
from fuzzproto.config.settings import Settings
from fuzzproto.errors import JobError
from fuzzproto.replay.player import Player
from fuzzproto.transport.player_connection import PlayerConnection, Timing
from fuzzproto.transport.registry import parse_url
from fuzzproto.transport.serial_line import LineSettings, SerialLine
from fuzzproto.transport.serial_port import _SerialStream

GROUPS = ["239.1.2.3", "224.0.0.251", "255.255.255.255", "[ff02::fb]", "[ff0e::1]", "[::ffff:239.1.2.3]"]


@pytest.mark.parametrize(
    ("query", "line"),
    [
        ("", LineSettings(9600, 8, "N", 1)),
        ("?baud=19200&format=7e2", LineSettings(19200, 7, "E", 2)),
        ("?bytesize=5&parity=odd&stopbits=1.5", LineSettings(9600, 5, "O", 1.5)),
    ],
)
def test_line_settings(query, line):
    port = parse_url(f"serial:///dev/ttyUSB0{query}")
    assert port.line == line and parse_url(str(port)) == port


@pytest.mark.parametrize(
    ("query", "named"),
    [("baud=0", "baud"), ("baud=fast", "baud"), ("parity=X", "parity"), ("format=9N1", "8N1"), ("speed=1", "'speed'")],
)
def test_a_bad_parameter_is_named(query, named):
    with pytest.raises(JobError, match=f"needs [^;]*{named}"):
        parse_url(f"serial:///dev/ttyUSB0?{query}")


def test_a_device_without_permission_is_named(monkeypatch):
    def refuse(*_, **__):
        raise serial.SerialException(errno.EACCES, "could not open port")

    monkeypatch.setattr(serial, "Serial", refuse)
    with pytest.raises(JobError, match=r"permission denied.*dialout"):
        parse_url("serial://device").connector(Settings())


def test_a_slower_line_gets_shorter_messages():
    assert [parse_url(f"serial://x?baud={baud}").largest_message for baud in (300, 9600, 115200)] == [300, 1920, 8200]


def test_the_wait_for_a_reply_begins_when_the_request_has_left():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        line = SerialLine(os.dup(ours.fileno()), byte_time=1.0, gap=4.0)
        player = Player(RECORDING.script(0, RECORDING.clean[0][:1]))
        connection = PlayerConnection(_SerialStream(line), player, Timing(0.1, 0.1, 0.1))
        connection.start(0.0)
        assert connection.deadline == line.busy_until + line.gap > len(theirs.recv(99))
        connection.close()
        line.close()


@pytest.mark.parametrize("group", GROUPS)
def test_a_group_stays_on_loopback_without_permission(group):
    transport, allowed = parse_url(f"udp://{group}:5353"), Settings(allow_public=True)
    assert transport.checked(Settings()).interface == "lo"
    assert transport.checked(replace(allowed, isolate=True)).interface == "lo"
    assert not transport.checked(allowed).is_local
    with pytest.raises(JobError, match="--allow-public"):
        transport.checked(Settings(source="10.0.0.5"))


@pytest.mark.parametrize("url", ["udp://0xef.1.2.3:9", "dtls://239.1.2.3:9", "udp://[ff02::fb%wlan9]:9"])
def test_no_other_spelling_gets_past_the_guard(url, monkeypatch):
    monkeypatch.setattr(socket, "if_nameindex", lambda: [(1, "lo"), (2, "wlan9")])
    with pytest.raises(JobError, match="--allow-public"):
        parse_url(url).checked(Settings())


def test_the_recorded_source_port_never_makes_us_our_own_target():
    local, six = (parse_url(url).checked(Settings()) for url in ("udp://127.0.0.1:123", "udp://[::1]:123"))
    assert local.from_port(123).source == ("127.0.0.2", 123) and six.from_port(123) is None
