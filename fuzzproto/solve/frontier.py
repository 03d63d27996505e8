"""Which sides of the target's branches have been seen, and which are still worth a try."""

import struct
from collections import Counter
from collections.abc import Set
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from elftools.common.exceptions import ELFError

from fuzzproto.process.probes.binary import Binary
from fuzzproto.process.supervisor_client import CodeOffset

_MOST_TRIES = 3  # each from another case


class Goal(NamedTuple):
    """A branch and one of its sides; or a call that compares, and a word that it compares with."""

    site: CodeOffset
    side: CodeOffset | bytes


class ModuleInfo(NamedTuple):
    """What is known of one executable file, by offset in it."""

    predecessors: dict[int, int]  # for each block, the number of edges into it
    imports: dict[int, str]  # the slots that hold the addresses of library functions, from the first mapping on


class Frontier:
    def __init__(self, reached: Set[CodeOffset]) -> None:
        """`reached` is the live set of the blocks that any case has run; its owner keeps adding to it."""
        self.reached = reached
        self.modules: dict[str, ModuleInfo] = {}
        self.settled: set[Goal] = set()
        self.tries: Counter[Goal] = Counter()

    def read_modules(self) -> None:
        for path in {path for path, _ in self.reached} - self.modules.keys():
            with suppress(OSError, ELFError, struct.error):
                binary = Binary(Path(path))
                predecessors = {binary.offset(start): ways for start, ways in binary.blocks().items()}
                self.modules[path] = ModuleInfo(predecessors, binary.imports())

    def is_new(self, goal: Goal) -> bool:
        return isinstance(goal.side, bytes) or goal.side not in self.reached

    def wants(self, goal: Goal) -> bool:
        """Whether to try a goal. A reached block with several predecessors gets one try, since this edge may be new."""
        if goal in self.settled:
            return False
        if isinstance(goal.side, bytes):
            caller_path, _ = goal.site
            return caller_path in self.modules and not self.tries[goal]
        path, offset = goal.side
        predecessors = self.modules[path].predecessors.get(offset, 0) if path in self.modules else 0
        if self.is_new(goal):
            return predecessors > 0 and self.tries[goal] < _MOST_TRIES
        return predecessors > 1 and not self.tries[goal]
