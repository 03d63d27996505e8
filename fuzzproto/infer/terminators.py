"""Splits a turn into messages where no length frames them."""

import re
from collections.abc import Container, Sequence

from fuzzproto.infer.text_lengths import body_length, prefixed_values
from fuzzproto.session.model import Length

_BLANK_LINES = _CRLF_BLANK_LINE, _LF_BLANK_LINE = b"\r\n\r\n", b"\n\n"
_TERMINATORS = (*_BLANK_LINES, b"\r\n", b"\n", b"\0", b"\x03", b"\x04", b"\r", b";")
_OPENING = re.compile(rb"[A-Z]{2,}(?![\w:-])|[0-9]{3} |[{<+-]|[A-Za-z]+[0-9]+ ")
_MOST_MESSAGES = 64


def find_terminator(turns: Sequence[bytes]) -> bytes | None:
    """Finds the bytes that end each message: they end every turn without a counted body, and mostly occur once."""
    plain = [turn for turn in turns if not body_length(turn, 0, len(turn))]
    if len(plain) < len(turns):
        return _CRLF_BLANK_LINE if any(_CRLF_BLANK_LINE in turn for turn in turns) else _LF_BLANK_LINE
    for ending in _TERMINATORS:
        if plain and all(turn.endswith(ending) for turn in plain):
            once = sum(turn.count(ending) == 1 for turn in plain)
            return ending if 2 * once >= len(plain) or len(ending) == 4 else None
    return None


def split_turn(data: bytes, terminator: bytes, labels: Container[bytes]) -> list[int]:
    """The end of each message in a turn.

    It is split only if every part starts like a message, which a body's lines do not.
    """
    ends = [0]
    counted = [field.rule for field in prefixed_values(data, 0, len(data)) if isinstance(field.rule, Length)]
    while ends[-1] < len(data):
        at = ends[-1]
        if len(ends) > _MOST_MESSAGES or not _OPENING.match(data, at):
            return [len(data)]
        body = body_length(data, at, len(data), labels) if terminator in _BLANK_LINES else None
        if body and isinstance(body.rule, Length):
            ends.append(body.rule.last)
            continue
        end = data.find(terminator, at) + len(terminator)
        for rule in counted:
            if rule.first <= end <= rule.last:
                end = data.find(terminator, rule.last) + len(terminator)
        ends.append(end if end >= at + len(terminator) else len(data))
    return ends[1:] or [0]
