"""Plays the client's side of the conversation. Standalone scripts embed this file too."""

import argparse
import ipaddress
import re
import socket
import ssl
import struct
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import closing
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from fuzzproto.report.bundle.runtime import ScriptPeer, Steps
from fuzzproto.report.bundle.runtime_command import WatchedCommand, split_command, watched
from fuzzproto.report.bundle.runtime_dtls import DtlsSocket, dtls_context
from fuzzproto.report.bundle.runtime_ether import TARGET_END, EtherSocket
from fuzzproto.report.bundle.runtime_listening import await_listening, listening_sockets
from fuzzproto.report.bundle.runtime_serial import SerialSocket
from fuzzproto.report.bundle.runtime_tls import tls_context
from fuzzproto.report.bundle.runtime_verdict import STATUSES, CannotTry, KnownFailure, TryResult, printable, verdict
from fuzzproto.transport.group_sockets import LOOPBACK, aim_at_group, is_group, join_group, loopback_name

FIRST_WAIT, LEAST_WAIT, HANG_SECONDS = 0.5, 0.02, 3
SEEN_FROM_OUTSIDE = ("stopped listening", "stopped answering")
LINE_CHECKS = 3  # the first ones may only end what the conversation has left unfinished
CUT_OFF = "the conversation ended before the message that matters"


class ScriptCase(NamedTuple):
    rounds: Sequence[Sequence[Steps]]  # the connections of one round are open at the same time
    wait: float  # for a failure that comes late
    check: Steps
    known: KnownFailure


class RunDefaults(NamedTuple):
    """How the run reached its target."""

    scheme: str
    datagrams: bool
    server_name: str = ""
    alpn: str = ""
    source: str = ""
    group: str = ""
    frames: Any = None  # their format, if they are raw


class ServerPeer(ScriptPeer):
    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__(options.timeout)
        self._options = options
        self.connect()

    def connect(self) -> None:
        options = self._options
        self.datagrams, self.address = options.datagrams, options.address
        if options.serial:
            self.sock = options.serial
            options.serial.line.drain()
            return
        if options.ether:
            self.sock, self.own_address = options.ether, options.ether.ends.own_host
            options.ether.frames.drain()
            return
        self.sock = socket.socket(options.family, socket.SOCK_DGRAM if self.datagrams else socket.SOCK_STREAM)
        self.sock.settimeout(3)
        if options.family != socket.AF_UNIX:
            choose_route(self.sock, options)
        if options.family != socket.AF_UNIX and not self.datagrams:
            self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if options.family == socket.AF_UNIX and self.datagrams:
            self.sock.bind("")
        if not self.datagrams or options.dtls:
            self.sock.connect(self.address)
        if options.dtls:
            self.sock = DtlsSocket(self.sock, self.address, options.dtls)
        if options.is_tls:
            self.start_tls()

    def start_tls(self) -> None:
        """Some servers take a second channel only if it resumes the session of the first."""
        others = (sock for sock, *_ in self.channels.values() if isinstance(sock, ssl.SSLSocket))
        session = next((sock.session for sock in others), None)
        if not isinstance(self.sock, ssl.SSLSocket):
            self.sock = self._options.tls.wrap_socket(self.sock, server_hostname=self._options.sni, session=session)


def choose_route(sock: socket.socket, options: argparse.Namespace) -> None:
    """Binds it to the source address. What goes to a group stays on loopback without --allow-public."""
    host, port, group = options.source_host, options.source_port, options.address[0]
    if is_group(group) and options.allow_public:
        aim_at_group(sock, group, host, socket.if_indextoname(options.address[3]) if any(options.address[3:]) else "")
    elif is_group(group):
        host = LOOPBACK if sock.family == socket.AF_INET else "::1"
        aim_at_group(sock, group, host, loopback_name())
        join_group(sock, group, host, loopback_name())  # so that a server which has joined elsewhere hears us
    if port:  # the next connection needs the same port at once
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if not options.datagrams:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    if host or port:
        sock.bind((host, port))


def free_port(family: int, datagrams: bool) -> int:
    with socket.socket(family, socket.SOCK_DGRAM if datagrams else socket.SOCK_STREAM) as sock:
        sock.bind(("::1" if family == socket.AF_INET6 else "127.0.0.1", 0))
        return int(sock.getsockname()[1])


