"""Short names for the legs of a recording."""

import re
from collections.abc import Sequence

from fuzzproto.session.describe import describe_leg
from fuzzproto.session.model import Leg, Session, sent_leaves
from fuzzproto.session.text import counted, escaped, harmless

_SHOWN = 28  # bytes of a text
_WIDEST_TYPE = 4  # bytes
_MOST_COMPARED = 20
_TEXT = re.compile(rb"[\t\r\n -~]*")
_TYPE_NAME = re.compile(r"(?i)type|opcode|command|cmd|func|method|service|flags")


def leg_name(session: Session, number: int) -> str:
    """The start of a text. A binary message goes by its model's name for it, or else by its type."""
    leg = session.legs[number]
    if leg.action:
        return f"({describe_leg(leg, 0)})"
    if _TEXT.fullmatch(start := leg.data[:_SHOWN]) and (leg.tokens[0].is_text or not leg.name):
        return escaped(start)
    if leg.name:
        return harmless(leg.name)
    kind = _dissected_type(leg) or _guessed_type(leg, [each for each in session.legs if each.sender is leg.sender])
    return f"{kind or 'binary'}, {counted(len(leg.data), 'byte')}"


def _dissected_type(leg: Leg) -> str:
    short = (leaf for leaf in sent_leaves(leg.tokens) if 0 < len(leaf.data) <= _WIDEST_TYPE and not leaf.rule)
    return next((f"{harmless(leaf.name)} 0x{leaf.data.hex()}" for leaf in short if _TYPE_NAME.search(leaf.name)), "")


def _guessed_type(leg: Leg, alike: Sequence[Leg]) -> str:
    """The first byte in which the messages of its side differ, unless that is in a length or the like."""
    starts, offset = [each.data[:_SHOWN] for each in alike[:_MOST_COMPARED] if not each.action], 0
    for leaf in sent_leaves(leg.tokens):
        for at, byte in enumerate(b"" if leaf.rule else leaf.data[:_SHOWN], offset):
            if any(start[at] != byte for start in starts if at < len(start)):
                return f"type {byte:#04x}"
        offset += len(leaf.data)
    return ""
