"""Plays the server's side of the conversation. Standalone scripts embed this file too."""

import argparse
import socket
import ssl
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any
from urllib.parse import urlsplit

from fuzzproto.report.bundle.runtime import ScriptPeer, Steps
from fuzzproto.report.bundle.runtime_command import WatchedCommand, split_command, watched
from fuzzproto.report.bundle.runtime_dtls import DtlsSocket, dtls_context
from fuzzproto.report.bundle.runtime_serial import SerialSocket
from fuzzproto.report.bundle.runtime_tls import tls_context
from fuzzproto.report.bundle.runtime_verdict import STATUSES, CannotTry, KnownFailure, TryResult, verdict
from fuzzproto.transport.dtls_layer import is_client_hello
from fuzzproto.transport.group_sockets import is_group, join_group, loopback_name

CLIENT_TIMEOUT = 5  # seconds


class ClientPeer(ScriptPeer):
    """Waits for the client to connect, or to send its first datagram."""

    def __init__(self, listener: socket.socket, options: argparse.Namespace) -> None:
        super().__init__(options.timeout)
        self.datagrams, self._tls = listener.type == socket.SOCK_DGRAM, options.tls
        if self.datagrams:
            self.sock, (data, self.address) = listener.dup(), listener.recvfrom(1 << 16, socket.MSG_PEEK)
            while options.client not in data or (options.dtls and not is_client_hello(data)):
                listener.recv(1)
                data, self.address = listener.recvfrom(1 << 16, socket.MSG_PEEK)
            if self.address[0] == "0.0.0.0":  # it has no address yet
                self.address = ("255.255.255.255", self.address[1])
            if options.dtls:
                self.sock = DtlsSocket(self.sock, self.address, options.dtls)
        else:
            self.sock, self.address = listener.accept()
            if options.is_tls:
                self.start_tls()

    def start_tls(self) -> None:
        if not self._tls:
            raise CannotTry("The conversation switches to TLS; give a certificate with --cert")
        self.sock = self._tls.wrap_socket(self.sock, server_side=True)


def listen(scheme: str, datagrams: bool, broadcasts: bool, alpn: str) -> tuple[Any, argparse.Namespace]:
    parser = argparse.ArgumentParser(description="Answers a client so that it fails.", epilog=STATUSES)
    parser.add_argument("listen", help=f"a URL such as {scheme}://127.0.0.1:8080, or a local port")
    parser.add_argument("command", nargs="*", metavar="-- COMMAND", help="the client, to be started and watched")
    parser.add_argument("--timeout", type=float, default=1.0, help="seconds to wait for each request")
    parser.add_argument("--cert", help="the TLS certificate with its key, in PEM")
    parser.add_argument("--interface", help="where clients that have no address broadcast")
    parser.add_argument("--client", default="", help="the only MAC address to answer")
    words, command = split_command(sys.argv[1:])
    options = parser.parse_args(words)
    options.command, options.tls, options.dtls, options.is_tls = command, None, None, False
    text = f"127.0.0.1:{options.listen}" if options.listen.isdigit() else options.listen
    try:
        if scheme == "serial":
            return SerialSocket(options.listen), options
        url = urlsplit(text if "://" in text else f"{scheme}://{text}")
        if url.scheme not in (scheme, "tcp", "udp", "tls", "unix"):
            parser.error(f"this script cannot use {url.scheme}://; give a {scheme}:// URL")
        options.client = bytes.fromhex(options.client.replace(":", "").replace("-", ""))
        if broadcasts and url.hostname != "127.0.0.1" and not (options.interface and options.client):
            parser.error("every machine on the link would be answered; add --interface and --client")
        family = socket.AF_UNIX if url.scheme == "unix" else socket.AF_INET6 if "[" in text else socket.AF_INET
        sock = socket.socket(family, socket.SOCK_DGRAM if datagrams else socket.SOCK_STREAM)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST if datagrams else socket.SO_REUSEADDR, 1)
        if options.interface:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, options.interface.encode())
        if is_group(group := url.hostname or ""):
            interface = options.interface or loopback_name()
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, interface.encode())
            join_group(sock, group, "", interface)
        sock.bind(url.netloc + url.path if url.scheme == "unix" else (url.hostname, url.port))
        options.is_tls = url.scheme == "tls"
        if url.scheme == "dtls":
            options.dtls = dtls_context(True, options.cert, alpn)
        elif options.is_tls or options.cert:
            options.tls = tls_context(ssl.PROTOCOL_TLS_SERVER, options.cert or parser.error("TLS needs --cert"), alpn)
    except (OSError, ValueError, TypeError) as error:
        parser.error(f"cannot listen on {options.listen}: {error}")
    if not datagrams:
        sock.listen()
    return sock, options


def serve_round(listener: socket.socket, options: argparse.Namespace, connections: Sequence[Steps]) -> bool:
    """Returns whether the client stayed for all that matters."""
    peers = []
    with suppress(OSError), ExitStack() as hang_up:
        for steps in connections:
            peers.append(ClientPeer(listener, options))
            hang_up.callback(peers[-1].close)
            peers[-1].play(steps)
        time.sleep(0.1)
    return len(peers) == len(connections) and all(peer.got_there for peer in peers)


def client_problem(client: WatchedCommand) -> str:
    """Says how the client failed. Returns an empty string if it exits by itself."""
    deadline = time.monotonic() + CLIENT_TIMEOUT
    while client.process.returncode is None and not client.child_signal and time.monotonic() < deadline:
        time.sleep(0.01)
    client.watcher.join(0.5)  # for the children that it leaves behind
    if crash := client.crash():
        return crash
    if client.process.returncode is None:
        return f"was still running after {CLIENT_TIMEOUT} s"
    return "reported a failure" if "Traceback (most recent call last)" in client.output() else ""


def discard_datagrams(listener: socket.socket) -> None:
    """Those that an earlier run of the client left would be taken for the next one's."""
    listener.settimeout(0)
    with suppress(OSError):
        while listener.type == socket.SOCK_DGRAM:
            listener.recv(1)


def serve(
    scheme: str, datagrams: bool, rounds: Sequence[Sequence[Steps]], broadcasts: bool, known: KnownFailure, alpn: str
) -> int:
    """Each round is one run of the client."""
    listener, options = listen(scheme, datagrams, broadcasts, alpn)
    if is_serial := scheme == "serial":
        place = listener.path
    else:
        place = str(listener.getsockname()[1]) if listener.family != socket.AF_UNIX else ""

    def try_command(tries: int) -> TryResult:
        result = TryResult()
        for connections in rounds:
            if is_serial:
                listener.line.reset()
            discard_datagrams(listener)
            listener.settimeout(CLIENT_TIMEOUT)
            with watched(options.command, place, known) as client:
                doubt = "" if serve_round(listener, options, connections) else "it did not take the whole conversation"
                result = TryResult(client_problem(client), client.doubt() or doubt or result.doubt, client.output())
            if result.failure:
                break
        return result

    def try_any_client(tries: int) -> TryResult:
        if is_serial:
            print(f"Waiting for a client on {place}.", flush=True)
        for connections in rounds:
            listener.settimeout(None)
            serve_round(listener, options, connections)
        return TryResult(doubt="it was served, but is not watched; look at how it took that, or give -- COMMAND")

    if options.command:
        return verdict(known, try_command, "client")
    return verdict(known._replace(tries=1), try_any_client, "client")