def parse_options(defaults: RunDefaults) -> argparse.Namespace:
    scheme, datagrams, server_name, alpn, source, group, frames = defaults
    parser = argparse.ArgumentParser(
        usage="%(prog)s [OPTIONS] [TARGET] [-- COMMAND ...]",
        description="Sends a failing conversation. COMMAND starts the server, with {port}, {pty} or {interface}.",
        epilog=STATUSES,
    )
    parser.add_argument(
        "target", nargs="?", help=f"a URL such as {scheme}://127.0.0.1:8080, or HOST:PORT, or a local port"
    )
    parser.add_argument("port", nargs="?", help="the port, if the target is just a host")
    parser.add_argument("--timeout", type=float, default=1.0, help="seconds to wait for each reply")
    parser.add_argument("--sni", default=server_name or None, help="the TLS server name")
    parser.add_argument("--cert", help="a TLS client certificate with its key, in PEM")
    parser.add_argument("--source", default=source, metavar="[ADDRESS][:PORT]", help="where to send from")
    parser.add_argument("--allow-public", action="store_true", help="allow a globally routable target")
    words, command = split_command(sys.argv[1:])
    options = parser.parse_args(words)
    options.command, options.has_any_port = command, any("{port}" in word for word in command)
    options.serial = options.dtls = options.ether = None
    if frames:
        return with_raw_link(parser, options, frames)
    if scheme == "serial":
        return with_serial_line(parser, options)
    if not options.target and not options.has_any_port:
        parser.error("give the target's address, or -- COMMAND with {port} in it")
    options.target = options.target or str(free_port(socket.AF_INET, datagrams))
    text = f"{group or LOOPBACK}:{options.target}" if options.target.isdigit() else options.target
    try:
        url, source_url = urlsplit(text if "://" in text else f"{scheme}://{text}"), urlsplit(f"//{options.source}")
        options.source_host, options.source_port = source_url.hostname or "", source_url.port or 0
        options.is_exclusive = bool(options.source_port)
        if url.scheme not in (scheme, "tcp", "udp", "tls", "unix"):
            parser.error(f"this script cannot use {url.scheme}://; give a {scheme}:// URL")
        if url.scheme == "dtls":
            options.dtls = dtls_context(False, options.cert, alpn, options.sni or "")
        options.tls = tls_context(ssl.PROTOCOL_TLS_CLIENT, options.cert, alpn)
        options.is_tls, options.sni, options.datagrams = url.scheme == "tls", options.sni or url.hostname, datagrams
        if url.scheme == "unix":
            options.family, options.address = socket.AF_UNIX, url.netloc + url.path
            return options
        found: Any = min(socket.getaddrinfo(url.hostname, int(options.port or url.port or "")))
        options.family, options.address, options.datagrams = found[0], found[4], url.scheme in ("udp", "dtls")
        host = options.address[0]
        stays_on_loopback = is_group(host) and not any(options.address[3:])  # unless the URL names a link
        if ipaddress.ip_address(host).is_global and not stays_on_loopback and not options.allow_public:
            parser.error("that is a public address; if the target is yours to test, add --allow-public")
    except (OSError, ValueError) as error:
        parser.error(f"cannot use {options.target}: {error}; give a host and a port")
    return options


def with_serial_line(parser: argparse.ArgumentParser, options: argparse.Namespace) -> argparse.Namespace:
    if not options.target and not any("{pty}" in word for word in options.command):
        parser.error("give the device's URL, or -- COMMAND with {pty} in it")
    options.target, options.address = options.target or "serial://{pty}", ""
    options.datagrams, options.is_exclusive = False, True
    try:
        options.serial = SerialSocket(options.target)
    except (OSError, ValueError) as error:
        parser.error(f"cannot use {options.target}: {getattr(error, 'strerror', None) or error}")
    return options


def with_raw_link(parser: argparse.ArgumentParser, options: argparse.Namespace, frames: Any) -> argparse.Namespace:
    if not options.target and not options.command:
        parser.error("give ether://INTERFACE/MAC, or -- COMMAND with {interface} in it")
    try:
        options.ether = EtherSocket(options.target, frames, options.source, options.allow_public)
    except PermissionError:
        parser.error("raw frames need root or CAP_NET_RAW; get that, or give only -- COMMAND with {interface} in it")
    except (OSError, ValueError) as error:
        parser.error(f"cannot use {options.target or '{interface}'}: {getattr(error, 'strerror', None) or error}")
    options.address, options.has_any_port = (options.ether.ends.peer_host, TARGET_END), False
    options.datagrams = options.is_exclusive = True
    return options


