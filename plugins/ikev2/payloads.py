"""Reads the few payloads that the calculations need, as far as a message goes."""

from collections.abc import Iterator

from fuzzproto.protocols.ikev2.chain import ENCRYPTED, HEADER, payloads_of, walk

IKE_SA_INIT, IKE_AUTH, RESPONSE = 34, 35, 0x20
SA, KE, RESPONDER_ID, AUTH, NONCE, NOTIFY = 33, 34, 36, 39, 40, 41
INVALID_KE_PAYLOAD, COOKIE, FIRST_STATUS, CHILDLESS_SUPPORTED = 17, 16390, 16384, 16418
ERRORS = {
    1: "UNSUPPORTED_CRITICAL_PAYLOAD",
    5: "INVALID_MAJOR_VERSION",
    7: "INVALID_SYNTAX",
    14: "NO_PROPOSAL_CHOSEN; the plugin knows AES-CBC with SHA-2, AES-GCM, and the groups 14, 19 and 31",
    17: "INVALID_KE_PAYLOAD",
    24: "AUTHENTICATION_FAILED; check FUZZPROTO_IKE_PSK and FUZZPROTO_IKE_ID",
}


def payloads(message: bytes) -> Iterator[tuple[int, bytes]]:
    """Each one's type and body, and those inside an encrypted payload that has been unwrapped."""
    for kind, following, body in payloads_of(message):
        yield kind, body
        if kind == ENCRYPTED:
            yield from ((inner.kind, inner.body) for inner in walk(following, body))


def notifications(message: bytes) -> dict[int, bytes]:
    bodies = (body for kind, body in payloads(message) if kind == NOTIFY and len(body) >= 4)
    return {int.from_bytes(body[2:4]): body[4 + body[1] :] for body in bodies}


def transforms(association: bytes) -> dict[int, tuple[int, int]]:
    """Of its first proposal: for each kind, the id and the key length."""
    chosen, at = {}, 8 + sum(association[6:7])
    while at + 8 <= len(association):
        transform = association[at : at + max(8, int.from_bytes(association[at + 2 : at + 4]))]
        chosen[transform[4]] = int.from_bytes(transform[6:8]), int.from_bytes(transform[10:12])
        at += len(transform)
    return chosen


def with_cookie(message: bytes, cookie: bytes) -> bytes:
    """It has to be the first payload. A length that was wrong stays wrong by as much."""
    payload = message[16:17] + b"\0" + (8 + len(cookie)).to_bytes(2) + b"\0\0" + COOKIE.to_bytes(2) + cookie
    length = (int.from_bytes(message[24:HEADER]) + len(payload)) % (1 << 32)
    return message[:16] + bytes([NOTIFY]) + message[17:24] + length.to_bytes(4) + payload + message[HEADER:]
