"""The client's conversations. The server's messages are placeholders that only say what to wait for."""

from collections.abc import Iterator
from dataclasses import replace

from construct import Const, Sequence

from fuzzproto import Message

from . import layout
from .layout import AES, CHACHA, Field, byte, on_channel, payload, request, string, uint32

_REPLIES = {
    "SERVICE_ACCEPT": 6,
    "KEXINIT": 20,
    "NEWKEYS": 21,
    "KEX_ECDH_REPLY": 31,
    "USERAUTH_FAILURE": 51,
    "USERAUTH_SUCCESS": 52,
    "USERAUTH_PK_OK": 60,
    "REQUEST_FAILURE": 82,
    "CHANNEL_OPEN_CONFIRMATION": 91,
    "CHANNEL_DATA": 94,
    "CHANNEL_SUCCESS": 99,
}
_EXTENSIONS = [b"ext-info-c", b"kex-strict-c-v00@openssh.com"]
_NUMBERS = (*range(1, 9), 20, 21, 30, 31, 34, *range(50, 54), 60, 61, 81, 82, 91, 92, 93, 96, 97, 99, 100, 192)
_CHOICES = {
    "message number": [bytes([number]) for number in _NUMBERS],
    "protocol": [b"1.99", b"1.5", b"2.1"],
    "method": [b"none", b"password", b"publickey", b"hostbased", b"keyboard-interactive"],
    "service": [b"ssh-userauth", b"ssh-connection"],
    "signal": [b"HUP", b"KILL", b"TERM", b"USR1"],
}
# The plugin withholds most changes to the first three. The server's lists are read like the client's.
_WEIGHTS = dict.fromkeys(("request", "global request", "channel type", "server ciphers", "server MACs"), 0.0)
_WEIGHTS |= {f"{name} length": 0.0 for name in _WEIGHTS} | {"cookie": 0.0}
_EXECUTED = ("command", "variable", "value", "terminal", "subsystem", "input")
_CHANNEL_HEADER = ("message number", "server's channel", "wants reply")  # the other requests test it


def _step(kind: str, sent: Field, *replies: str, has_faults: bool = False) -> list[Message]:
    fields = [sent, byte("packet fault", 0)] if has_faults else [sent]
    message = Message(sender="client", kind=kind, layout=Sequence(*fields), weights=_WEIGHTS, choices=_CHOICES)
    return [message, *map(_reply, replies)]


def _reply(kind: str) -> Message:
    content = Const(b"SSH-2.0-server\r\n") if kind == "version" else byte("message number", _REPLIES[kind])
    return Message(sender="server", kind=kind, layout=Sequence(content))


def _frozen(step: list[Message]) -> list[Message]:
    """For a message whose like another conversation tests."""
    return [replace(message, frozen=("payload",)) for message in step]


def _executed(step: list[Message], may_execute: bool) -> list[Message]:
    """For a message that the server runs, or hands to what it runs."""
    message, *replies = step
    weights = _WEIGHTS | dict.fromkeys(_CHANNEL_HEADER, 0.0)
    if may_execute:
        weights |= dict.fromkeys(_EXECUTED, 10.0)
        return [replace(message, kind=f"{message.kind}, unfrozen", weights=weights), *replies]
    return [replace(message, weights=weights, frozen=(*_EXECUTED, *(f"{name} length" for name in _EXECUTED))), *replies]


_VERSION = _step("version", layout.version_line(b"fuzzproto_1.0 test"), "version", "KEXINIT")
_ECDH = _step(
    "KEX_ECDH_INIT", payload(30, string("exchange value", bytes(32))), "KEX_ECDH_REPLY", "NEWKEYS", has_faults=True
)
_NEWKEYS = _step("NEWKEYS", payload(21))
_SERVICE = _step("SERVICE_REQUEST", payload(5, string("service", b"ssh-userauth")), "SERVICE_ACCEPT", has_faults=True)
_PASSWORD = _step(
    "password login",
    layout.login(b"password", byte("is change", 0), string("password", b"password")),
    "USERAUTH_SUCCESS",
)
_KEY = _step("public-key login", layout.key_login(is_signed=True), "USERAUTH_SUCCESS")
_OPEN = _step(
    "CHANNEL_OPEN",
    payload(
        90,
        string("channel type", b"session"),
        uint32("client's channel", 0),
        uint32("window", 1 << 21),
        uint32("largest packet", 1 << 15),
    ),
    "CHANNEL_OPEN_CONFIRMATION",
)
# Its answer shows that the server has dealt with all that came before.
_KEEPALIVE = _step(
    "keepalive",
    payload(80, string("global request", b"keepalive@openssh.com"), byte("wants reply", 1)),
    "REQUEST_FAILURE",
)


