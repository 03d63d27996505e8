"""Plays the client's side of the conversation. Standalone scripts embed this file too."""

import argparse
import ipaddress
import socket
import ssl
import sys
import threading
import time
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

from fuzzproto.report.bundle.runtime import ScriptPeer, Steps


class ServerPeer(ScriptPeer):
    def __init__(self, options: argparse.Namespace) -> None:
        self.datagrams, self.timeout, self.address = options.datagrams, options.timeout, options.address
        self.sock = socket.socket(options.family, socket.SOCK_DGRAM if self.datagrams else socket.SOCK_STREAM)
        self.sock.settimeout(3)
        self.silences = 0
        if options.family != socket.AF_UNIX and not self.datagrams:
            self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if options.family == socket.AF_UNIX and self.datagrams:
            self.sock.bind("")
        if not self.datagrams:
            self.sock.connect(self.address)
        if options.tls:
            self.sock = options.tls.wrap_socket(self.sock, server_hostname=options.sni)


def parse_options(scheme: str, datagrams: bool) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Sends a failing conversation. Exits with 1 if the target goes down.")
    parser.add_argument("target", help=f"a URL such as {scheme}://127.0.0.1:8080, or HOST:PORT, or a local port")
    parser.add_argument("port", nargs="?", help="the port, if the target is just a host")
    parser.add_argument("--timeout", type=float, default=1.0, help="seconds to wait for each reply")
    parser.add_argument("--sni", help="the TLS server name")
    parser.add_argument("--cert", help="a TLS client certificate with its key, in PEM")
    parser.add_argument("--allow-public", action="store_true", help="allow a globally routable target")
    options = parser.parse_args()
    text = f"127.0.0.1:{options.target}" if options.target.isdigit() else options.target
    options.tls, options.datagrams = None, datagrams
    try:
        url = urlsplit(text if "://" in text else f"{scheme}://{text}")
        if url.scheme == "unix":
            options.family, options.address = socket.AF_UNIX, url.netloc + url.path
            return options
        found: Any = min(socket.getaddrinfo(url.hostname, int(options.port or url.port or "")))
        options.family, options.address, options.datagrams = found[0], found[4], url.scheme == "udp"
        if ipaddress.ip_address(options.address[0]).is_global and not options.allow_public:
            parser.error("that is a public address; if the target is yours to test, add --allow-public")
        if url.scheme == "tls":
            options.tls, options.sni = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), options.sni or url.hostname
            options.tls.check_hostname, options.tls.verify_mode = False, ssl.CERT_NONE
            if options.cert:
                options.tls.load_cert_chain(options.cert)
    except (OSError, ValueError) as error:
        parser.error(f"cannot use {options.target}: {error}; give a host and a port")
    return options


def health_problem(options: argparse.Namespace, check: Steps) -> str:
    """Says what is wrong with the server. Returns an empty string if it answers."""
    try:
        peer = ServerPeer(options)
    except TimeoutError:
        return "does not answer"
    except OSError:
        return "is not listening"
    with peer.sock:
        peer.timeout = max(3, peer.timeout)
        peer.play(check)
    return "does not answer" if peer.silences else ""


def main(scheme: str, datagrams: bool, rounds: Sequence[Sequence[Steps]], wait: float, check: Steps) -> int:
    """The connections of one round are open at the same time."""
    options = parse_options(scheme, datagrams)
    for number, connections in enumerate(rounds):
        try:
            peers = [ServerPeer(options) for _ in connections]
        except OSError as error:
            if number:
                break
            print(f"Cannot connect to {options.target}: {error}", file=sys.stderr)
            return 2
        threads = [
            threading.Thread(target=peer.play, args=[steps]) for peer, steps in zip(peers, connections, strict=True)
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        time.sleep(0.02)  # closing at once could discard what the target has not read yet
        for peer in peers:
            peer.sock.close()
    time.sleep(wait)
    trouble = health_problem(options, check)
    print(f"Sent. The target {trouble}." if trouble else "Sent. The target still answers; look at its output.")
    return int(bool(trouble))
