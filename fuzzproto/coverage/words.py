"""The words in a program that no recording uses. They are often commands or options that are worth recording."""

import ast
import re
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from elftools.common.exceptions import ELFError

from fuzzproto.process.probes.binary import Binary
from fuzzproto.session.model import Session, leaves
from fuzzproto.stages.dictionary import nearest_first, words_among

_MOST_WORDS = 100
_KEYWORD = re.compile(rb"[A-Za-z][A-Za-z0-9_-]+")


def unused_words(sessions: Sequence[Session], programs: Iterable[Path], sources: Sequence[Path] = ()) -> list[str]:
    """Those that lie next to a recorded word come first, since a protocol's keywords tend to stand together.

    Where the `sources` can be read, only their words count, and not those of the counters' or sanitizers' libraries.
    """
    recorded = [
        word
        for session in sessions
        for leg in session.legs
        for leaf in leaves(leg.tokens)
        for word in _KEYWORD.findall(leaf.data)
    ]
    used = set(map(bytes.lower, recorded))
    words = words_among(string for program in programs for string in _strings(program))
    if written := _written_in(sources):
        words = [word for word in words if word in written]
    unused = (word for word in nearest_first(words, recorded) if word.lower() not in used and _KEYWORD.fullmatch(word))
    return [word.decode() for word in unused][:_MOST_WORDS]


def _written_in(sources: Sequence[Path]) -> set[bytes]:
    """With the headers beside them, which no report lists if they hold only tables."""
    headers = [header for folder in {source.parent for source in sources} for header in folder.glob("*.h")]
    words: set[bytes] = set()
    for path in {*sources, *headers}:
        with suppress(OSError):
            words.update(_KEYWORD.findall(path.read_bytes()))
    return words


def _strings(program: Path) -> list[bytes]:
    with suppress(OSError, ValueError, SyntaxError, ELFError, struct.error):
        if program.suffix == ".py":
            return list(_literals(ast.parse(program.read_bytes())))
        binary = Binary(program)
        return binary.compared_strings() + binary.strings()
    return []


def _literals(module: ast.Module) -> Iterator[bytes]:
    constants = (node for node in ast.walk(module) if isinstance(node, ast.Constant))
    for node in sorted(constants, key=lambda node: (node.lineno, node.col_offset)):
        if isinstance(node.value, str | bytes):
            yield node.value.encode(errors="replace") if isinstance(node.value, str) else node.value
