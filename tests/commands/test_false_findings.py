"""Real servers give no finding with every check on. FALSE_FINDINGS_SECONDS shortens the runs."""

import ftplib
import os
import subprocess
import sys
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import pytest

import peers
from helpers import TARGETS, report
from recorder import recording, serving

pytestmark = [pytest.mark.usefixtures("network"), pytest.mark.long]
SECONDS = int(os.environ.get("FALSE_FINDINGS_SECONDS", "600"))
ORDERS = [sys.executable, str(TARGETS / "orders.py")]
FTP_SERVER = """
import logging, sys
from pyftpdlib import authorizers, handlers, servers

handler = handlers.FTPHandler
handler.authorizer, handler.auth_failed_timeout = authorizers.DummyAuthorizer(), 0
handler.authorizer.add_user("ann", "opensesame", "ftp", perm="elradfmw")
logging.basicConfig(level=logging.ERROR)
servers.FTPServer(("127.0.0.1", int(sys.argv[1])), handler).serve_forever()
"""


@contextmanager
def recorded(name, command):
    urls = ("--listen", "tcp://127.0.0.1:7600", "--target", "tcp://127.0.0.1:7601")
    with serving(command, 7601), recording(*urls, "--out", f"{name}.pcap"):
        yield [f"{name}.pcap", "--", *command]


def from_capture(peer):
    return [peer.capture, *peer.arguments()]


def redis():
    command = ["redis-server", "--port", "{port}", "--save", "", "--requirepass", "opensesame", "--loglevel", "warning"]
    lines = "SET motto onward\nGET motto\nRPUSH jobs paint\nLRANGE jobs 0 0\nECHO greetings\nHSET pet name rex\n"
    with recorded("redis", command) as words:
        client = ["redis-cli", "-p", "7600", "-a", "opensesame"]
        subprocess.run(client, input=lines.encode(), check=True, capture_output=True)
    return words


def pyftpdlib():
    Path("ftp").mkdir()
    Path("ftpd.py").write_text(FTP_SERVER)
    with recorded("ftp", [sys.executable, "ftpd.py", "{port}"]) as words, ftplib.FTP() as client:
        client.connect("127.0.0.1", 7600)
        client.login("ann", "opensesame")
        client.set_pasv(False)
        client.storbinary("STOR notes.txt", BytesIO(b"some notes"))
        client.retrbinary("RETR notes.txt", len)
        client.delete("notes.txt")
        client.quit()
    return words


def grpc():
    with recorded("grpc", [*ORDERS, "server", "{port}"]) as words:
        subprocess.run([*ORDERS, "client", "7600"], check=True)
    return words


SERVERS = {
    "lighttpd": lambda: from_capture(peers.lighttpd(Path.cwd())),
    "mosquitto": lambda: from_capture(peers.mosquitto(Path.cwd())),
    "dnsmasq": lambda: from_capture(peers.dnsmasq(Path.cwd())),
    "redis": redis,
    "pyftpdlib": pyftpdlib,
    "grpc": grpc,
}
# These are real. pyftpdlib logs uncaught exceptions, as for a NUL in a path; spins for ever after a PORT and a RETR in
# one packet; and loses track of data sockets, which only a timer closes five minutes later. Python's gRPC takes over a
# second for a stream of some ten thousand empty messages.
REAL_KINDS = {"pyftpdlib": {"error", "hang", "leak"}, "grpc": {"cpu"}}


@pytest.mark.parametrize("names", [("lighttpd", "mosquitto", "dnsmasq"), ("redis", "pyftpdlib", "grpc")], ids="-".join)
def test_ten_minutes_give_no_false_finding(names, background):
    """Three at once, so the machine is busy too."""
    words = {name: SERVERS[name]() for name in names}
    options = ("--time", SECONDS, "--sandbox")
    runs = {name: background("fuzzproto", "fuzz", *options, "--out", f"run-{name}", *words[name]) for name in names}
    statuses = {name: process.wait(SECONDS + 100) for name, process in runs.items()}
    results = {name: report(f"run-{name}") for name in names}
    for name, result in results.items():
        print(f"\n{name}: {result['cases']:,} cases; {', '.join(result['checks'])}; {result['warnings']}")
        print("unconfirmed:", [each["signature"] for each in result["unconfirmed"]])
    for name, result in results.items():
        assert {each["kind"] for each in result["findings"]} <= REAL_KINDS.get(name, set())
        assert statuses[name] == bool(result["findings"]) and result["seconds"] >= SECONDS
