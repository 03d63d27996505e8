"""The client's calculations for the model ssh.

In plain text a leg is the version line, or the payload of one packet.
"""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

from fuzzproto import JobError, Outgoing, Plugin, Sender

from . import wire
from .guard import PayloadGuard

if TYPE_CHECKING:
    from .user_key import UserKey

_FAULT = "packet fault"
_UNFROZEN = ", unfrozen"  # ends the kind of a message that the model made with FUZZPROTO_SSH_EXEC=yes
_KEEPALIVE = bytes([wire.GLOBAL_REQUEST]) + wire.string(b"keepalive@openssh.com") + b"\1"
_SHORTEST_HIDDEN = 4
_DROPPED = (wire.IGNORE, wire.EXT_INFO, wire.GLOBAL_REQUEST, wire.WINDOW_ADJUST)
_WITH_FREE_TEXT = (wire.DISCONNECT, wire.DEBUG, wire.BANNER, wire.OPEN_FAILURE, wire.DATA, wire.EXTENDED_DATA)
_ANSWERS = (
    *(wire.DISCONNECT, wire.UNIMPLEMENTED, wire.SERVICE_ACCEPT, wire.KEXINIT, wire.NEWKEYS),
    *(wire.AUTH_FAILURE, wire.AUTH_SUCCESS, wire.AUTH_MORE, wire.REQUEST_SUCCESS, wire.REQUEST_FAILURE),
    *(wire.OPEN_CONFIRMATION, wire.OPEN_FAILURE, wire.CHANNEL_SUCCESS, wire.CHANNEL_FAILURE),
)


