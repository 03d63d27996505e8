"""Reads a plugin's secrets, and keeps them out of what fuzzproto writes."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from fuzzproto.errors import JobError

_SHORTEST_HIDDEN = 4  # hiding anything shorter would wreck the text around it
_DUMP_ROW = 16
_known: dict[str, bytes] = {}


def read_secret(name: str) -> bytes:
    if name not in _known:
        variable = f"FUZZPROTO_{name}"
        if file := os.environ.get(f"{variable}_FILE"):
            try:
                content = Path(file).read_bytes()
            except OSError as error:
                raise JobError(f"cannot read {file}, which {variable}_FILE names: {error.strerror}") from None
            secret = content  # a binary key may well end in a line feed
            with suppress(UnicodeDecodeError):
                secret = content.decode("utf-8-sig").rstrip("\r\n").encode()
        else:
            secret = os.fsencode(os.environ.get(variable, ""))
        if not secret:
            raise JobError(f"the plugin needs a secret; put it in {variable}, or its file's name in {variable}_FILE")
        _known[name] = secret
    return _known[name]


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
