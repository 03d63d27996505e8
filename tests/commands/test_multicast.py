"""Targets that listen on a group. All traffic stays on loopback, in the tests' own network namespace."""

import subprocess
import sys
from pathlib import Path

import pytest

from fuzzproto.session.model import TransportType
from helpers import fixed, fuzz, fuzzproto, refusal, session_file, slow

pytestmark = pytest.mark.usefixtures("network")
PING = (b">PING\n", b"<PONG hops 1\n")
RESPONDER = """
import os, socket, sys
group, port = sys.argv[1], int(sys.argv[2])
server, other = socket.socket(type=socket.SOCK_DGRAM), socket.socket(type=socket.SOCK_DGRAM)
server.bind((group, port))
other.bind(("127.0.0.7", 0))
server.setsockopt(socket.IPPROTO_IP, 12, 1)  # IP_RECVTTL
if group != "255.255.255.255":
    server.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, socket.inet_aton(group) + bytes([127, 0, 0, 1]))
while True:
    data, ((_, _, hops),), _, peer = server.recvmsg(999, 99)
    os.abort() if data == b"!die\\n" else other.sendto(b"PONG hops %d\\n" % hops[0], peer)
"""


def datagrams(*messages):
    return session_file(*messages, transport=TransportType.UDP)


@pytest.mark.parametrize("group", ["239.255.0.9", *slow("255.255.255.255")])
def test_an_answer_from_another_address_counts_and_a_finding_is_reproduced(group):
    Path("responder.py").write_text(RESPONDER)
    command = ["--", sys.executable, "-I", "-S", "responder.py", group, "{port}"]
    target, cases = ["--target", f"udp://{group}:{{port}}"], fixed('leg: 1, text: "PING\\n"', 'leg: 1, text: "!die\\n"')
    assert "hops 1" in fuzzproto("replay", datagrams(*PING), *target, *command, status=0).stdout
    assert fuzz(datagrams(*PING), *cases, *target, *command, status=1)["outcomes"]["succeeded"] == 1
    assert subprocess.run([sys.executable, "-I", "-S", "run/findings/1/repro.py", *command]).returncode == 1


@pytest.mark.parametrize(("group", "host"), [("224.0.1.187", "224.0.1.187"), ("ff02::fd", "[ff02::fd]")])
def test_isolation_has_routes_for_a_real_server(group, host):
    Path("echo").write_text("#!/bin/sh\nhead -n 1 >/dev/null; echo PONG hops 1\n")
    address = f"UDP6-RECVFROM:{{port}},ipv6-join-group={host}:lo" if ":" in group else ""
    address = address or f"UDP4-RECVFROM:{{port}},ip-add-membership={group}:0.0.0.0"
    command = ["--isolate", "--", "socat", f"{address},fork", "EXEC:sh echo"]
    fuzzproto("replay", datagrams(*PING), "--target", f"udp://{host}:{{port}}", *command, status=0)


def test_a_client_on_the_port_of_the_group_is_answered_there_and_does_not_hear_itself():
    reusing = "server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)\nserver.bind"
    source = RESPONDER.replace("server.bind", reusing).replace("hops[0], peer)", "hops[0], (group, port))")
    Path("responder.py").write_text(source.replace("    os.abort()", "    if data[:4] != b'PONG': os.abort()"))
    command = ["--isolate", "--", sys.executable, "-I", "-S", "responder.py", "224.0.0.251", "5353"]
    fuzzproto("replay", datagrams(*PING), "--target", "udp://224.0.0.251:5353", "--source", ":5353", *command, status=0)


def test_ipv6_has_no_route_on_plain_loopback():
    assert "add --isolate" in refusal("replay", datagrams(*PING), "--target", "udp://[ff02::fd]:5683")


@pytest.mark.slow
def test_a_script_that_cannot_send_to_the_group_does_not_pass():
    Path("responder.py").write_text(RESPONDER)
    command = ["--", sys.executable, "-I", "-S", "responder.py", "239.255.0.9", "{port}"]
    fuzz(datagrams(*PING), *fixed('leg: 1, text: "!die\\n"'), "--target", "udp://239.255.0.9:{port}", *command)
    script = [sys.executable, "-I", "-S", "run/findings/1/repro.py", "udp://[ff02::fd]:5683", *command]
    done = subprocess.run(script, capture_output=True, text=True)
    assert done.returncode == 3 and "could not be sent (Network is unreachable)" in done.stdout


@pytest.mark.slow
def test_silence_on_loopback_names_the_option_that_reaches_a_link():
    assert "add --allow-public" in refusal("replay", datagrams(*PING), "--target", "udp://239.255.0.9:7009")


def test_a_client_that_asks_a_group_is_served():
    client = "echo PING | socat - UDP4-DATAGRAM:239.255.0.9:{port} | head -n 1"
    words = ["--listen", "udp://239.255.0.9:{port}", "--isolate", "--", "sh", "-c", client]
    fuzzproto("replay", datagrams(*PING), *words, status=0)
