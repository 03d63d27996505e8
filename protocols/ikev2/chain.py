"""The chain of payloads, in which each one's type stands in the header before it: RFC 7296, section 3.2."""

from collections.abc import Iterator
from typing import NamedTuple

HEADER, PAYLOAD_HEADER = 28, 4
ENCRYPTED, _ENCRYPTED_FRAGMENT = 46, 53
# The model names a payload's tokens "<name> payload", which tells the plugin its type.
TYPES = {
    "SA": 33,
    "key exchange": 34,
    "initiator ID": 35,
    "certificate": 37,
    "certificate request": 38,
    "AUTH": 39,
    "nonce": 40,
    "notification": 41,
    "deletion": 42,
    "vendor ID": 43,
    "initiator selectors": 44,
    "responder selectors": 45,
    "configuration": 47,
    "unknown": 200,
}


class ChainedPayload(NamedTuple):
    kind: int
    following: int  # in an encrypted payload, the type of the first one inside
    body: bytes


def walk(kind: int, data: bytes) -> Iterator[ChainedPayload]:
    """As far as the data goes. `kind` is the first payload's type, and an encrypted one is the last."""
    at = 0
    while kind and at + PAYLOAD_HEADER <= len(data):
        end = at + max(PAYLOAD_HEADER, int.from_bytes(data[at + 2 : at + PAYLOAD_HEADER]))
        yield ChainedPayload(kind, data[at], data[at + PAYLOAD_HEADER : end])
        kind, at = 0 if kind in (ENCRYPTED, _ENCRYPTED_FRAGMENT) else data[at], end


def payloads_of(message: bytes) -> Iterator[ChainedPayload]:
    return walk(sum(message[16:17]), message[HEADER:])
