"""Real TLS and DTLS between two OpenSSL endpoints in memory, written as a capture."""

import datetime
from contextlib import suppress
from functools import cache
from io import BytesIO

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from OpenSSL import SSL

from fuzzproto.capture.write import PcapConversation, PcapFile
from fuzzproto.session.model import Side, TransportType

DTLS_1_2 = 0xFEFD
TALK = [b">GET /secret\r\n", b"<200 here it is\r\n", b">QUIT\r\n"]


@cache
def identity():
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    start, end = datetime.datetime(2020, 1, 1), datetime.datetime(2040, 1, 1)
    return key, x509.CertificateBuilder(name, name, key.public_key(), 1, start, end).sign(key, hashes.SHA256())


class Peers:
    """`wire` has what was sent, each piece after > for the client or < for the server."""

    def __init__(self, version=SSL.TLS1_3_VERSION, suite=None, options=0, dtls=False):
        self.lines, self.wire, self.dtls = [], [], dtls
        self.contexts = {mark: SSL.Context(SSL.DTLS_METHOD if dtls else SSL.TLS_METHOD) for mark in (b">", b"<")}
        for context in self.contexts.values():
            context.set_options(options | SSL.OP_NO_QUERY_MTU)
            context.set_cipher_list(f"{suite if suite and '-' in suite else 'ALL'}:@SECLEVEL=0".encode())
            if suite and "_" in suite:
                context.set_tls13_ciphersuites(suite.encode())
            context.set_min_proto_version(DTLS_1_2 if dtls else version)
            context.set_max_proto_version(DTLS_1_2 if dtls else version)
        client, server = self.contexts.values()
        client.set_keylog_callback(lambda _, line: self.lines.append(line.decode()))
        client.set_alpn_protos([b"h2", b"chat"])
        server.set_alpn_select_callback(lambda *_: b"chat")
        server.set_session_id(b"test")
        server.set_options(1 << 8)  # lets the client renegotiate
        server.use_privatekey(identity()[0])
        server.use_certificate(identity()[1])
        if dtls:
            server.set_options(SSL.OP_COOKIE_EXCHANGE)
            server.set_cookie_generate_callback(lambda _: b"cookie")
            server.set_cookie_verify_callback(lambda *_: True)

    def connect(self, session=None):
        self.wire = []
        self.ends = {mark: SSL.Connection(context) for mark, context in self.contexts.items()}
        self.client, server = self.ends.values()
        self.client.set_tlsext_host_name(b"example.test")
        self.client.set_connect_state()
        server.set_accept_state()
        if session:
            self.client.set_session(session)
        for end in self.ends.values() if self.dtls else ():
            end.set_ciphertext_mtu(256)  # so that the hellos come in fragments
        return self.settle()

    def settle(self):
        for _ in range(5):
            for (mark, end), peer in zip(self.ends.items(), reversed(self.ends.values()), strict=True):
                with suppress(SSL.WantReadError, SSL.ZeroReturnError):
                    while end.recv(1 << 16):
                        pass
                with suppress(SSL.WantReadError):
                    data = end.bio_read(1 << 20)
                    self.wire.append(mark + data)
                    peer.bio_write(data)
        return self

    def say(self, messages=TALK):
        for message in messages:
            self.ends[message[:1]].sendall(message[1:])
            self.settle()
        return self

    def close(self):
        for end in self.ends.values():
            end.shutdown()
        return self.settle()

    @property
    def keylog(self):
        return "".join(f"{line}\n" for line in self.lines)


def written(*wires, transport=TransportType.TCP, ports=None):
    stream = BytesIO()
    file = PcapFile(stream)
    for number, wire in enumerate(wires):
        server = "10.0.0.2", ports[number] if ports else 443
        conversation = PcapConversation(file, transport, (f"10.0.1.{number}", 40000), server)
        for piece in wire:
            conversation.send(Side.CLIENT if piece[:1] == b">" else Side.SERVER, piece[1:])
        conversation.close()
    return stream.getvalue()
