"""Links the payloads of an outgoing message again, after some were dropped, repeated or added."""

from collections.abc import Sequence

from fuzzproto.protocols.ikev2.chain import ENCRYPTED, PAYLOAD_HEADER, TYPES

_TYPES = {f"{name} payload": kind for name, kind in TYPES.items()} | {"encrypted": ENCRYPTED}


def is_payload(name: str) -> bool:
    return name in _TYPES


def relinked(
    first: bytes, parts: Sequence[tuple[str, bytes]], added: Sequence[tuple[str, bytes]]
) -> tuple[bytes, bytes]:
    """Takes the field with the first payload's type, and the payloads by name. Returns that field and the chain.

    A link that does not name the model's next payload was mutated, and stays. So does a chain with a wrong length.
    """
    copies = [_copies(data) if is_payload(name) else None for name, data in parts]
    if None in copies:
        return first, b"".join(data for _, data in parts)
    usual = [*(_TYPES[name] for name, _ in parts), 0]
    # Each piece begins with a link. It is listed with its own type, and with the link that the model gave it.
    pieces = [(0, usual[0], first)]
    pieces += [(usual[at], usual[at + 1], data) for at, each in enumerate(copies) for data in each or ()]
    pieces += [(_TYPES[name], data[0], data) for name, data in added]
    following = [*(kind for kind, _, _ in pieces[1:]), 0]
    first, *chain = (
        bytes([link]) + data[1:] if kind != ENCRYPTED and data[:1] == bytes([usual_link]) else data
        for (kind, usual_link, data), link in zip(pieces, following, strict=True)
    )
    return first, b"".join(chain)


def _copies(data: bytes) -> list[bytes] | None:
    """None unless the data is one whole payload, any number of times."""
    size = max(PAYLOAD_HEADER, int.from_bytes(data[2:PAYLOAD_HEADER]))
    copies = [data[:size]] * (len(data) // size)
    return copies if b"".join(copies) == data else None
