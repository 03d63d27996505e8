"""IKEv2 messages as construct layouts that hold their own values."""

from ipaddress import ip_address
from typing import Any, NamedTuple

from construct import Const, Int8ub, Int16ub, Int32ub, Sequence

from .chain import ENCRYPTED, TYPES

Part = Any
_NUMBERS = {1: Int8ub, 2: Int16ub, 4: Int32ub}
_KEY_LENGTH = 0x800E


class Payload(NamedTuple):
    name: str
    body: Part

    @property
    def kind(self) -> int:
        return TYPES[self.name]


def number(name: str, value: int, size: int = 1) -> Part:
    return name / Const(value, _NUMBERS[size])


def blank(name: str, size: int) -> Part:
    """Zeros, as a placeholder for a value that the plugin computes."""
    return name / Const(bytes(size))


def _sized(name: str, head: list[Part], body: list[Part], width: int = 2) -> Part:
    """A structure whose length field, between `head` and `body`, counts the whole of it."""
    size = width + sum(len(part.build(None)) for part in (*head, *body))
    return name / Sequence(*head, number(f"{name} length", size, width), *body)


def chain(payloads: list[Payload]) -> list[Part]:
    """Links the payloads: each one's header holds the type of the next."""
    following = [*(payload.kind for payload in payloads[1:]), 0]
    return [
        _sized(f"{name} payload", [number("next payload", kind), number("critical", 0)], [name / body])
        for (name, body), kind in zip(payloads, following, strict=False)
    ]


def message(exchange: int, payloads: list[Payload], flags: int = 0x08) -> Part:
    """Except in IKE_SA_INIT the payloads are inside an encrypted one, here still without its IV and padding."""
    parts, first = chain(payloads), payloads[0].kind if payloads else 0
    if exchange != 34:
        inner = "encrypted payloads" / (Sequence(*parts) if parts else Const(b""))
        head = [number("first inner payload", first), number("critical", 0)]
        parts, first = [_sized("encrypted", head, [inner, blank("integrity check", 16)])], ENCRYPTED
    head = [
        blank("initiator SPI", 8),
        blank("responder SPI", 8),
        number("first payload type", first),
        number("version", 0x20),
    ]
    head += [number("exchange", exchange), number("flags", flags), number("message ID", 0, 4)]
    return _sized("message", head, parts, width=4)


def association(*proposals: tuple[int, bytes, list[tuple[int, ...]]]) -> Payload:
    """Each proposal is a protocol, an SPI and transforms. Each transform is a kind, an id, and maybe a key length."""
    parts = []
    for at, (protocol, spi, transforms) in enumerate(proposals, 1):
        listed = [_transform(*each, is_last=each is transforms[-1]) for each in transforms]
        fields = [number("proposal number", at), number("protocol", protocol), number("SPI size", len(spi))]
        fields += [number("transform count", len(listed)), "SPI" / Const(spi), *listed]
        parts.append(
            _sized(
                "proposal", [number("more proposals", 2 if at < len(proposals) else 0), blank("reserved", 1)], fields
            )
        )
    return Payload("SA", Sequence(*parts))


def _transform(kind: int, choice: int, bits: int = 0, *, is_last: bool) -> Part:
    fields = [number("transform kind", kind), blank("reserved", 1), number("transform ID", choice, 2)]
    if bits:
        fields.append("attribute" / Sequence(number("attribute type", _KEY_LENGTH, 2), number("key length", bits, 2)))
    return _sized("transform", [number("more transforms", 0 if is_last else 3), blank("reserved", 1)], fields)


def notification(kind: int, data: bytes = b"", protocol: int = 0, spi: bytes = b"") -> Payload:
    head = (number("protocol", protocol), number("SPI size", len(spi)), number("notify type", kind, 2))
    return Payload("notification", Sequence(*head, "SPI" / Const(spi), "notify data" / Const(data)))


def selectors(whose: str, *ranges: tuple[str, str]) -> Payload:
    listed = [
        _sized(
            "selector",
            [number("selector type", 7 if ip_address(first).version == 4 else 8), number("IP protocol", 0)],
            [number("first port", 0, 2), number("last port", 0xFFFF, 2)]
            + [
                name / Const(ip_address(text).packed)
                for name, text in (("first address", first), ("last address", last))
            ],
        )
        for first, last in ranges
    ]
    return Payload(f"{whose} selectors", Sequence(number("selector count", len(listed)), blank("reserved", 3), *listed))


def configuration(*attributes: tuple[int, bytes]) -> Payload:
    listed = [
        "setting"
        / Sequence(
            number("setting type", kind, 2),
            number("setting value length", len(value), 2),
            "setting value" / Const(value),
        )
        for kind, value in attributes
    ]
    return Payload("configuration", Sequence(number("configuration type", 1), blank("reserved", 3), *listed))
