"""Puts a payload into a binary packet (RFC 4253, section 6), with or without a deliberate fault."""

from enum import IntEnum

from .ciphers import NoCipher

_LEAST_PADDING, _MOST_PADDING = 4, 255


class PacketFault(IntEnum):
    """The values of the token 'packet fault'. Any other value means none."""

    NONE = 0
    ZERO_LENGTH, SHORT_LENGTH, LONG_LENGTH, HUGE_LENGTH, NEGATIVE_LENGTH = range(1, 6)
    NO_PADDING, UNALIGNED_PADDING, LONGEST_PADDING, PADDING_OVER_PAYLOAD, PADDING_PAST_START = range(6, 11)
    WRONG_MAC, SHORT_MAC, NO_MAC = range(11, 14)


HEURISTICS = {
    f"packet-{part.lower()}": [bytes([fault]) for fault in PacketFault if part in fault.name]
    for part in ("LENGTH", "PADDING", "MAC")
}


def framed(payload: bytes, cipher: NoCipher, fault: int) -> bytes:
    block, unpadded = cipher.block, (5 if cipher.aligns_length else 1) + len(payload)
    padding = _LEAST_PADDING + -(unpadded + _LEAST_PADDING) % block
    paddings: dict[int, int] = {
        PacketFault.UNALIGNED_PADDING: padding + 1,
        PacketFault.LONGEST_PADDING: padding + (_MOST_PADDING - padding) // block * block,
    }
    padding = paddings.get(fault, padding)
    length = 1 + len(payload) + padding
    claimed_paddings: dict[int, int] = {
        PacketFault.NO_PADDING: 0,
        PacketFault.PADDING_OVER_PAYLOAD: min(length - 1, _MOST_PADDING),
        PacketFault.PADDING_PAST_START: _MOST_PADDING,
    }
    claimed_lengths: dict[int, int] = {
        PacketFault.ZERO_LENGTH: 0,
        PacketFault.SHORT_LENGTH: max(0, length - block),
        PacketFault.LONG_LENGTH: length + block,
        PacketFault.HUGE_LENGTH: (1 << 31) - block + length % block,
        PacketFault.NEGATIVE_LENGTH: (1 << 32) - block + length % block,
    }
    length = claimed_lengths.get(fault, length)
    body = bytes([claimed_paddings.get(fault, padding)]) + payload + bytes(padding)
    return length.to_bytes(4) + body[:length]


def payload_of(packet: bytes) -> bytes:
    """As the receiver reads it."""
    return packet[5 : max(5, 4 + int.from_bytes(packet[:4]) - sum(packet[4:5]))]


def with_mac_fault(sealed: bytes, cipher: NoCipher, fault: int) -> bytes:
    match fault if cipher.mac_size else PacketFault.NONE:
        case PacketFault.WRONG_MAC:
            return sealed[:-1] + bytes([sealed[-1] ^ 1])
        case PacketFault.SHORT_MAC:
            return sealed[:-1]
        case PacketFault.NO_MAC:
            return sealed[: -cipher.mac_size]
    return sealed
