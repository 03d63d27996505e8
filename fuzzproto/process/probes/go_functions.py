"""Reads the table of functions that every Go program has, also a stripped one. The layout is that of Go 1.18 on."""

import struct
from collections.abc import Callable, Iterator
from itertools import pairwise

_MAGICS = (0xFFFFFFF0, 0xFFFFFFF1)
_HEADER = struct.Struct("<I4xQ8xQQ24xQ")  # the magic, the count, where the code starts, and two tables' offsets


def go_functions(table: bytes, text_symbol: Callable[[], int | None]) -> Iterator[tuple[int, int, str]]:
    """Each one's address, size and name. Where the linker has left the code's start open, `runtime.text` gives it."""
    magic, count, text, names, entries = _HEADER.unpack_from(table)
    if magic not in _MAGICS or not (text := text or text_symbol()):
        return
    rows = struct.iter_unpack("<II", table[entries : entries + 8 * (count + 1)])
    for (start, details), (end, _) in pairwise(rows):
        name = names + struct.unpack_from("<i", table, entries + details + 4)[0]
        yield text + start, end - start, table[name : table.find(0, name)].decode(errors="replace")
