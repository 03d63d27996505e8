"""The run folder: one process at a time may write to it, and each file appears whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from fuzzproto.errors import JobError
from fuzzproto.store.schema import FILE_NAME

PAGE, LOG, FINDINGS = "report.html", "target.log", "findings"
_LOCK = ".lock"


def holds_run(folder: Path) -> bool:
    return (folder / FILE_NAME).exists()


def check_unused(folder: Path) -> None:
    if holds_run(folder):
        with locked(folder):
            raise JobError(
                f"{folder} already holds a run, which is never overwritten; add --resume, or choose another --out"
            )
    if folder.exists() and not folder.is_dir():
        raise JobError(f"{folder} is a file, and a run needs a folder; choose another --out")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The kernel releases the lock with the process, so a kill leaves none behind."""
    lock = FileLock(folder / _LOCK, mode=0o600)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise JobError(
            f"another fuzzproto is working on {folder}; wait for it or stop it. 'fuzzproto report' can read it"
        ) from None
    try:
        yield
    finally:
        lock.release()


def write_private(path: Path, content: bytes, mode: int = 0o600) -> None:
    draft = path.with_name(f".{path.name}.new")
    try:
        with os.fdopen(
            os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | getattr(os, "O_NOFOLLOW", 0), mode), "wb"
        ) as file:
            file.write(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def trial_folders(folder: Path) -> list[Path]:
    return sorted(path.parent for path in folder.glob(f"*/{FILE_NAME}"))
