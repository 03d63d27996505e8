"""SNMPv3 with the user-based security model, for a recorded manager or sender of notifications."""

from collections.abc import Sequence
from types import MappingProxyType
from typing import NamedTuple

from fuzzproto import JobError, Outgoing, Plugin, Sender

from .algorithms import AUTH_PROTOCOLS, PRIV_PROTOCOLS, SALT_SIZE
from .ber import SEQUENCE, BerReader, integer_contents
from .message import AUTH, PRIV, REPORT, REPORTABLE, TRAP, UsmMessage, discovery_request, read_message, read_mutated
from .replies import NOT_IN_TIME_WINDOW, UNKNOWN_ENGINE_ID, WRONG_PRIVACY_KEY, AgentError, error_in
from .security import NOT_DECRYPTED, NOT_VERIFIED, UsmPasswords, encrypted, opened, signed

_TIME_WINDOW = 150  # seconds
_LONGEST_ID = 32  # of an engine, and of a user
_WRONG_AUTH = "the authentication password in FUZZPROTO_PASSWORD is wrong for the recording"
_WRONG_PRIVACY = (
    "the privacy password in FUZZPROTO_PRIVACY_PASSWORD is wrong for the recording, or AES is not its cipher"
)
_OWN_CLOCK = ("own boots", "own time")
_NUMBER_LIMITS = [integer_contents(each) for each in (0, -1, 2**31 - 1, 2**31, 2**32 - 1, 2**32, -(2**31), 2**63)]
_ID_LIMITS = [b"\x80" * size for size in (4, 5, _LONGEST_ID, _LONGEST_ID + 1)]
_LIMITS = {
    "flags": [bytes([flags]) for flags in range(8)],
    **dict.fromkeys(("engine boots", "engine time", *_OWN_CLOCK), _NUMBER_LIMITS),
    **dict.fromkeys(("engine id", "context engine id", "user name"), _ID_LIMITS),
    "signature": [bytes(size) for size in (1, 11, 13, 64)],  # zeros become a true signature of that size
}


class RemoteEngine(NamedTuple):
    id: bytes = b""
    boots: int = 0
    time: int = 0