def as_client(has_password: bool, has_key: bool, may_execute: bool) -> Iterator[list[Message]]:
    """Those that begin alike share their cases there."""
    offer = _step("KEXINIT", layout.kexinit([CHACHA, AES], _EXTENSIONS))
    opening = [*_VERSION, *offer, *_ECDH, *_NEWKEYS, *_SERVICE]
    login = _KEY if has_key and not has_password else _PASSWORD
    in_session = [*opening, *login, *_OPEN]

    def executed(kind: str, sent: Field, reply: str = "CHANNEL_SUCCESS") -> list[Message]:
        return _executed(_step(kind, sent, *reply.split()), may_execute)

    def run(variable: bytes, value: bytes, command: bytes) -> list[Message]:
        return [
            *executed("env", request(b"env", string("variable", variable), string("value", value))),
            *executed("exec", request(b"exec", string("command", command))),
        ]

    yield [*in_session, *run(b"LANG", b"C", b"echo fuzzproto")]

    terminal = request(b"pty-req", string("terminal", b"xterm"), *layout.window(80, 24), layout.terminal_modes())
    in_terminal = [*in_session, *executed("pty-req", terminal)]
    yield [*in_terminal, *run(b"TZ", b"UTC0", b"echo in a terminal")]
    yield [
        *in_terminal,
        *_frozen(_step("shell", request(b"shell"), "CHANNEL_SUCCESS")),
        *executed("shell input", on_channel(94, string("input", b":\n")), reply=""),
        *_step("window-change", request(b"window-change", *layout.window(132, 43), wants_reply=False)),
        *_step("CHANNEL_WINDOW_ADJUST", on_channel(93, uint32("window", 4096))),
        *_step("signal", request(b"signal", string("signal", b"INT"), wants_reply=False)),
        *_step("CHANNEL_EOF", on_channel(96)),
        *_step("CHANNEL_CLOSE", on_channel(97)),
        *_KEEPALIVE,
    ]

    yield [
        *in_session,
        *executed("subsystem", request(b"subsystem", string("subsystem", b"sftp"))),
        *executed("SFTP INIT", layout.sftp(1, uint32("SFTP version", 3)), "CHANNEL_DATA"),
        *executed("SFTP REALPATH", layout.sftp(16, uint32("SFTP request", 1), string("path", b".")), "CHANNEL_DATA"),
    ]

    # The second key exchange changes the cipher, if the server has both.
    yield [
        *in_session,
        *_step("KEXINIT", layout.kexinit([AES, CHACHA], []), "KEXINIT"),
        *_step("IGNORE", payload(2, string("ignored", b"nothing"))),
        *_ECDH,
        *_frozen(_NEWKEYS),
        *run(b"LC_ALL", b"POSIX", b"echo with new keys"),
    ]

    debug = payload(4, byte("is shown", 1), string("text", b"debug"), string("language", b"en"))
    goodbye = payload(1, uint32("reason", 11), string("text", b"goodbye"), string("language", b"en"))
    yield [
        *opening,
        *_step("DEBUG", debug),
        *_step("login without a secret", layout.login(b"none"), "USERAUTH_FAILURE"),
        *_step("query for an unknown key", layout.unknown_key_query(), "USERAUTH_FAILURE"),
        *_step("DISCONNECT", goodbye),
    ]

    if has_key:
        query = _step("query for the key", layout.key_login(is_signed=False), "USERAUTH_PK_OK")
        yield [*opening, *query, *_KEY, *_frozen(_OPEN)]
