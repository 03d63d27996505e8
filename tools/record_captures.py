"""Records the example captures in captures/ with real clients. Needs tcpdump, mosquitto-clients, dig, strongSwan."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import peers


@contextmanager
def recording(capture: Path, command: list[str], port: int) -> Iterator[None]:
    words = [word.replace("{port}", str(port)) for word in command]
    server = subprocess.Popen(words, env={**os.environ, "FUZZPROTO_PORT": str(port)})
    with capture.open("wb") as file:
        sniffer = subprocess.Popen(f"tcpdump -i lo --immediate-mode -B 65536 -w - port {port}".split(), stdout=file)
        try:
            time.sleep(3)
            yield
            time.sleep(0.5)
        finally:
            for process in (sniffer, server):
                process.send_signal(signal.SIGTERM)
                process.wait()


def client(line: str) -> None:
    subprocess.run(line.split(), check=True, stdout=subprocess.DEVNULL)


def main(folder: Path) -> None:
    site = "http://127.0.0.1:8080"
    with recording(peers.CAPTURES / "http.pcap", peers.lighttpd(folder).command, 8080):
        client(f"curl -s --noproxy * {site}/index.html")
        client(
            f"curl -s --noproxy * -r 4-12 -b theme=dark {site}/notes.txt?page=2 "
            f"--next --noproxy * -d name=alice&count=3 {site}/index.html"
        )
    with recording(peers.CAPTURES / "mqtt.pcap", peers.mosquitto(folder).command, 1883):
        client("mosquitto_pub -h 127.0.0.1 -i thermometer -q 1 -r -t home/kitchen/temperature -m 21.5")
        client("mosquitto_sub -h 127.0.0.1 -i display -u alice -P example -C 1 -t home/+/temperature")
    with recording(peers.CAPTURES / "dns.pcap", peers.dnsmasq(folder).command, 53):
        client("dig @127.0.0.1 printer.office.test A")
        client("dig @127.0.0.1 +noedns office.test MX")
    with recording(peers.CAPTURES / "ikev2.pcap", peers.charon(folder, "aes128-sha256-ecp256").command, 500):
        client("ip address add 127.0.0.2/8 dev lo")  # it is its own initiator, from there
        responder = (folder / "swanctl.conf").read_text()
        ends = "{ out { local_addrs = 127.0.0.2 \n remote_addrs = 127.0.0.1"
        (folder / "swanctl.conf").write_text(responder + responder.replace("{ fuzz {", ends))
        for action in (f"--load-all --file {folder}/swanctl.conf", "--initiate --ike out", "--terminate --ike-id 1"):
            client(f"env STRONGSWAN_CONF={folder}/strongswan.conf swanctl {action}")
    practice = [sys.executable, str(peers.CAPTURES.parent / "fuzzproto/practice/server.py"), "{port}"]
    with (
        recording(peers.CAPTURES / "practice.pcap", practice, 7070),
        socket.create_connection(("127.0.0.1", 7070)) as connection,
    ):
        connection.recv(100)
        for line in ("HELLO alice", "PIN yellow 17\r\nbuy more biscuits", "READ 1", "PAGES 10", "BYE"):
            connection.sendall(line.encode() + b"\r\n")
            connection.recv(100)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
