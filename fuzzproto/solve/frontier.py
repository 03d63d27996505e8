"""Which sides of the target's branches have been seen, and which are still worth a try."""

import struct
from collections import Counter
from collections.abc import Set
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from elftools.common.exceptions import ELFError

from fuzzproto.process.probes.binary import Binary
from fuzzproto.process.supervised import CodeOffset

_MOST_TRIES = 3  # each from another case


class Goal(NamedTuple):
    """A branch and one of its sides; or a call that compares, and a word that it compares with."""

    site: CodeOffset
    side: CodeOffset | bytes


class Module(NamedTuple):
    """By offset in the file."""

    ways_in: dict[int, int]  # for each block
    imports: dict[int, str]  # the slots that hold the addresses of library functions, from the first mapping on


class Frontier:
    def __init__(self, reached: Set[CodeOffset]) -> None:
        """`reached` are the blocks that any case has run, and grows by itself."""
        self.reached = reached
        self.modules: dict[str, Module] = {}
        self.settled: set[Goal] = set()
        self.tries: Counter[Goal] = Counter()

    def read_modules(self) -> None:
        for path in {path for path, _ in self.reached} - self.modules.keys():
            with suppress(OSError, ELFError, struct.error):
                binary = Binary(Path(path))
                ways_in = {binary.offset(start): ways for start, ways in binary.blocks().items()}
                self.modules[path] = Module(ways_in, binary.imports())

    def is_new(self, goal: Goal) -> bool:
        return isinstance(goal.side, bytes) or goal.side not in self.reached

    def wants(self, goal: Goal) -> bool:
        """A block with several ways in may have been reached by another, so that gets one try."""
        if goal in self.settled:
            return False
        if isinstance(goal.side, bytes):
            return goal.site[0] in self.modules and not self.tries[goal]
        path, offset = goal.side
        ways_in = self.modules[path].ways_in.get(offset, 0) if path in self.modules else 0
        if self.is_new(goal):
            return ways_in > 0 and self.tries[goal] < _MOST_TRIES
        return ways_in > 1 and not self.tries[goal]
