"""Serves an invented protocol on loopback, and aborts at its planted bug. Each read has to be one whole request."""

import os
import selectors
import socket
from contextlib import suppress

from invented.protocol import REQUESTS
from invented.strict import Refused, need


class Peer:
    """How far one client has come."""

    def __init__(self, protocol):
        self.protocol, self.number, self.ticket = protocol, 0, b""

    def answer(self, data):
        need(self.number < REQUESTS)
        values = self.protocol.parse(data, self.number, self.ticket)
        if self.protocol.triggers_bug(self.number, values):
            os.abort()
        if self.number == 0:
            self.ticket = self.protocol.tickets.fresh()
        self.number += 1
        return self.protocol.reply(self.number - 1, self.ticket)


def serve_tcp(protocol, port):
    listener, selector = socket.create_server(("127.0.0.1", port)), selectors.DefaultSelector()
    selector.register(listener, selectors.EVENT_READ)
    while True:
        for key, _ in selector.select():
            if key.fileobj is listener:
                with suppress(OSError):
                    selector.register(listener.accept()[0], selectors.EVENT_READ, Peer(protocol))
            elif not serve_request(key.fileobj, key.data):
                selector.unregister(key.fileobj)
                key.fileobj.close()


def serve_request(connection, peer):
    """Returns whether the connection stays open."""
    with suppress(OSError):
        data = connection.recv(1 << 17)
        try:
            connection.sendall(peer.answer(data))
            return True
        except Refused:
            if data and peer.protocol.sends_errors:
                connection.sendall(peer.protocol.error())
    return False


def serve_udp(protocol, port):
    server, peers = socket.socket(type=socket.SOCK_DGRAM), {}
    server.bind(("127.0.0.1", port))
    while True:
        data, address = server.recvfrom(1 << 16)
        reply = protocol.error() if protocol.sends_errors else None
        # A first request starts again, since ports are reused. A refused one ends the session, as it does on TCP.
        for peer in filter(None, (peers.pop(address, None), Peer(protocol))):
            with suppress(Refused):
                reply, peers[address] = peer.answer(data), peer
                break
        if reply:
            with suppress(OSError):
                server.sendto(reply, address)


def serve(protocol, port):
    protocol.tickets.random.seed()
    (serve_udp if protocol.is_udp else serve_tcp)(protocol, port)
