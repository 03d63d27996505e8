"""SCRAM (RFC 5802 and 7677) in any protocol, for either side. The password is in FUZZPROTO_PASSWORD.

A client that was recorded with channel binding logs in without it.
"""

import re
from base64 import b64encode
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fuzzproto import Outgoing, Plugin, Sender

from .messages import (
    CLIENT_FINAL,
    CLIENT_FIRST,
    MESSAGES,
    SERVER_FINAL,
    SERVER_FIRST,
    base64_runs,
    find,
    find_plain,
    from_base64,
    may_hold_client_first,
)
from .oddities import odd_values
from .signatures import MOST_ITERATIONS, Signatures, iterations_of, prepared, sign

_BOUND_MECHANISM = re.compile(rb"(?i)(?P<mechanism>SCRAM-SHA-[0-9]{1,3}-PLUS)")
_SENT_BY = {"client": (_BOUND_MECHANISM, CLIENT_FIRST, CLIENT_FINAL), "server": (SERVER_FIRST, SERVER_FINAL)}
_SEARCHED = 4096  # bytes of each turn, to recognise a recording


class ScramLogin(NamedTuple):
    """The first two messages, as they went over the wire."""

    first: bytes = b""
    challenge: re.Match[bytes] | None = None


class Scram(Plugin):
    computes = (
        *("scram-mechanism", "scram-flag", "scram-user", "scram-acting-user"),
        *("scram-nonce", "scram-binding", "scram-proof"),
        *("scram-server-nonce", "scram-verifier"),
    )

    def __init__(self) -> None:
        self._login = ScramLogin()
        self._by_recorded_nonce: dict[bytes, ScramLogin] = {}  # logins on several connections may overlap
        self._awaited: re.Pattern[bytes] | None = None  # the server's message that is due
        self._is_overdue = False  # another leg has been sent since
        self._verifier = b""

    def recognises(self, turns: Sequence[tuple[Sender, bytes]]) -> bool:
        nonces: tuple[bytes, ...] = ()
        for sender, turn in turns:
            data = turn[:_SEARCHED]
            if sender == "client" and may_hold_client_first(data) and (first := find(CLIENT_FIRST, data)):
                nonces += (first["client_nonce"],)
            elif nonces and sender == "server":
                challenge = find(SERVER_FIRST, data)
                if challenge and challenge["server_nonce"].startswith(nonces):
                    return bool(self.secret("PASSWORD"))
        return False

    def encoded_parts(self, message: bytes) -> Iterator[tuple[slice, str]]:
        for where, plain in base64_runs(message):
            if any(pattern.match(plain) for pattern in MESSAGES):
                yield where, "base64"

    def fields(self, message: bytes) -> dict[str, slice]:
        """Each group of a pattern is a field."""
        matches = filter(None, (find_plain(pattern, message) for pattern in _SENT_BY[self.side]))
        fields = {
            "scram-" + group.replace("_", "-"): slice(*found.span(group))
            for found in matches
            for group, value in found.groupdict().items()
            if value
        }
        # A computed token gets fewer mutations, so a name is one only if it has to be.
        if (name := fields.get("scram-name")) and self._user() not in (b"", message[name]):
            fields["scram-user"] = fields.pop("scram-name")
            if "scram-authzid" in fields and message[fields["scram-authzid"]] == message[name]:
                fields["scram-acting-user"] = fields.pop("scram-authzid")
        return fields

    def heuristics(self, name: str, value: bytes) -> dict[str, list[bytes]]:
        return {"odd-scram": values} if (values := odd_values(name, value)) else {}

    def compute(self, name: str, leg: Outgoing) -> bytes:
        """Where the peer has not said what a value needs, the recorded one is sent."""
        return self._live_value(name, leg) or leg[name]

    def _live_value(self, name: str, leg: Outgoing) -> bytes | None:
        match name:
            case "scram-mechanism":
                return re.sub(rb"(?i)-PLUS", b"", leg[name])
            case "scram-flag":
                return b"n"  # a server that offers channel binding takes "y" for a downgrade
            case "scram-user" | "scram-acting-user":
                return self._user()
            case "scram-nonce":
                self._login = self._by_recorded_nonce.get(leg[name], self._login)
                return self._login.challenge and self._login.challenge["server_nonce"]
            case "scram-binding":
                return self._login.first and b64encode(b",".join([*self._login.first.split(b",", 2)[:2], b""]))
            case "scram-proof":
                final = leg["scram-final"] if "scram-final" in leg else leg.before(name)
                signatures = self._sign(final.removesuffix(leg[name]), leg[name])
                return signatures and b64encode(signatures.proof)
            case "scram-server-nonce":
                first = CLIENT_FIRST.match(self._login.first)
                return first and first["client_nonce"] + b64encode(self.random.randbytes(18))
        return self._verifier

    def sending(self, leg: Outgoing) -> bytes:
        self._is_overdue = True
        if "scram-challenge" in leg:
            self._login = self._login._replace(challenge=SERVER_FIRST.match(_as_sent(leg, "challenge", SERVER_FIRST)))
        elif "scram-first" in leg:
            self._login = ScramLogin(_as_sent(leg, "first", CLIENT_FIRST))
            self._awaited, self._is_overdue = SERVER_FIRST, False
        elif "scram-proof" in leg and self._login.challenge:
            self._awaited, self._is_overdue = SERVER_FINAL, False
        return bytes(leg)

    def received(self, message: bytes) -> None:
        if self.side == "server":
            self._read_request(message)
        elif awaited := self._awaited:
            self._awaited = None
            self._read_reply(awaited, message)

    def _read_reply(self, awaited: re.Pattern[bytes], reply: bytes) -> None:
        live, recorded = find(awaited, reply), find(awaited, b"".join(self.recorded_reply()))
        if live and awaited is SERVER_FIRST:
            self._login = self._login._replace(challenge=live)
            if recorded:
                self._by_recorded_nonce[recorded["server_nonce"]] = self._login
            if not iterations_of(live):
                self.reject(f"the SCRAM iteration count is not from 1 to {MOST_ITERATIONS:,}")
        elif live or not (recorded or self._is_overdue):  # the recorded login may have failed too
            return
        elif awaited is SERVER_FIRST:
            self.reject("no SCRAM challenge came; check that the target has this user, and offers this mechanism")
        else:
            is_unnamed = self._user() and b",n=," in self._login.first
            hint = "; here the recorded user counts, not FUZZPROTO_USER" if is_unnamed else ""
            self.reject(f"the login failed: wrong password or user; check FUZZPROTO_PASSWORD{hint}")

    def _read_request(self, request: bytes) -> None:
        if first := find(CLIENT_FIRST, request):
            self._login = ScramLogin(first["first"])
        elif final := find(CLIENT_FINAL, request):
            signatures = self._sign(final["final"].removesuffix(final["proof"]), final["proof"])
            self._verifier = b64encode(signatures.verifier) if signatures else b""
            if signatures and b64encode(signatures.proof) != final["proof"]:
                self.reject("the client has another password; check FUZZPROTO_PASSWORD")

    def _sign(self, before_proof: bytes, proof: bytes) -> Signatures | None:
        """The size of a `proof` tells the hash function."""
        (first, challenge), size = self._login, len(from_base64(proof))
        return challenge and sign(self.secret("PASSWORD"), size, first, challenge, before_proof.rpartition(b",")[0])

    def _user(self) -> bytes:
        user = self.secret("USER", b"")
        return user and prepared(user).replace(b"=", b"=3D").replace(b",", b"=2C")


def _as_sent(leg: Outgoing, group: str, pattern: re.Pattern[bytes]) -> bytes:
    """A field shows the mutations inside it, whatever they are, but not those of a group around it."""
    field, data = leg[f"scram-{group}"], bytes(leg)
    if field and (b64encode(field) in data or field in data):
        return field
    found = find(pattern, data)
    return found[group] if found else field
