"""Every heuristic by name, likeliest first."""

from fuzzproto.mutate.heuristics import encodings, integers, overflows, sequence, strings, syntax, timing, type_changes
from fuzzproto.mutate.heuristics.base import Heuristic

_ALL: tuple[Heuristic, ...] = (
    strings.DICTIONARY,
    overflows.LONG_RUN,
    integers.INTEGER,
    integers.WRONG_LENGTH,
    type_changes.CHANGE_TYPE,
    strings.FORMAT_STRING,
    strings.EMPTY,
    overflows.EXACT_SIZE,
    syntax.DELIMITER,
    syntax.TRUNCATE,
    strings.NUL,
    strings.HIGH_BYTES,
    strings.PATH_TRAVERSAL,
    syntax.BRACKETS,
    syntax.DROP,
    syntax.REPEAT,
    syntax.BIT_FLIP,
    syntax.RANDOM_BYTES,
    integers.WRONG_CHECKSUM,
    encodings.BROKEN_ENCODING,
    sequence.DROP_LEG,
    sequence.SWAP_LEGS,
    sequence.REPEAT_LEG,
    sequence.COPY_LEG,
    sequence.MERGE_LEGS,
    sequence.SPLICE_SESSIONS,
    timing.SPLIT,
    timing.UNFINISHED,
    timing.BURST,
    timing.TRICKLE,
    timing.MANY_CONNECTIONS,
    sequence.PLAIN_BEFORE_TLS,
)
HEURISTICS = {heuristic.name: heuristic for heuristic in _ALL}
