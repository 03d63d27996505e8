"""The strings by which AFL++'s compilers mark a program."""

import mmap
from contextlib import suppress
from pathlib import Path

_PERSISTENT = b"##SIG_AFL_PERSISTENT##"


def has_signature(program: Path, signature: bytes) -> bool:
    with (
        suppress(OSError, ValueError),
        program.open("rb") as file,
        mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content,
    ):
        return content[:4] == b"\x7fELF" and content.find(signature) >= 0
    return False


def is_persistent(task: int) -> bool:
    """Whether it has __AFL_LOOP. From AFL++ 4.05 on, that stops the process after each round, also without a fuzzer."""
    return has_signature(Path(f"/proc/{task}/exe"), _PERSISTENT)
