"""The map in which a target counts the edges that it takes: one built with AFL++'s compilers, or a Python program."""

import os
import shutil
from pathlib import Path

from fuzzproto.process.probes.shared_memory import SharedMemory
from fuzzproto.process.probes.signatures import has_signature

LARGEST_MAP = 1 << 26
_ID_VARIABLE = "__AFL_SHM_ID"
_CLASSIC_MAP = 1 << 16
_READS_BETWEEN_CHECKS = 256


def located(program: str) -> Path:
    return Path(shutil.which(program) or program)


def is_instrumented(program: str) -> bool:
    return has_signature(located(program), _ID_VARIABLE.encode())


def python_variables(*more_folders: Path) -> dict[str, str]:
    """With these, a Python program runs our sitecustomize, and so counts its edges or lines too."""
    folders = (*map(str, (Path(__file__).with_name("python_site"), *more_folders)), os.environ.get("PYTHONPATH"))
    return {"PYTHONPATH": os.pathsep.join(filter(None, folders))}


class EdgeMap:
    """Forked children inherit it, and so count in the same map."""

    def __init__(self) -> None:
        self._memory = SharedMemory(LARGEST_MAP)
        self._size, self._reads = _CLASSIC_MAP, 0
        self._is_sized = False
        # The runtime would abort when a module is loaded late, and only because its edges may collide with others.
        self.variables = {
            _ID_VARIABLE: str(self._memory.id),
            "AFL_MAP_SIZE": str(LARGEST_MAP),
            "AFL_IGNORE_PROBLEMS": "1",
            "AFL_QUIET": "1",
        }

    @property
    def is_used(self) -> bool:
        return bool(self._memory.touched())

    def resize(self, size: int) -> None:
        """Sets the size that the fork server has announced."""
        self._size, self._is_sized = size + 1, True

    def read(self) -> bytes:
        """Where no size was announced, the map reaches as far as it has been written to."""
        if not self._is_sized and not self._reads % _READS_BETWEEN_CHECKS:
            self._size = max(self._size, 1 << (self._memory.touched() - 1).bit_length())
        self._reads += 1
        return bytes(self._memory.view[: self._size])

    def clear(self) -> None:
        self._memory.clear(self._size)
