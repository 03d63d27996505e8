"""Records the captures in benchmark/captures with real clients: all, or those named. Run it with tools/private."""

import ftplib
import smtplib
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable
from email.message import EmailMessage
from functools import partial
from pathlib import Path

import peers
import scram_peers
from benchmark import servers
from benchmark.builds import AFL_ASAN, built
from record_captures import client, recording


def _ftp(port: int) -> None:
    """Without transfers, which the last release cannot play."""
    with ftplib.FTP() as ftp:
        ftp.connect("127.0.0.1", port)
        ftp.login("alice", servers.PASSWORD)
        for command in ("SYST", "TYPE I", "SIZE notes.txt", "MKD drafts", "CWD drafts", "CDUP"):
            ftp.sendcmd(command)
        ftp.rename("drafts", "old")
        ftp.rmd("old")


def _smtp(port: int) -> None:
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = "Alice <alice@office.test>", "bob@office.test", "Lunch"
    message.set_content("At noon?")
    with smtplib.SMTP("127.0.0.1", port, "desk.office.test") as smtp:
        smtp.login("alice", servers.PASSWORD)
        smtp.send_message(message)


def _mqtt(port: int) -> None:
    client(f"mosquitto_rr -h 127.0.0.1 -p {port} -V 311 -i lamp -q 1 -t home/lamp -e home/lamp -m on")


def _redis(port: int) -> None:
    """Not with redis-cli, which first fetches 200 KB of help."""
    with socket.create_connection(("127.0.0.1", port)) as connection:
        for command in ("SET colour green", "GET colour", "LPUSH jobs wash dry", "LRANGE jobs 0 -1", "DEL jobs colour"):
            words = [f"${len(word)}\r\n{word}\r\n" for word in command.split()]
            connection.sendall(f"*{len(words)}\r\n{''.join(words)}".encode())
            connection.recv(1000)


def _postgres(port: int) -> None:
    login = f"user={scram_peers.USER} password={scram_peers.PASSWORD} dbname=shop sslmode=disable gssencmode=disable"
    queries = ("SELECT upper('widget'), 3 + 4", "SELECT n FROM generate_series(1, 5) n WHERE n > 2")
    command = ["psql", "-X", f"host=127.0.0.1 port={port} {login}", *(f"--command={query}" for query in queries)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def _built(name: str, folder: Path) -> peers.Peer:
    peer = servers.STATEFUL[name](built(name, AFL_ASAN), folder)
    return peer._replace(command=[*servers.confined(folder), *peer.command])


_RECORDINGS: dict[str, tuple[Callable[[Path], peers.Peer], int, Callable[[int], None]]] = {
    "ftp": (partial(_built, "proftpd"), servers.FTP_PORT, _ftp),
    "smtp": (partial(_built, "exim"), 2525, _smtp),
    "mqtt": (partial(_built, "mosquitto"), 1883, _mqtt),
    "redis": (servers.redis, 6379, _redis),
    "postgres-trust": (partial(servers.postgres, method="trust"), 5432, _postgres),
    "postgres-scram-sha-256": (partial(servers.postgres, method="scram-sha-256"), 5432, _postgres),
}

if __name__ == "__main__":
    for set_up, port, converse in (_RECORDINGS[name] for name in sys.argv[1:] or _RECORDINGS):
        with tempfile.TemporaryDirectory() as scratch:
            peer = set_up(Path(scratch))
            with recording(peer.capture, peer.command, port):
                converse(port)
