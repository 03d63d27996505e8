"""Reads a plugin's secrets, and keeps them out of what fuzzproto writes."""

import os
from pathlib import Path

from fuzzproto.errors import JobError

_SHORTEST_HIDDEN = 4  # hiding anything shorter would wreck the text around it
_known: dict[str, bytes] = {}


def read_secret(name: str) -> bytes:
    if name not in _known:
        variable = f"FUZZPROTO_{name}"
        if file := os.environ.get(f"{variable}_FILE"):
            try:
                content = Path(file).read_bytes()
            except OSError as error:
                raise JobError(f"cannot read {file}, which {variable}_FILE names: {error.strerror}") from None
            secret = content.removeprefix("\ufeff".encode()).rstrip(b"\r\n")
        else:
            secret = os.fsencode(os.environ.get(variable, ""))
        if not secret:
            raise JobError(f"the plugin needs a secret; put it in {variable}, or its file's name in {variable}_FILE")
        _known[name] = secret
    return _known[name]


def redacted(text: str) -> str:
    for secret in _known.values():
        for spelling in (secret.decode(errors="replace"), secret.hex(), secret.hex().upper()):
            text = text.replace(spelling, "[secret]") if len(secret) >= _SHORTEST_HIDDEN else text
    return text
