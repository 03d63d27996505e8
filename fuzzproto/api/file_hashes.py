"""The hashes by which a filed report says exactly what was tested, and with what."""

import hashlib
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from fuzzproto.config.settings import Settings
from fuzzproto.store.schema import FILE_NAME

_LARGEST_FILE = 1 << 30


def input_hashes(inputs: Sequence[str], settings: Settings) -> dict[str, str]:
    """Of an earlier run, that of its database. A bundled model or plugin has none, since the version names it."""
    files = [str(Path(name, FILE_NAME)) if Path(name).is_dir() else name for name in inputs]
    return _hashes(filter(None, (*files, settings.fixed, settings.grammar, *settings.plugin)))


def command_hashes(command: Sequence[str]) -> dict[str, str]:
    """Of the program, and of each other file that the command names, such as a script or a set-up."""
    programs = [shutil.which(word) or word for word in command[:1]]
    return _hashes((*programs, *command[1:]))


def _hashes(names: Iterable[str]) -> dict[str, str]:
    hashes = {}
    for name in names:
        path = Path(name)
        with suppress(OSError, ValueError):
            if path.is_file() and path.stat().st_size <= _LARGEST_FILE:
                with path.open("rb") as file:
                    hashes[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return hashes