def line_problem(options: argparse.Namespace, case: ScriptCase) -> str:
    """Silence may only mean that the server waits for the rest of a message, so it counts only if it did in the run."""
    for _ in range(LINE_CHECKS):
        if not (problem := health_problem(options, case.check)):
            break
    return problem if case.known.what in SEEN_FROM_OUTSIDE or case.known.kind == "hang" else ""


def outside_problem(options: argparse.Namespace, case: ScriptCase) -> str:
    return line_problem(options, case) if options.serial else health_problem(options, case.check)


def health_problem(options: argparse.Namespace, check: Steps) -> str:
    """Says what is wrong with the server. Returns an empty string if it answers."""
    try:
        peer = ServerPeer(options)
    except TimeoutError:
        return "does not answer"
    except OSError:
        return "is not listening"
    with closing(peer):
        peer.timeout = max(1 if options.serial else 3, peer.timeout)
        peer.play(check)
    return "does not answer" if peer.silences else ""


def send_rounds(options: argparse.Namespace, case: ScriptCase) -> TryResult:
    """Says what the replies alone show."""
    got_there, replies = True, []
    for number, all_connections in enumerate(case.rounds):
        connections = all_connections[:1] if options.is_exclusive else all_connections
        try:
            peers = [ServerPeer(options) for _ in connections]
        except OSError as error:
            if number:
                return TryResult(doubt=CUT_OFF)
            raise CannotTry(f"Cannot connect to {options.target}: {error}") from None
        threads = [
            threading.Thread(target=peer.play, args=[steps]) for peer, steps in zip(peers, connections, strict=True)
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        time.sleep(0.02)  # closing at once could discard what the target has not read yet
        for peer in peers:
            peer.close()
        if problem := next(filter(None, (peer.send_error for peer in peers)), ""):
            return TryResult(doubt=f"the message that matters could not be sent ({problem})")
        got_there = got_there and all(peer.got_there for peer in peers)
        replies = [reply.decode("latin-1") for peer in peers for reply in peer.replies]
    if case.known.reply and any(re.search(case.known.reply, reply, re.DOTALL) for reply in replies):
        return TryResult(f"failed in the same way ({printable(case.known.what)})")
    return TryResult(doubt="" if got_there else CUT_OFF)


def try_running_server(options: argparse.Namespace, case: ScriptCase, wait: float) -> TryResult:
    failure, doubt, _ = send_rounds(options, case)
    time.sleep(wait)
    if case.known.what not in SEEN_FROM_OUTSIDE and not case.known.reply:
        doubt = case.known.doubt or "it answers, but so does a server whose child has crashed; give -- COMMAND"
    return TryResult(failure or outside_problem(options, case), doubt)


def try_command(options: argparse.Namespace, case: ScriptCase, wait: float) -> TryResult:
    if options.serial:
        options.serial.line.reset()
        options.address = options.serial.path
    place = options.address if isinstance(options.address, str) else options.address[1]
    others = listening_sockets(place, options.datagrams)
    with watched(options.command, str(place), case.known) as target:
        if link := options.serial or options.ether:
            link.await_opening(target)
        is_watched = link or await_listening(target, place, options.datagrams, others)
        failure, doubt, _ = send_rounds(options, case)
        if not is_watched:
            doubt = "the server is not among the processes of COMMAND"
        target.watcher.join(wait)
        return TryResult(failure or server_problem(target, options, case), target.doubt() or doubt, target.output())


def server_problem(target: WatchedCommand, options: argparse.Namespace, case: ScriptCase) -> str:
    is_idle = target.becomes_idle(HANG_SECONDS)
    if crash := target.crash():
        return crash
    if not is_idle and case.known.kind == "hang":
        return f"was still busy after {HANG_SECONDS} s"
    if trouble := outside_problem(options, case):
        target.watcher.join(FIRST_WAIT)  # it may be on its way out
    if crash := target.crash():
        return crash
    if target.code is None:
        return trouble
    # Some servers exit with 0 after each conversation.
    return f"exited with status {target.code}" if target.code or case.known.what == "exit status 0" else ""


def main(defaults: RunDefaults, case: ScriptCase) -> int:
    options = parse_options(defaults)

    def try_once(tries: int) -> TryResult:
        wait = max(case.wait, LEAST_WAIT if tries else FIRST_WAIT)
        if not options.command:
            return try_running_server(options, case, wait)
        if tries and options.has_any_port and not isinstance(options.address, str):  # the last may still be taken
            options.address = (options.address[0], free_port(options.family, options.datagrams), *options.address[2:])
        return try_command(options, case, wait)

    return verdict(case.known, try_once, "target")
