"""Digest authentication (RFC 7616) for a recorded client of HTTP, SIP or RTSP. The password is FUZZPROTO_PASSWORD."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from fuzzproto import Outgoing, Plugin, Sender

from . import hashes, headers
from .headers import Parameters

_COMPUTED = ("realm", "nonce", "opaque", "hashed username", "nc", "uri", "response")
_MOST_CHALLENGES = 16
_SIP_BRANCH = re.compile(rb"(?i);branch=z9hG4bK")
_SIP_FORBIDDEN = re.compile(rb"(?m)^SIP/2\.0 403 ")


class _Authority(NamedTuple):
    """The server or a proxy. One request may answer both."""

    prefix: str  # of the tokens' names
    challenge: bytes
    credentials: bytes
    info: bytes


_SERVER = _Authority("", b"WWW-Authenticate", b"Authorization", b"Authentication-Info")
_PROXY = _Authority("proxy ", b"Proxy-Authenticate", b"Proxy-Authorization", b"Proxy-Authentication-Info")
_TOKENS = {authority.prefix + name: (authority, name) for authority in (_SERVER, _PROXY) for name in _COMPUTED}


class Digest(Plugin):
    computes = tuple(_TOKENS)

    def __init__(self) -> None:
        self._challenges: dict[_Authority, list[Parameters]] = {_SERVER: [], _PROXY: []}  # the latest first
        self._uses = Counter[bytes]()  # of each nonce; the recorded ones count together, as b""
        self._signing: dict[_Authority, Parameters] = {}  # the challenges that the leg being rendered answers
        self._signed: dict[_Authority, Parameters] = {}  # and those that the last leg answered
        self._last_values: dict[str, bytes] = {}
        self._is_user_hidden = self._wants_resend = self._was_resent = False

    def recognises(self, turns: Sequence[tuple[Sender, bytes]]) -> bool:
        requests = [data for sender, data in turns if sender == self.side == "client" and headers.is_request(data)]
        names = {name for request in requests for name in self.fields(request)}
        if signed := [name for name in names if name.endswith("response")]:
            self._password()
            if any(name.endswith("hashed username") for name in names):
                self.secret("USER")
        return bool(signed)

    def fields(self, message: bytes) -> dict[str, slice]:
        named: dict[str, slice] = {}
        for authority in (_SERVER, _PROXY):
            places = headers.credential_places(message, authority.credentials)
            request = headers.signed_request(message, authority.credentials)
            if not (places and request.credentials.get("response") and hashes.is_known(request.credentials)):
                continue
            if hashes.hides_user(request.credentials) and "username" in places:
                places["hashed username"] = places["username"]
            if request.credentials.get("uri") != request.target:  # some clients of SIP and RTSP sign another
                places.pop("uri", None)
            named |= {authority.prefix + name: places[name] for name in _COMPUTED if name in places}
        return named

    def compute(self, name: str, leg: Outgoing) -> bytes:
        authority, parameter = _TOKENS[name]
        request = headers.signed_request(bytes(leg), authority.credentials)
        if request.method == b"ACK":  # it repeats the credentials of its INVITE: RFC 3261, section 22.1
            return self._last_values.get(name, leg[name])
        if authority not in self._signing:
            self._signing[authority] = self._challenge_for(authority, request.credentials)
        challenge = self._signing[authority]
        match parameter:
            case "hashed username":
                value = hashes.hashed_user(request.credentials, self.secret("USER"))
            case "nc":
                value = b"%08x" % (self._uses[challenge.get("nonce", b"")] + 1)
            case "uri":
                value = request.target
            case "response":
                self._is_user_hidden = hashes.hides_user(request.credentials)
                user = self.secret("USER", b"") if self._is_user_hidden else hashes.stated_user(request.credentials)
                value = hashes.response(request, user, self._password())
            case _:
                value = challenge.get(parameter, leg[name])
        self._last_values[name] = value
        return value

    def _challenge_for(self, authority: _Authority, credentials: Parameters) -> Parameters:
        """The latest one with this algorithm and realm, as far as there is one."""

        def unlikeness(challenge: Parameters) -> tuple[bool, bool]:
            is_other_realm = challenge.get("realm") != credentials.get("realm")
            return hashes.algorithm(challenge) != hashes.algorithm(credentials), is_other_realm

        return min(self._challenges[authority], key=unlikeness, default={})

    def _password(self) -> bytes:
        return self.secret("DIGEST_PASSWORD", b"") or self.secret("PASSWORD")

    def sending(self, leg: Outgoing) -> bytes:
        """Counts here, since a token may be computed more than once for one request."""
        message = bytes(leg)
        self._signed, self._signing = self._signing, {}
        self._was_resent, self._wants_resend = self._wants_resend, False
        if message:
            self._uses.update({challenge.get("nonce", b"") for challenge in self._signed.values()})
        if self._was_resent and (branch := _SIP_BRANCH.search(message)):  # or it would pass for a retransmission
            return message[: branch.end()] + self.random.randbytes(4).hex().encode() + message[branch.end() :]
        return message

    def received(self, message: bytes) -> None:
        recorded = b"\n".join(self.recorded_reply())
        if self._signed and _SIP_FORBIDDEN.search(message) and not _SIP_FORBIDDEN.search(recorded):
            self._refuse()
        for authority, known in self._challenges.items():
            challenges, answered = headers.values(message, authority.challenge), self._signed.get(authority)
            if challenges and answered is not None and not headers.values(recorded, authority.challenge):
                self._judge(answered, challenges)
            infos = headers.values(message, authority.info) if answered else []
            challenges += [(answered or {}) | {"nonce": info["nextnonce"]} for info in infos if "nextnonce" in info]
            known[:] = [*challenges, *known][:_MOST_CHALLENGES]

    def _judge(self, answered: Parameters, challenges: Sequence[Parameters]) -> None:
        """A signed request was challenged. Only if its nonce was new is the password to blame."""
        is_stale = any(challenge.get("stale", b"").lower() == b"true" for challenge in challenges)
        is_new = bool(answered) and (self._was_resent or self._uses[answered.get("nonce", b"")] == 1)
        if is_new and not is_stale:
            self._refuse()
        else:
            self._wants_resend = True
            self.resend()

    def _refuse(self) -> None:
        variable = "FUZZPROTO_DIGEST_PASSWORD" if self.secret("DIGEST_PASSWORD", b"") else "FUZZPROTO_PASSWORD"
        user = ", and the name in FUZZPROTO_USER" if self._is_user_hidden else ""
        self.reject(f"the login was refused; check the password in {variable}{user}")