class SshClient(Plugin):
    computes = (
        *("cookie", "exchange value", "server's channel", "user", "password"),
        *("key algorithm", "key type", "key", "signature algorithm", "signature value"),
    )
    wraps = (_FAULT,)

    def __init__(self) -> None:
        from .transport import ClientTransport  # every run loads this module, and cryptography takes a while

        self._may_execute = os.environ.get("FUZZPROTO_SSH_EXEC") == "yes"
        self._transport = ClientTransport(PayloadGuard(self._may_execute))
        self._fault, self._channel, self._method = 0, bytes(4), b""
        self._signature_algorithms: list[bytes] = []
        self._has_checked_secrets = self._is_logged_in = self._has_withheld = self._has_no_program = False

    def heuristics(self, name: str, value: bytes) -> Mapping[str, list[bytes]]:
        from .packets import HEURISTICS

        return HEURISTICS if name == _FAULT else {}

    def compute(self, name: str, leg: Outgoing) -> bytes:
        match name:
            case "cookie":
                return self.random.randbytes(16)
            case "exchange value":
                return self._transport.exchange.public
            case "server's channel":
                return self._channel
            case "user" | "password":  # a case may skip the key exchange, and what it sends is stored
                return self.secret(name.upper()) if self._transport.is_encrypted else leg[name]
            case "key type":
                return self._key().key_type
            case "key":
                return self._key().public
        algorithm = self._key().algorithm(self._signature_algorithms)
        if name != "signature value":
            return algorithm
        return self._key().sign(algorithm, wire.string(self._transport.session_id) + leg.before("signature"))

    def _key(self) -> "UserKey":
        from .user_key import load_user_key

        return load_user_key(self.secret("PRIVATE_KEY"))

    def wrap(self, name: str, leg: Outgoing) -> bytes:
        """The token is not sent. It only chooses how the packet is made."""
        self._fault = sum(leg[name]) if len(leg[name]) == 1 else 0
        return b""

    def sending(self, leg: Outgoing) -> bytes:
        self._check_settings(leg)
        payload, fault, self._fault = bytes(leg), self._fault, 0
        if "version line" in leg:
            return self._transport.send_text(payload)
        if "user" in leg:
            self._method = b"password" if "password" in leg else b"publickey"
        packet = self._transport.send(payload, fault)
        self._has_withheld |= not packet
        if self._has_no_program and leg.kind.startswith("SFTP"):
            packet += self._transport.send(_KEEPALIVE)  # or nothing would answer
        return packet

    def _check_settings(self, leg: Outgoing) -> None:
        if leg.kind.endswith(_UNFROZEN) and not self._may_execute:
            raise JobError("this session may send changed commands, which really run; set FUZZPROTO_SSH_EXEC=yes again")
        if self._has_checked_secrets:
            return
        user, password, key = (self.secret(name, b"") for name in ("USER", "PASSWORD", "PRIVATE_KEY"))
        if not user or not (password or key):
            raise JobError(
                "SSH needs a login; set FUZZPROTO_USER, and FUZZPROTO_PASSWORD or FUZZPROTO_PRIVATE_KEY_FILE"
            )
        if key:
            self._key()
        self._has_checked_secrets = True

    def message_end(self, data: bytes) -> int | None:
        return self._transport.message_end(data)

    def unwrap(self, message: bytes, sender: Sender) -> bytes:
        """State is kept here, since `received` does not see what comes between two replies."""
        if sender == self.side:
            raise JobError("a recording of SSH cannot be decrypted; give 'ssh' as the input instead")
        payload = self._transport.receive(message)
        match number := wire.number_of(payload):
            case wire.EXT_INFO:
                _, _, rest = payload.partition(wire.string(b"server-sig-algs"))
                self._signature_algorithms = wire.split_string(rest)[0].split(b",")
            case wire.AUTH_SUCCESS:
                self._is_logged_in = True
            case wire.OPEN_CONFIRMATION:
                self._channel = payload[5:9]
            case wire.CHANNEL_SUCCESS | wire.CHANNEL_FAILURE | wire.EOF | wire.CLOSE:
                self._has_no_program = number != wire.CHANNEL_SUCCESS
        if wire.OPEN_CONFIRMATION <= number <= wire.CHANNEL_FAILURE:  # our channel's number would pass for a state
            payload = payload[:1] + bytes(4) + payload[5:]
        if number in _WITH_FREE_TEXT:
            return payload[:1] + self._without_secrets(payload[1:])
        return b"" if number in _DROPPED else payload

    def _without_secrets(self, text: bytes) -> bytes:
        """A server may quote a malformed login, and replies are stored."""
        for secret in (self.secret(name, b"") for name in ("PASSWORD", "USER")):
            if len(secret) >= _SHORTEST_HIDDEN:
                text = text.replace(secret, b"*" * len(secret))
        return text

    def ends_reply(self, message: bytes) -> bool:
        return message.startswith(b"SSH-") or wire.number_of(message) in _ANSWERS

    def received(self, message: bytes) -> None:
        """A declined channel request is no rejection, since a server need not offer a terminal or a subsystem."""
        number, due = wire.number_of(message), [wire.number_of(each) for each in self.recorded_reply()]
        if not self._transport.their_version:
            self.reject("it does not speak SSH")
        elif self._has_withheld:
            self._has_withheld = False
            self.reject("the plugin has withheld a message that could do harm", False)
        elif wire.AUTH_FAILURE in due and number in (wire.AUTH_FAILURE, wire.DISCONNECT):
            self.accept()
        elif number == wire.AUTH_FAILURE:
            self.reject(self._why_refused(message))
        elif number == wire.AUTH_MORE and self._method == b"password":
            self.reject("the password has expired")
        elif number == wire.DISCONNECT:
            prefix = "it disconnects: " if any(message[1:5]) else ""
            self.reject(prefix + _text(message[5:]), is_denial=not self._is_logged_in)
        elif number == wire.OPEN_FAILURE:
            self.reject(f"it opens no session channel: {_text(message[9:])}")
        elif number == wire.UNIMPLEMENTED:
            self.reject("it does not expect this message", is_denial=False)
        else:
            self.accept()

    def _why_refused(self, failure: bytes) -> str:
        methods, is_partial = wire.split_string(failure[1:])
        if any(is_partial) or self._method not in methods.split(b","):
            return f"a login by {self._method.decode()} is not enough; it asks for: {_text(failure[1:])}"
        if self._method == b"password":
            return "wrong user or password; check FUZZPROTO_USER and FUZZPROTO_PASSWORD"
        return "wrong user or key; check FUZZPROTO_USER and FUZZPROTO_PRIVATE_KEY_FILE"


def _text(data: bytes) -> str:
    return wire.split_string(data)[0][:200].decode(errors="replace")
