"""The names that the target was set up with: from its command line, and from the text files that are named there."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from fuzzproto.extend.secrets import redacted

_LARGEST_FILE = 1 << 16
_VALUE = re.compile(r"(?<![\w./@+-])[\w/][\w./@+-]*", re.ASCII)  # and not the name of an option
_UNWANTED = re.compile(r"^\s*[#;]|pass|secret|token|psk|key", re.IGNORECASE)


def configured_values(command: Sequence[str]) -> list[bytes]:
    """Neither what looks like a secret, which a bug report would give away, nor a real file for the target to harm."""
    lines = [line for word in command[1:] for line in (word, *_lines_of(word.rpartition("=")[2]))]
    wanted = [line for before, line in zip(["", *lines], lines, strict=False) if not _is_unwanted(before, line)]
    values = (value for line in wanted for value in _VALUE.findall(line) if not _is_real(value))
    return [value.encode() for value in dict.fromkeys(values)]


def _is_unwanted(before: str, line: str) -> bool:
    follows_option = before.startswith("-") and "=" not in before and _UNWANTED.search(before)
    return bool(follows_option or _UNWANTED.search(line) or redacted(line) != line)


def _is_real(path: str) -> bool:
    with suppress(OSError):
        return path.startswith("/") and Path(path).exists()
    return True


def _lines_of(name: str) -> Iterator[str]:
    with suppress(OSError, ValueError):
        if (path := Path(name)).is_file() and path.stat().st_size <= _LARGEST_FILE:
            text = path.read_text("utf-8-sig")
            yield from text.splitlines() if "-----BEGIN" not in text else ()
