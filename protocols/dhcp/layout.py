"""DHCP messages as construct layouts that hold their own values, and one that reads any recorded message."""

from ipaddress import IPv4Address
from typing import Any

from construct import (
    Bytes,
    Const,
    GreedyBytes,
    GreedyRange,
    Int8ub,
    Int16ub,
    Int32ub,
    NoneOf,
    Optional,
    Padded,
    Prefixed,
    Select,
    Sequence,
    Struct,
    Switch,
    Terminated,
    this,
)

from . import wire

Part = Any
_NUMBERS = {1: Int8ub, 2: Int16ub, 4: Int32ub}
_NUMERIC_FIELDS = ("op", "htype", "hlen", "hops", "secs", "flags")


def number(value: int, size: int = 1) -> Part:
    return Const(value, _NUMBERS[size])


def address(text: str) -> Part:
    return Const(IPv4Address(text).packed)


def option(code: int, *parts: Part) -> Part:
    """Bytes stand for themselves."""
    value = Sequence(*(Const(part) if isinstance(part, bytes) else part for part in parts))
    name = f"option {code}"
    return f"whole {name}" / Sequence(f"{name} code" / number(code), name / Prefixed(Int8ub, value))


def domain(*labels: bytes, pointer: int | None = None) -> Part:
    """A name as in DNS. It ends with a pointer to an earlier one, or else with the empty label."""
    ending = "root label" / number(0) if pointer is None else "pointer" / number(0xC000 | pointer, 2)
    return "domain" / Sequence(*("label" / Prefixed(Int8ub, Const(label)) for label in labels), ending)


def route(network: str, width: int, router: str) -> Part:
    """Only the octets that the width covers are sent."""
    significant = IPv4Address(network).packed[: -(-width // 8)]
    destination = ["destination" / Const(significant)] if width else []
    return "route" / Sequence("route width" / number(width), *destination, "router" / address(router))


def options(*parts: Part) -> Part:
    return Sequence(*parts, "end" / number(wire.END))


def message(kind: str, *parts: Part, **header: Part) -> Part:
    """Header fields are zero unless given. `sname` and `file` are padded to their size."""
    code = next(code for code, name in wire.KINDS.items() if name == kind)
    given = {"op": number(2 if kind in ("OFFER", "ACK", "NAK") else 1), "htype": number(1), "hlen": number(6), **header}
    fields = [
        name / (Padded(size, given[name]) if name in given else _zero(name, size))
        for name, size in wire.HEADER.items()
        if name != "magic cookie"
    ]
    cookie = "magic cookie" / Const(wire.COOKIE)
    return Sequence(*fields, cookie, *options(option(wire.TYPE, number(code[0])), *parts).subcons)


def _zero(name: str, size: int) -> Part:
    return number(0, size) if name in _NUMERIC_FIELDS else Const(bytes(size))


def _recorded(name: str, size: int) -> Part:
    if name == "chaddr":
        return Select(Padded(size, Bytes(this.hlen)), Bytes(size))
    return _NUMBERS[size] if name in _NUMERIC_FIELDS else Bytes(size)


def _filled_with(element: Part) -> Part:
    """Some senders put plain bytes where the standard has a list."""
    return Select(Sequence(GreedyRange(element), Terminated), GreedyBytes)


_SUBOPTION = Struct("suboption code" / Int8ub, "suboption" / Prefixed(Int8ub, GreedyBytes))
_VALUES = {
    wire.USER_CLASS: _filled_with("user class" / Prefixed(Int8ub, GreedyBytes)),  # RFC 3004
    wire.RELAY_AGENT: _filled_with(_SUBOPTION),  # RFC 3046
}
_OPTION = Struct(
    "option code" / NoneOf(Int8ub, (wire.PAD, wire.END)),
    "option" / Prefixed(Int8ub, Switch(this["option code"], _VALUES, GreedyBytes)),
)
RECORDED = Struct(
    *(name / _recorded(name, size) for name, size in wire.HEADER.items()),
    "options" / GreedyRange(Select(_OPTION, "pad" / Const(wire.PAD, Int8ub))),
    "end" / Optional(Const(wire.END, Int8ub)),
)
