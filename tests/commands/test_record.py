"""Real clients are recorded, and their servers then fuzzed from the recording."""

import json
import socket
import stat
import subprocess
from pathlib import Path

import pytest

import peers
from helpers import SCRIPTED, fuzz, fuzzproto, refusal
from recorder import recording, run, serving

pytestmark = pytest.mark.usefixtures("network")


def conversations(name):
    sessions = json.loads(fuzzproto("show", name, "--json", "--no-dissect").stdout)["sessions"]
    return [[bytes.fromhex(leg["hex"]) for leg in session["legs"]] for session in sessions]


def fuzzes_cleanly(name, peer):
    result = fuzz(name, "--cases", 150, *peer.arguments(), status=0)
    return result["outcomes"]["succeeded"] > 10 and not result["unconfirmed"]


@pytest.mark.slow
def test_curl_to_lighttpd_over_tls(tmp_path):
    peer = peers.lighttpd(tmp_path, tls=True)
    route = ["--listen", "tls://127.0.0.1:7511", "--target", "tls://127.0.0.1:7510"]
    with serving(peer.command, 7510), recording(*route, "--out", "web.yaml") as shown:
        assert "It works" in run("curl -sk --noproxy * https://127.0.0.1:7511/index.html")
        assert subprocess.run(["curl", "-s", "--noproxy", "*", "https://127.0.0.1:7511/"]).returncode
    assert '1 -> "GET /index.html' in shown[0] and "--listen-cert" in shown[0]
    ((request, reply),) = conversations("web.yaml")
    assert request.startswith(b"GET /index.html") and reply.endswith(b"</h1>\n")
    assert stat.S_IMODE(Path("web.yaml").stat().st_mode) == 0o600
    assert fuzzes_cleanly("web.yaml", peer)


@pytest.mark.slow
def test_mosquitto_pub_to_a_pcap_that_wireshark_reads(tmp_path):
    peer = peers.mosquitto(tmp_path)
    route = ["--listen", "tcp://127.0.0.1:7513", "--target", "tcp://127.0.0.1:1883"]
    with serving(peer.command, 1883), recording(*route, "--out", "pub.pcap"):
        run("mosquitto_pub -h 127.0.0.1 -p 7513 -q 1 -t lamp/state -m on")
    checks = "-o tcp.check_checksum:TRUE -o ip.check_checksum:TRUE"
    assert run("tshark -n -r pub.pcap -Y mqtt.topic -T fields -e mqtt.topic") == "lamp/state\n"
    assert run(f"tshark -n -r pub.pcap {checks} -Y _ws.expert.severity>=warning") == ""
    assert fuzzes_cleanly("pub.pcap", peer)


def test_sniffing(tmp_path):
    peer = peers.mosquitto(tmp_path)
    with (
        serving(peer.command, 1883),
        recording("--interface", "lo", "--filter", "port 1883", "--out", "lo.yaml") as shown,
    ):
        run("mosquitto_pub -h 127.0.0.1 -q 1 -t lamp/state -m on")
    assert shown[0].count("lamp/state") == 1
    assert fuzzes_cleanly("lo.yaml", peer)


def test_udp():
    route = ["--listen", "udp://127.0.0.1:7515", "--target", "udp://127.0.0.1:7514"]
    with (
        serving([*SCRIPTED, "datagrams", "{port}"], 7514),
        recording(*route, "--out", "udp.yaml"),
        socket.socket(type=socket.SOCK_DGRAM) as client,
    ):
        client.settimeout(10)
        for message in (b"PING", b"x" * 30000):
            client.sendto(message, ("127.0.0.1", 7515))
            client.recv(100)
    assert conversations("udp.yaml") == [[b"PING", b"200 PONG\n", b"x" * 30000, b"200 PONG\n"]]


def test_unix_sockets_with_a_client_that_stops_sending_before_the_answer():
    route = ["--listen", "unix://front", "--target", "unix://back"]
    with (
        serving([*SCRIPTED, "timer", "{port}"], "back"),
        recording(*route, "--out", "unix.yaml"),
        socket.socket(socket.AF_UNIX) as client,
    ):
        client.settimeout(10)
        client.connect("front")
        client.sendall(b"PING\n")
        client.shutdown(socket.SHUT_WR)
        assert client.makefile("rb").read() == b"200 PONG\n"
    assert conversations("unix.yaml") == [[b"PING\n", b"200 PONG\n"]] and not Path("front").exists()


def test_an_empty_recording_leaves_no_file():
    with (
        recording(
            "--listen", "tcp://127.0.0.1:7517", "--target", "tcp://127.0.0.1:7516", "--out", "x.yaml", status=2
        ) as shown,
        socket.create_connection(("127.0.0.1", 7517), 10) as client,
    ):
        assert client.recv(1) == b""
    assert "is it running" in shown[0] and not Path("x.yaml").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--listen tcp://127.0.0.1:1", "either --listen and --target"),
        ("--listen tcp://127.0.0.1:7518 --target tcp://localhost:7518", "are the same"),
        ("--listen udp://127.0.0.1:7518 --target tcp://127.0.0.1:7519", "agree"),
        ("--listen tcp://10.9.9.9:7518 --target tcp://127.0.0.1:7519", "cannot listen"),
        ("--interface nope0", "choose one of: lo"),
        ("--interface lo --filter nonsense", "cannot use the filter"),
    ],
)
def test_a_recording_that_cannot_start_names_the_cause(words, message):
    assert message in refusal("record", *words.split(), "--out", "x.pcap", timeout=20)
    assert not Path("x.pcap").exists()


@pytest.mark.parametrize("out", ["none.pcap", "none.yaml"])
def test_a_recording_that_is_stopped_before_any_traffic_says_just_that(out):
    urls = ("--listen", "tcp://127.0.0.1:2100", "--target", "tcp://127.0.0.1:2121")
    with recording(*urls, "--out", out, status=2) as shown:
        pass
    assert "stopped before any traffic" in shown[0] and not Path(out).exists()
