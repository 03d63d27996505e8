"""The good conversations from which DNS cases are made. Names and addresses are those kept for tests and examples."""

import struct
from collections.abc import Iterator, Sequence
from ipaddress import ip_address

from fuzzproto import Message

from . import layout

_TYPES = {"A": 1, "NS": 2, "CNAME": 5, "SOA": 6, "PTR": 12, "MX": 15, "TXT": 16, "AAAA": 28, "SRV": 33, "OPT": 41}
_ASKED = b"\xc0\x0c"  # points at the question's name
_QUERY, _ANSWER, _UPDATE, _NOTIFY = 0x0100, 0x8580, 0x2800, 0x2400
_CHOICES = {
    "pointer": [(0xC000 | offset).to_bytes(2) for offset in (0, 13, *range(28, 64, 2), 0x3FFF)],  # loops, and wild ones
    "root label": [_ASKED, b"\xc0", b"\x41\x08\xff"],
    "type": [code.to_bytes(2) for code in (*range(1, 66), 99, *range(249, 258))],
    "class": [code.to_bytes(2) for code in (3, 4, 254, 255)],
    "option code": [code.to_bytes(2) for code in range(1, 20)],
}


def _name(text: str) -> bytes:
    return b"".join(bytes([len(label)]) + label.encode() for label in text.split(".") if label) + b"\0"


def _record(kind: str, data: bytes, name: bytes = _ASKED, group: int = 1) -> bytes:
    return name + struct.pack("!HHIH", _TYPES[kind], group, 0 if kind == "OPT" else 60, len(data)) + data


def _question(kind: str, name: str = "host.example.test") -> bytes:
    return _name(name) + struct.pack("!HH", _TYPES[kind], 1)


def _message(flags: int, question: bytes, *sections: Sequence[bytes]) -> bytes:
    counts = [*map(len, sections), 0, 0, 0][:3]
    return struct.pack("!6H", 0x4D2A, flags, 1, *counts) + question + b"".join(map(b"".join, sections))


_ADDRESS = _record("A", ip_address("192.0.2.7").packed)
_TARGET = b"\4mail" + _ASKED
_AUTHORITY = _record("SOA", b"\2ns" + _ASKED + b"\5admin" + _ASKED + struct.pack("!5I", 1, 3600, 600, 86400, 60))
_SUBNET, _COOKIE = b"\0\x08\0\7\0\1\x18\0\xc0\0\2", b"\0\x0a\0\x08" + b"\x9a\x17\xc4\xe2\x51\x0b\x83\xd6"
_OPTIONS = _record("OPT", _SUBNET + _COOKIE, b"\0", group=1232)
_ANSWERS = [
    ("A", [_ADDRESS], [], []),
    (
        "A",
        [_record("CNAME", _name("other.test")), _record("A", bytes([192, 0, 2, 8]), _name("other.test"))],
        [],
        [_OPTIONS],
    ),
    ("AAAA", [_record("AAAA", ip_address("2001:db8::7").packed)], [], []),
    ("MX", [_record("MX", b"\0\x0a" + _TARGET)], [], []),
    ("TXT", [_record("TXT", b"\5hello\x09key=value")], [], []),
    ("SRV", [_record("SRV", struct.pack("!3H", 1, 5, 5060) + _name("sip.example.test"))], [], []),
    ("PTR", [_record("PTR", _name("host.example.test"))], [], []),
    ("NS", [_record("NS", b"\2ns" + _ASKED)], [], [_ADDRESS]),
    ("SOA", [], [_AUTHORITY], []),
]


def _exchange(kind: str, request: bytes, question: bytes, *sections: Sequence[bytes], is_first: bool) -> list[Message]:
    weights = {} if is_first else dict.fromkeys(("id", "asked"), 0.0)
    return [
        Message(sender="client", kind=kind, layout=layout.MESSAGE, value=request, weights=weights, choices=_CHOICES),
        Message(
            sender="server",
            kind=f"{kind} answer",
            layout=layout.answer_to(len(question)),
            value=_message(_ANSWER, question, *sections),
            echoes={"id": "id"},
            weights=weights,
            choices=_CHOICES,
        ),
    ]


def as_server() -> Iterator[list[Message]]:
    for at, (kind, *sections) in enumerate(_ANSWERS):
        question = _question(kind)
        yield _exchange(kind, _message(_QUERY, question), question, *sections, is_first=not at)


def as_client() -> Iterator[list[Message]]:
    zone, service = _question("SOA", "example.test"), _question("SRV", "_sip._udp.example.test")
    changes = [_ADDRESS, _record("MX", b"\0\x0a" + _TARGET), _record("TXT", b"\5hello")]
    for at, (kind, flags, question, *sections) in enumerate(
        (
            ("A", _QUERY, _question("A"), [], [], []),
            ("SRV", _QUERY, service, [], [], [_OPTIONS]),
            ("PTR", _QUERY, _question("PTR", "7.2.0.192.in-addr.arpa"), [], [], []),
            ("UPDATE", _UPDATE, zone, [], changes, []),
            ("NOTIFY", _NOTIFY, zone, [_AUTHORITY], [], []),
        )
    ):
        yield _exchange(kind, _message(flags, question, *sections), question, is_first=not at)
