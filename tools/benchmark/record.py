"""Records the captures in benchmark/captures with real clients. Run it with tools/private."""

import ftplib
import smtplib
import tempfile
from email.message import EmailMessage
from pathlib import Path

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


if __name__ == "__main__":
    for name, port, converse in (
        ("proftpd", servers.FTP_PORT, _ftp),
        ("exim", 2525, _smtp),
        ("mosquitto", 1883, _mqtt),
    ):
        with tempfile.TemporaryDirectory() as scratch:
            peer = servers.STATEFUL[name](built(name, AFL_ASAN), Path(scratch))
            with recording(peer.capture, [*servers.confined(Path(scratch)), *peer.command], port):
                converse(port)
