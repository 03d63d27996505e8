"""The client's transport layer: RFC 4253, with OpenSSH's strict key exchange. All that it sends passes the guard."""

import re

from . import wire
from .ciphers import NoCipher
from .exchange import CurveExchange, lacking
from .guard import PayloadGuard, without_lengths
from .packets import PacketFault, framed, payload_of, with_mac_fault

_VERSION_LINE = re.compile(rb"^SSH-.*\n", re.MULTILINE)
_LARGEST_PACKET = 1 << 19


class PacketDirection:
    def __init__(self) -> None:
        self.cipher, self.number = NoCipher(), 0
        self.next_cipher: NoCipher | None = None
        self.has_passed_newkeys = False

    def take_new_keys(self, is_strict: bool) -> None:
        """A case may send NEWKEYS before the answer that gives the keys."""
        if self.has_passed_newkeys and self.next_cipher:
            self.cipher, self.next_cipher, self.has_passed_newkeys = self.next_cipher, None, False
            self.number = 0 if is_strict else self.number


class ClientTransport:
    def __init__(self, guard: PayloadGuard) -> None:
        self.exchange = CurveExchange()
        self.session_id = self.their_version = b""
        self._guard, self._our_version = guard, b""
        self._outgoing, self._incoming = PacketDirection(), PacketDirection()
        self._is_strict = False
        self._is_out_of_step = False  # the server may look for a packet elsewhere than at the start of ours

    @property
    def is_encrypted(self) -> bool:
        return bool(self._outgoing.cipher.mac_size)

    def send_text(self, text: bytes) -> bytes:
        """The version line, and any lines before it."""
        text = without_lengths(text)
        line = None if self._our_version else _VERSION_LINE.search(text)
        if line:
            self._our_version = _without_line_end(line[0])
        self._is_out_of_step |= bool(text[line.end() :] if line else text and (self._our_version or text[-1:] != b"\n"))
        return text

    def send(self, payload: bytes, fault: int = PacketFault.NONE) -> bytes:
        """Empty if the guard withholds it."""
        outgoing, cipher = self._outgoing, self._outgoing.cipher
        packet = framed(payload, cipher, fault)
        read = payload_of(packet)
        if not self._guard.allows(payload) or (read != payload and not self._guard.allows(read)):
            return b""
        sealed = with_mac_fault(cipher.seal(outgoing.number, packet), cipher, fault)
        outgoing.number += 1
        if not self.is_encrypted and (self._is_out_of_step or not self._our_version):
            self._is_out_of_step = True
            return without_lengths(sealed)
        self._is_out_of_step |= int.from_bytes(packet[:4]) != len(packet) - 4
        self._note_sent(read)
        return sealed

    def _note_sent(self, payload: bytes) -> None:
        match wire.number_of(payload):
            case wire.KEXINIT:
                self.exchange.our_offer = self.exchange.our_offer or payload
            case wire.ECDH_INIT if self.exchange.sent_public is None:
                self.exchange.sent_public, _ = wire.split_string(payload[1:])
            case wire.NEWKEYS:
                self._outgoing.has_passed_newkeys = True
                self._outgoing.take_new_keys(self._is_strict)

    def message_end(self, data: bytes) -> int | None:
        if not self.their_version:
            return data.find(b"\n") + 1 or None
        if len(data) < 4:
            return None
        cipher = self._incoming.cipher
        length = cipher.length(self._incoming.number, data)
        return 4 + length + cipher.mac_size if length <= _LARGEST_PACKET else len(data)

    def receive(self, message: bytes) -> bytes:
        """The payload or the version line. Lines before that become a BANNER, and a failure becomes a DISCONNECT."""
        if not self.their_version:
            if not message.startswith(b"SSH-"):
                return bytes([wire.BANNER]) + wire.string(message) + wire.string(b"")
            self.their_version = _without_line_end(message)
            return message
        incoming = self._incoming
        packet = incoming.cipher.open(incoming.number, message)
        incoming.number += 1
        if packet is None or int.from_bytes(packet[:4]) != len(packet) - 4:
            return _failure("its packet has a wrong length or MAC")
        return self._follow_exchange(payload_of(packet))

    def _follow_exchange(self, payload: bytes) -> bytes:
        match wire.number_of(payload):
            case wire.KEXINIT:
                self.exchange.their_offer = payload
                if missing := lacking(payload):
                    return _failure(f"it does not offer {missing}")
                if self.exchange.sent_public is not None:  # too late to count as a reply
                    return b""
            case wire.ECDH_REPLY:
                exchange, self.exchange = self.exchange, CurveExchange()
                if not self.session_id:  # only the first exchange can ask for it
                    self._is_strict = exchange.is_strict
                try:
                    keys = exchange.keys((self._our_version, self.their_version), payload, self.session_id)
                except ValueError as error:
                    return _failure(f"no keys can be agreed: {error}")
                self.session_id, self._outgoing.next_cipher, self._incoming.next_cipher = keys
                self._outgoing.take_new_keys(self._is_strict)
            case wire.NEWKEYS:
                self._incoming.has_passed_newkeys = True
                self._incoming.take_new_keys(self._is_strict)
        return payload


def _without_line_end(line: bytes) -> bytes:
    return line.removesuffix(b"\n").removesuffix(b"\r")


def _failure(reason: str) -> bytes:
    """Zero is no reason code of SSH's."""
    return bytes([wire.DISCONNECT]) + bytes(4) + wire.string(reason.encode()) + wire.string(b"")
