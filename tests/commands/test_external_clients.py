"""Clients that come by themselves."""

import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from scapy.layers.dhcp import BOOTP, DHCP

from helpers import eventually, fixed, fuzzproto, is_listening, report

pytestmark = pytest.mark.usefixtures("network")
PORT = 7510
HARMLESS = "leg: 2, text: 'HTTP/1.0 200 OK'"
# Fetches until it is told to die.
POLLER = f"""
import socket, time
while True:
    with socket.create_connection(("127.0.0.1", {PORT})) as sock:
        sock.sendall(b"GET / HTTP/1.1\\r\\n\\r\\n")
        if sock.recv(100) == b"die":
            break
    time.sleep(0.02)
"""


def serving(background, *words, scheme="tcp"):
    server = background("fuzzproto", "serve", *words, "--listen", f"{scheme}://127.0.0.1:{PORT}", "--out", "run")
    eventually(lambda: is_listening(PORT))
    return server


def transactions():
    return json.loads(fuzzproto("analyze", "run", "--list", "--json").stdout)["list"]


@pytest.mark.slow
def test_several_clients_at_once_each_get_a_case_of_their_own(background):
    server = serving(background, "http", "--cases", 40)
    clients = [socket.create_connection(("127.0.0.1", PORT)) for _ in range(40)]

    def fetch(sock):
        received = b""
        with sock, suppress(OSError):
            port = sock.getsockname()[1]
            sock.sendall(b"GET / HTTP/1.1\r\nHost: here\r\n\r\n")
            while data := sock.recv(65536):
                received += data
        return str(port), received

    with ThreadPoolExecutor(40) as pool:
        received = dict(pool.map(fetch, clients[::-1]))
    assert server.wait(30) == 0
    listed = transactions()
    assert {row["id"] for row in listed} == set(received)
    for row in listed[:3]:
        packets = json.loads(fuzzproto("report", "run", "--case", row["number"], "--json").stdout)["transcript"]
        assert "".join(each["hex"] for each in packets if each["from"] == "server") == received[row["id"]].hex()


def test_dhcp_transactions_go_by_their_xid_and_need_their_beacon(background):
    shown = json.loads(fuzzproto("show", "dhcp", "--side", "server", "--flow", 1, "--json").stdout)
    host_name = next(each["id"] for each in shown["sessions"][0]["legs"][3]["tokens"] if each["name"] == "option 12")
    cases = fixed(*[f"leg: 4, token: {host_name}, text: {name}" for name in ("one", "two", "three")])
    server = serving(background, "dhcp", *cases, "--beacon", "udp:7511", "--timeout", 0.5, scheme="udp")
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.settimeout(10)

        def ask(xid, kind, *options):
            sock.sendto(
                bytes(
                    BOOTP(xid=xid, chaddr=bytes([xid] * 6)) / DHCP(options=[("message-type", kind), *options, "end"])
                ),
                ("127.0.0.1", PORT),
            )
            return BOOTP(sock.recv(2000))

        offers = {xid: ask(xid, "discover") for xid in (1, 2, 3)}
        assert len({offer.yiaddr for offer in offers.values()}) == 3
        for xid in (2, 1):
            assert ask(xid, "request", ("requested_addr", offers[xid].yiaddr)).xid == xid
        sock.sendto((2).to_bytes(4) + b"bound", ("127.0.0.1", 7511))
    assert server.wait(30) == 0
    assert [(row["id"], row["outcome"]) for row in transactions()] == [
        ("00000001", "unproven"),
        ("00000002", "succeeded"),
        ("00000003", "unanswered"),
    ]


@pytest.mark.slow
def test_a_client_that_goes_quiet_for_good_is_a_finding(background):
    server = serving(
        background, "http", *fixed(*[HARMLESS] * 5, "leg: 2, text: die", HARMLESS), "--time", 7, "--timeout", 0.5
    )
    background(sys.executable, "-c", POLLER)
    assert server.wait(30) == 1
    (finding,) = report()["findings"]
    assert (finding["kind"], finding["case"], len(finding["cases"])) == ("hang", 6, 6)
    assert "went quiet" in finding["signature"] and "with the 5 cases before it" in finding["cause"]


@pytest.mark.slow
def test_a_client_that_stays_away_before_its_habits_are_known_gets_a_warning(background):
    server = serving(background, "http", *fixed("leg: 2, text: die", HARMLESS), "--time", 8, "--timeout", 0.5)
    background(sys.executable, "-c", POLLER)
    assert server.wait(30) == 0
    assert any("no client came in the run's last" in warning for warning in report()["warnings"])


@pytest.mark.long
def test_a_device_that_can_be_restarted_gets_its_finding_confirmed(background):
    Path("poller.py").write_text(POLLER)
    restart = f"sh -c 'kill $(cat pid); {sys.executable} poller.py & echo $! > pid'"
    cases = fixed(*[HARMLESS] * 5, "leg: 2, text: die", *[HARMLESS] * 3)
    server = serving(background, "http", *cases, "--restart", restart)
    Path("pid").write_text(str(background(sys.executable, "poller.py").pid))
    assert server.wait(200) == 1
    subprocess.run(["kill", Path("pid").read_text().strip()])
    (finding,) = report()["findings"]
    assert (finding["case"], len(finding["cases"]), finding["recurred"]) == (6, 1, 1)


def test_on_a_real_interface_only_the_named_device_is_answered(background):
    subprocess.run(["ip", "link", "add", "ours", "type", "veth", "peer", "name", "theirs"], check=True)
    try:
        for words in (
            "address add 192.0.2.1/24 dev ours",
            "link set ours up",
            "link set theirs address 02:00:00:00:00:01 up",
        ):
            subprocess.run(["ip", *words.split()], check=True)
        client = ["busybox", "udhcpc", "-fqn", "-t", "2", "-T", "1", "-i", "theirs", "-s", "/bin/true"]
        for named, status in (("02:00:00:00:00:02", 1), ("02-00-00-00-00-01", 0)):
            server = background("fuzzproto", "replay", "dhcp", "--interface", "ours", "--client", named)
            eventually(lambda: is_listening(67))
            assert subprocess.run(client).returncode == status
            server.terminate()
            eventually(lambda: not is_listening(67))
    finally:
        subprocess.run(["ip", "link", "delete", "ours"], check=True)
