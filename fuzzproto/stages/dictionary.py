"""Words and numbers that the target is likely to compare with: from the recording, its set-up and its own file."""

import re
from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from struct import error as StructError

from fuzzproto.mutate.compound_tokens import SEPARATOR
from fuzzproto.session.model import Session, leaves

_MOST_WORDS, _MOST_NUMBERS, _MOST_CONFIGURED = 1000, 500, 100
_BESIDE = 6  # strings on each side
_LARGEST_FILE = 64 << 20
_WORD = re.compile(rb"[!-$&-~]{2,32}")  # with no space, and no format
_OF_THE_RUNTIME = re.compile(rb"AFL|afl|GCOV_|LLVM_PROFILE|SAN_|[Ss]anitizer|^/dev/")


@dataclass(frozen=True, slots=True)
class Dictionary:
    """Each likeliest first."""

    recorded: Sequence[bytes] = ()
    words: Sequence[bytes] = ()  # the target's own
    numbers: Sequence[int] = ()  # of more than one byte
    bytes_compared: Set[int] = frozenset()
    configured: Sequence[bytes] = ()  # whole values of its set-up
    strings: Sequence[bytes] = ()  # in the order of the code, and then in that of the file

    def beside(self, word: bytes) -> list[bytes]:
        """Its neighbours in the target's file."""
        if word not in self.strings:
            return []
        at = self.strings.index(word)
        return [*self.strings[at + 1 : at + 1 + _BESIDE], *self.strings[max(0, at - _BESIDE) : at]]


def dictionary_of(
    sessions: Sequence[Session], programs: Iterable[Path], compiled: Sequence[bytes], values: Sequence[bytes]
) -> Dictionary:
    """`compiled` are the words of the compiler's own dictionary, and `values` those of the target's set-up."""
    tokens = (leaf for session in sessions for leg in session.legs for leaf in leaves(leg.tokens))
    recorded = list(dict.fromkeys(leaf.data for leaf in tokens if not leaf.rule and _WORD.fullmatch(leaf.data)))
    strings: list[bytes] = []
    keywords: list[bytes] = []
    compared: Counter[int] = Counter()
    for program in programs:
        from elftools.common.exceptions import ELFError

        from fuzzproto.process.probes.binary import Binary

        with suppress(OSError, ELFError, StructError):  # a script, say
            if program.stat().st_size <= _LARGEST_FILE:
                binary = Binary(program)
                strings += binary.strings()
                keywords += binary.compared_strings()
                compared += binary.comparisons()
    numbers = sorted((value for value in compared if value > 0xFF), key=lambda value: (value >> 32 > 0, value))
    # A short keyword is often compared as a number.
    spelled = [value.to_bytes((value.bit_length() + 7) // 8, "little") for value in numbers if value >> 16]
    keywords, strings = words_among(keywords), words_among(strings)
    named = [value for value in values if _WORD.fullmatch(value) and re.search(rb"[a-zA-Z]{2}", value)]
    parts = [part for value in named for part in SEPARATOR.split(value) if _WORD.fullmatch(part)]
    configured = [word for word in dict.fromkeys([*named, *parts]) if word not in recorded][:_MOST_CONFIGURED]
    words = [
        *configured,
        *compiled,
        *nearest_first(keywords, recorded),
        *nearest_first(strings, recorded),
        *filter(bytes.isalnum, spelled),
    ]
    return Dictionary(
        recorded[:_MOST_WORDS],
        [word for word in dict.fromkeys(words) if word not in recorded][:_MOST_WORDS],
        numbers[:_MOST_NUMBERS],
        {value for value in compared if value <= 0xFF},
        [word for word in configured if word in named],
        keywords + strings,
    )


def words_among(strings: Iterable[bytes]) -> list[bytes]:
    words = dict.fromkeys(map(bytes.strip, strings))
    return [word for word in words if _WORD.fullmatch(word) and not _OF_THE_RUNTIME.search(word)]


def nearest_first(strings: Sequence[bytes], recorded: Sequence[bytes]) -> list[bytes]:
    """A protocol's keywords lie together in the file, so those beside a recorded one are the likeliest."""
    known = {word.lower() for word in recorded}
    anchors = [at for at, string in enumerate(strings) if string.lower() in known]

    def distance(at: int) -> int:
        after = bisect(anchors, at)
        return min((abs(anchor - at) for anchor in anchors[max(0, after - 1) : after + 1]), default=0)

    return [strings[at] for at in sorted(range(len(strings)), key=distance)]
