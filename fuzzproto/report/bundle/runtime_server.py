"""Plays the server's side of the conversation. Standalone scripts embed this file too."""

import argparse
import socket
import ssl
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

from fuzzproto.report.bundle.runtime import ScriptPeer, Steps

CLIENT_TIMEOUT = 5  # seconds


class ClientPeer(ScriptPeer):
    """Waits for the client to connect, or to send its first datagram."""

    def __init__(self, listener: socket.socket, options: argparse.Namespace) -> None:
        self.datagrams, self.timeout, self.silences = listener.type == socket.SOCK_DGRAM, options.timeout, 0
        if self.datagrams:
            self.sock, (data, self.address) = listener, listener.recvfrom(1 << 16, socket.MSG_PEEK)
            while options.client not in data:
                listener.recv(1)
                data, self.address = listener.recvfrom(1 << 16, socket.MSG_PEEK)
            if self.address[0] == "0.0.0.0":  # it has no address yet
                self.address = ("255.255.255.255", self.address[1])
        else:
            self.sock, self.address = listener.accept()
            if options.tls:
                self.sock = options.tls.wrap_socket(self.sock, server_side=True)


def listen(scheme: str, datagrams: bool, broadcasts: bool) -> tuple[socket.socket, argparse.Namespace]:
    parser = argparse.ArgumentParser(description="Answers a client so that it fails. Exits with 1 if COMMAND does.")
    parser.add_argument("listen", help=f"a URL such as {scheme}://127.0.0.1:8080, or a local port")
    parser.add_argument("command", nargs="*", metavar="-- COMMAND", help="the client, to be started and watched")
    parser.add_argument("--timeout", type=float, default=1.0, help="seconds to wait for each request")
    parser.add_argument("--cert", help="the TLS certificate with its key, in PEM")
    parser.add_argument("--interface", help="where clients that have no address broadcast")
    parser.add_argument("--client", default="", help="the only MAC address to answer")
    words = [*sys.argv[1:], "--"]
    options = parser.parse_args(words[: words.index("--")])
    options.command, options.tls = words[words.index("--") + 1 : -1], None
    text = f"127.0.0.1:{options.listen}" if options.listen.isdigit() else options.listen
    try:
        url = urlsplit(text if "://" in text else f"{scheme}://{text}")
        options.client = bytes.fromhex(options.client.replace(":", "").replace("-", ""))
        if broadcasts and url.hostname != "127.0.0.1" and not (options.interface and options.client):
            parser.error("every machine on the link would be answered; add --interface and --client")
        family = socket.AF_UNIX if url.scheme == "unix" else socket.AF_INET6 if "[" in text else socket.AF_INET
        sock = socket.socket(family, socket.SOCK_DGRAM if datagrams else socket.SOCK_STREAM)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST if datagrams else socket.SO_REUSEADDR, 1)
        if options.interface:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, options.interface.encode())
        sock.bind(url.netloc + url.path if url.scheme == "unix" else (url.hostname, url.port))
        if url.scheme == "tls":
            options.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            options.tls.load_cert_chain(options.cert or parser.error("TLS needs --cert"))
    except (OSError, ValueError, TypeError) as error:
        parser.error(f"cannot listen on {options.listen}: {error}")
    if not datagrams:
        sock.listen()
    return sock, options


def serve(scheme: str, datagrams: bool, rounds: Sequence[Sequence[Steps]], broadcasts: bool) -> int:
    """Each round is one run of the client."""
    listener, options = listen(scheme, datagrams, broadcasts)
    port = str(listener.getsockname()[1]) if listener.family != socket.AF_UNIX else ""
    command = [word.replace("{port}", port) for word in options.command]
    trouble = ""
    for connections in rounds:
        with tempfile.TemporaryFile() as errors:
            try:
                client = subprocess.Popen(command, stderr=errors) if command else None
            except OSError as error:
                print(f"cannot start {command[0]}: {error.strerror}", file=sys.stderr)
                return 2
            listener.settimeout(CLIENT_TIMEOUT if client else None)
            with suppress(OSError), ExitStack() as hang_up:
                for steps in connections:
                    peer = ClientPeer(listener, options)
                    if not datagrams:
                        hang_up.enter_context(peer.sock)
                    peer.play(steps)
                time.sleep(0.1)
            trouble = exit_problem(client) if client else ""
            errors.seek(0)
            output = errors.read().decode(errors="replace")
        sys.stderr.write("".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in output))
        if not trouble and ("Sanitizer: " in output or "Traceback (most recent call last)" in output):
            trouble = "reported a failure"
    print(f"Served. The client {trouble}." if trouble else "Served. Look at how the client took it.")
    return int(bool(trouble))


def exit_problem(client: "subprocess.Popen[bytes]") -> str:
    """Says how the client failed. Returns an empty string if it exits by itself."""
    try:
        return f"died of signal {-client.returncode}" if client.wait(CLIENT_TIMEOUT) < 0 else ""
    except subprocess.TimeoutExpired:
        client.kill()
        client.wait()
        return f"was still running after {CLIENT_TIMEOUT} s"