class SnmpV3(Plugin):
    computes = (
        *("engine id", "context engine id", "engine boots", "engine time", *_OWN_CLOCK),
        *("user name", "signature", "salt"),
    )
    field_weights = MappingProxyType({"variable bindings": 4, "first value": 3})  # most other tokens are the header

    def __init__(self) -> None:
        self._engine = RemoteEngine()
        self._recorded: dict[str, bytes] = {}  # the computed fields of the leg that is being rendered
        self._last_sent: dict[str, bytes] = {}  # and of the one before
        self._is_held_back = False  # whether a discovery has gone out in its place
        self._unverified: set[bytes] = set()
        self._is_privacy_proven = False

    def recognises(self, turns: Sequence[tuple[Sender, bytes]]) -> bool:
        sent = [read_message(data[: self.message_end(data)]) for sender, data in turns if sender == "client"]
        messages = [each for each in sent if each and (each.flags & PRIV or each.pdu())]
        if self.side != "client" or not messages:
            return False
        for flag, name in ((AUTH, "PASSWORD"), (PRIV, "PRIVACY_PASSWORD")):
            if any(message.flags & flag for message in messages):
                self.secret(name)
        return True

    def message_end(self, data: bytes) -> int | None:
        """RFC 3430."""
        if not data.startswith(bytes([SEQUENCE])):
            return len(data)
        return int(BerReader(data).enter().stop) if len(data) > 1 else None

    def unwrap(self, message: bytes, sender: Sender) -> bytes:
        if not (found := read_message(message)):
            return message
        passwords = UsmPasswords(self.secret("PASSWORD", b""), self.secret("PRIVACY_PASSWORD", b""))
        plain, is_verified, is_decrypted = opened(found, passwords)
        user = message[found.user][:_LONGEST_ID].decode(errors="replace")
        if not is_verified:
            self._unverified.add(plain)
            problem = _WRONG_AUTH if passwords.auth else "FUZZPROTO_PASSWORD is not set"
            self.warn(f"messages of the user {user!r} are not verified: {problem}")
        if not is_decrypted:
            problem = _WRONG_PRIVACY if passwords.privacy else "FUZZPROTO_PRIVACY_PASSWORD is not set"
            self.warn(f"messages of the user {user!r} are not decrypted: {problem}")
        return plain

    def fields(self, message: bytes) -> dict[str, slice]:
        if not (found := read_message(message)):
            return {}
        fields = {
            "message id": found.message_id,
            "max size": found.max_size,
            "flags": found.flag_bytes,
            "security model": found.security_model,
            "user name": found.user,
        }
        if found.flags & AUTH:
            fields["signature"] = found.signature
        if found.flags & PRIV:
            fields["salt"] = found.salt
        if pdu := found.pdu():
            fields |= {"variable bindings": pdu.bindings, "first value": pdu.first_value}
        is_trap = pdu.kind == TRAP if pdu else not found.flags & REPORTABLE
        if is_trap:  # it names the engine that sends it
            fields |= {"own boots": found.boots, "own time": found.time}
        elif engine_id := message[found.engine_id]:
            fields |= {"engine id": found.engine_id, "engine boots": found.boots, "engine time": found.time}
            if pdu and message[pdu.context_engine_id] == engine_id:
                fields["context engine id"] = pdu.context_engine_id
        return fields

    def heuristics(self, name: str, value: bytes) -> dict[str, list[bytes]]:
        return {"usm-limits": _LIMITS[name]} if name in _LIMITS else {}

    def compute(self, name: str, leg: Outgoing) -> bytes:
        recorded = self._recorded.setdefault(name, leg[name])
        match name:
            case "engine id" | "context engine id":
                return self._engine.id or recorded
            case "engine boots":
                return integer_contents(self._engine.boots)
            case "engine time":
                return integer_contents(self._engine.time)
            case "user name":
                return self.secret("USER", recorded)
            case "signature" if recorded in AUTH_PROTOCOLS:
                return bytes(AUTH_PROTOCOLS[recorded].signature_size)
            case "salt":
                return self.random.randbytes(SALT_SIZE)
        return recorded

    def sending(self, leg: Outgoing) -> bytes:
        if self.side != "client":
            raise JobError("the plugin snmpv3 cannot play the agent; it is for 'fuzz', not for 'serve'")
        recorded = self._last_sent = self._recorded
        self._recorded = {}
        auth, priv = AUTH_PROTOCOLS.get(recorded.get("signature", b"")), PRIV_PROTOCOLS.get(recorded.get("salt", b""))
        passwords = UsmPasswords(
            self.secret("PASSWORD") if "signature" in recorded else b"",
            self.secret("PRIVACY_PASSWORD") if "salt" in recorded else b"",
        )
        is_trap, problem = "own boots" in recorded, _why_unreadable(recorded)
        if problem and is_trap:  # no reply will come that could be rejected
            raise JobError(f"the trap cannot be decrypted: {problem}")
        self._is_held_back = bool(problem) or ("engine id" in recorded and not self._engine.id)
        if self._is_held_back:
            return discovery_request(self.random.getrandbits(31))
        if not auth or not (message := read_mutated(bytes(leg))):
            return bytes(leg)
        engine_id = message.data[message.engine_id] if is_trap else self._engine.id
        if priv:
            message = message._replace(data=encrypted(message, auth, priv, passwords.privacy, engine_id))
        if is_trap and message.clock > tuple(int.from_bytes(recorded.get(name, b"")) for name in _OWN_CLOCK):
            return message.data  # a receiver that believed this clock would drop all later traps as too old
        return signed(message, auth, passwords.auth, engine_id)

    def received(self, message: bytes) -> None:
        if not (found := read_message(message)):
            return
        if not (pdu := found.pdu()):
            self.reject("the agent's reply cannot be decrypted or parsed", is_denial=False)
            return
        error = error_in(pdu)
        has_learnt = self._learn_engine(found, error)
        self._is_privacy_proven |= bool(found.flags & PRIV)
        if problem := _why_unreadable(self._last_sent):
            self.reject(problem)
        elif message in self._unverified:
            self.reject("the agent's reply has a wrong signature", is_denial=False)
        elif has_learnt and pdu.kind == REPORT and (self._is_held_back or self._is_about_engine(error)):
            self.resend()
        elif self._is_held_back:
            self.reject("the agent does not report its engine id")
        elif error and error not in self._recorded_errors() and not (has_learnt and "engine id" not in self._last_sent):
            self.reject(*error)
        else:
            self.accept(error.reason if error else f"a response with the type {pdu.first_type.hex() or 'none'}")

    def why_unanswered(self) -> str:
        """With the wrong key AES yields noise, and agents drop what they cannot parse."""
        if self._is_held_back or self._is_privacy_proven or "salt" not in self._last_sent:
            return ""
        return f"the agent drops encrypted requests, so it seems that {WRONG_PRIVACY_KEY}"

    def _is_about_engine(self, error: AgentError | None) -> bool:
        return "engine id" in self._last_sent and error in (UNKNOWN_ENGINE_ID, NOT_IN_TIME_WINDOW)

    def _learn_engine(self, reply: UsmMessage, error: AgentError | None) -> bool:
        """Returns whether the reply tells of another engine or clock than we knew of."""
        known, told = self._engine, RemoteEngine(reply.data[reply.engine_id], *reply.clock)
        is_new_engine = told.id != known.id and (not known.id or error is UNKNOWN_ENGINE_ID)
        if not told.id or not (is_new_engine or (told.id == known.id and reply.flags & AUTH)):
            return False
        self._engine = told
        return is_new_engine or told.boots != known.boots or abs(told.time - known.time) > _TIME_WINDOW

    def _recorded_errors(self) -> list[AgentError | None]:
        messages = filter(None, map(read_message, self.recorded_reply()))
        return [error_in(pdu) for message in messages if (pdu := message.pdu())]


def _why_unreadable(recorded: dict[str, bytes]) -> str:
    if recorded.get("salt") != NOT_DECRYPTED:
        return ""
    return f"{_WRONG_AUTH}, and {_WRONG_PRIVACY}" if recorded.get("signature") == NOT_VERIFIED else _WRONG_PRIVACY
