"""Reads the secrets of plugins and transports, and keeps them out of what fuzzproto writes."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from fuzzproto.errors import JobError, MissingSecret

PSK, PSK_IDENTITY = "PSK", "PSK_IDENTITY"
_SHORTEST_HIDDEN = 4  # hiding anything shorter would wreck the text around it
_DUMP_ROW = 16
_known: dict[str, bytes] = {}


def read_secret(name: str) -> bytes:
    if secret := optional_secret(name):
        return secret
    remedy = f"put it in FUZZPROTO_{name}, or its file's name in FUZZPROTO_{name}_FILE"
    raise MissingSecret(f"the plugin needs a secret; {remedy}", remedy)


def optional_secret(name: str) -> bytes:
    """Empty if it is not set. From now on it is redacted."""
    if name not in _known and (secret := _from_environment(f"FUZZPROTO_{name}")):
        _known[name] = secret
    return _known.get(name, b"")


def has_secrets() -> bool:
    """Whether any has been read."""
    return bool(_known)


def hide_pre_shared_key() -> None:
    """The target may print it before any connection needs it."""
    for name in (PSK, PSK_IDENTITY):
        with suppress(JobError):  # whoever needs it says so
            optional_secret(name)


def _from_environment(variable: str) -> bytes:
    if not (file := os.environ.get(f"{variable}_FILE")):
        return os.fsencode(os.environ.get(variable, ""))
    try:
        content = Path(file).read_bytes()
    except OSError as error:
        raise JobError(f"cannot read {file}, which {variable}_FILE names: {error.strerror}") from None
    with suppress(UnicodeDecodeError):
        return content.decode("utf-8-sig").rstrip("\r\n").encode()
    return content  # a binary key may well end in a line feed


def redacted(text: str) -> str:
    for secret in _known.values():
        for spelling in _spellings(secret):
            text = text.replace(spelling, "[secret]")
    return text


@cache
def _spellings(secret: bytes) -> list[str]:
    """The forms in which a secret may appear: as text and as hex, whole and in the rows of a hex dump."""
    rows = (secret[at : at + _DUMP_ROW] for at in range(0, len(secret), _DUMP_ROW))
    pieces = [piece for piece in dict.fromkeys((secret, *rows)) if len(piece) >= _SHORTEST_HIDDEN]
    digits = [form for piece in pieces for form in (piece.hex(), piece.hex(" "), piece.hex(":"))]
    return [*(piece.decode(errors="replace") for piece in pieces), *digits, *map(str.upper, digits)]
