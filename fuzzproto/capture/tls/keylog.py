"""Reads key logs in the SSLKEYLOGFILE format."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path

from fuzzproto.capture.tls.problems import Obstacle, Undecryptable
from fuzzproto.errors import JobError

_LARGEST_FILE = 256 << 20
_ENTRY = re.compile(r"^[ \t\ufeff]*(\w{1,64})[ \t]+([0-9a-f]{64})\b[ \t]*([0-9a-f]*)", re.MULTILINE | re.IGNORECASE)
_CUT_ENTRY = re.compile(r"(CLIENT|SERVER)_\w{0,64}( [0-9a-fA-F]{0,63})?")
_LABEL = re.compile(r"^\s{0,8}(CLIENT_RANDOM|RSA |[A-Z_]+_SECRET)", re.MULTILINE)


class KeyLog:
    def __init__(self) -> None:
        self._entries: dict[bytes, dict[str, str]] = {}  # by client random, then by label
        self._is_cut = False  # within a line's client random, so that it is not known whose line it was

    def __bool__(self) -> bool:
        return bool(self._entries)

    def add(self, content: bytes) -> None:
        text = _text(content)
        self._is_cut |= bool(_CUT_ENTRY.fullmatch(text.rstrip().rpartition("\n")[2]))
        for label, client_random, secret in _ENTRY.findall(text):
            known = self._entries.setdefault(bytes.fromhex(client_random), {})
            known[label.upper()] = max(known.get(label.upper(), ""), secret, key=len)  # a copy may be cut off

    def secret(self, label: str, client_random: bytes, size: int) -> bytes:
        if client_random not in self._entries and self._is_cut:
            raise _incomplete("its last line is cut off")
        if client_random not in self._entries:
            raise Undecryptable(
                Obstacle.NO_ENTRY,
                "the key log has no entry for the connection; use the one that was written during this capture",
            )
        secret = self._entries[client_random].get(label)
        if secret is None or len(secret) < 2 * size:
            raise _incomplete(f"its {label} line is {'missing' if secret is None else 'cut off'}")
        return bytes.fromhex(secret[: 2 * size])


def _incomplete(problem: str) -> Undecryptable:
    return Undecryptable(
        Obstacle.PARTIAL_LOG, f"the key log is incomplete: {problem}; copy it again once the client has ended"
    )


def read_named_keylog(name: str) -> bytes:
    """The user has asked for this file, so anything wrong with it is an error."""
    try:
        content = _read(name)
    except OSError as error:
        raise JobError(f"cannot read the key log {name}: {error.strerror}") from None
    if len(content) > _LARGEST_FILE:
        raise JobError(f"{name} is larger than {_LARGEST_FILE >> 20} MiB, the limit for a key log; keep only its end")
    text = _text(content)
    if _ENTRY.search(text) or _LABEL.search(text):
        return content
    if "PRIVATE KEY-----" in text:
        problem = "is a private key, not a key log"
    elif all(line.startswith("#") for line in text.strip().splitlines()):
        problem = "is an empty key log"
    else:
        problem = "is not a key log: it has no line such as CLIENT_RANDOM or CLIENT_TRAFFIC_SECRET_0"
    raise JobError(f"{name} {problem}; give the file that the client wrote to $SSLKEYLOGFILE during the capture")


def read_default_keylog() -> bytes:
    """The variable is often left over from other work, so nothing about it is an error."""
    name = os.environ.get("SSLKEYLOGFILE", "")
    with suppress(OSError):
        if Path(name).is_file():  # reading a pipe or a terminal would block
            return _read(name)
    return b""


def _read(name: str) -> bytes:
    with Path(name).open("rb") as file:
        return file.read(_LARGEST_FILE + 1)


def _text(content: bytes) -> str:
    """JSON's rules tell UTF-8 from UTF-16, with or without a byte order mark."""
    return content.decode(json.detect_encoding(content), "replace").replace("\r", "\n")
