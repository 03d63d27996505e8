"""Writes files that hold recordings."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from fuzzproto.errors import JobError
from fuzzproto.session.dump import dump_sessions
from fuzzproto.session.model import Session


def write_sessions(sessions: Sequence[Session], name: str) -> None:
    content = dump_sessions(sessions).encode()
    if name == "-":
        sys.stdout.buffer.write(content)
        return
    with create_private(Path(name)) as file:
        file.write(content)


def create_private(path: Path) -> BinaryIO:
    """Readable by its owner alone, since recordings hold passwords. An existing file may hold edits, and is kept."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        return os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb")
    except FileExistsError as error:
        raise JobError(
            f"{error.filename} already exists, and is not overwritten; remove it, or choose another --out"
        ) from None
    except OSError as error:
        raise JobError(f"cannot write {path}: {error.strerror}; choose another --out") from None
