"""The transport that the recording suggests, and what calibration tries when the target does not answer on it."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from fuzzproto.session.dump import dump_sessions
from fuzzproto.session.model import TlsDetails, TransportType
from helpers import SCRIPTED, fixed, fuzz, fuzzproto, refusal, report, serve, session
from peers import certificate

pytestmark = pytest.mark.usefixtures("network")
PING = (b">PING\n", b"<200 PONG\n")
DIE = ('leg: 1, text: "PING\\n"', 'leg: 1, text: "!die\\n"')
PICKY = """
import os, socket, sys
is_tcp = sys.argv[1] == "tcp"
server = socket.socket(type=socket.SOCK_STREAM if is_tcp else socket.SOCK_DGRAM)
server.bind(("127.0.0.1", int(sys.argv[2])))
is_tcp and server.listen()
while True:
    sock, peer = server.accept() if is_tcp else (server, None)
    data, sender = sock.recvfrom(999)
    if (peer or sender)[1] == 4321:
        os.abort() if data == b"!die\\n" else sock.sendto(b"200 PONG\\n", peer or sender)
    is_tcp and sock.close()
"""


def recording(transport=TransportType.TCP, **changes):
    Path("s.yaml").write_text(dump_sessions([replace(session(*PING, transport=transport), **changes)]))
    return "s.yaml"


def encrypted(transport=TransportType.TCP):
    return recording(transport, tls=TlsDetails(is_from_start=True, server_name="shop.test"))


def script(*words):
    return subprocess.run([sys.executable, "-I", "-S", "run/findings/1/repro.py", *words]).returncode


def test_a_recording_that_was_encrypted_is_played_so(tmp_path):
    pem = certificate(tmp_path, "server")
    command = ["--cert", pem, "--", *SCRIPTED, "plain", "{port}", pem, pem]
    assert fuzz(encrypted(), "--cases", 5, *command, status=0)["target"].startswith("tls://")
    assert "sni shop.test" in Path("heard").read_text()


@pytest.mark.slow
def test_a_server_that_speaks_plain_text_gets_that():
    command = ["--", *SCRIPTED, "plain", "{port}"]
    done = fuzzproto("fuzz", encrypted(), "--out", "run", *fixed(*DIE), *command, status=1)
    assert "speaks plain text" in done.stderr and "--target 'tcp://127.0.0.1:{port}'" in done.stdout
    fuzzproto("repro", "run", *command, status=1)
    assert script(*command) == 1
    assert "tls://" in refusal("replay", encrypted(), "--target", "tls://127.0.0.1:{port}", *command)


@pytest.mark.slow
def test_other_jobs_and_a_resumed_run_do_too():
    command = ["--", *SCRIPTED, "datagrams", "{port}"]
    done = fuzzproto("fuzz", encrypted(TransportType.UDP), "--out", "run", "--cases", 50, "--jobs", 2, *command)
    assert done.returncode == 0 and done.stderr.count("speaks plain text") == 1
    done = fuzzproto("fuzz", "--out", "run", "--resume", "--cases", 100, *command, status=0)
    assert report()["cases"] >= 100 and "other cases" not in done.stderr


def test_a_client_that_speaks_plain_text_gets_that():
    command = ["--", "sh", "-c", "echo PING | socat - TCP:127.0.0.1:{port}"]
    assert serve(encrypted(), "--cases", 3, *command, status=0)["target"].startswith("tcp://")


def test_a_client_that_only_distrusts_the_certificate_does_not():
    assert "--cert" in refusal("serve", encrypted(), "--", "curl", "-s", "--noproxy", "*", "https://127.0.0.1:{port}")


@pytest.mark.parametrize("transport", [TransportType.TCP, pytest.param(TransportType.UDP, marks=pytest.mark.slow)])
def test_the_recorded_source_port_is_tried(transport):
    Path("picky.py").write_text(PICKY)
    command = ["--", sys.executable, "-I", "-S", "picky.py", transport.value, "{port}"]
    words = [recording(transport, client="10.0.0.1:4321"), "--out", "run", *fixed(*DIE), *command]
    assert "--source :4321" in fuzzproto("fuzz", *words, status=1).stderr
    fuzzproto("repro", "run", *command, status=1)
    assert script(*command) == 1
