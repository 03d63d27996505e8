"""Picks a few conversations of each shape from a capture that holds very many."""

import re
from collections.abc import Hashable, Iterable, Sequence
from itertools import chain, groupby, islice, zip_longest
from typing import TypeVar

from fuzzproto.capture.flow import Flow
from fuzzproto.session.model import Side

MOST_FLOWS = 200
_OF_A_SHAPE = 3
_WORDS = re.compile(rb"([!-~]{1,32})(?: ([!-~]{1,80}))?(?=\s|$)")
_NUMBER = re.compile(rb"[0-9a-fA-F-]*[0-9][0-9a-fA-F-]*")
_Item = TypeVar("_Item")


def sample(flows: Sequence[Flow], side: Side) -> list[int]:
    """The indexes of those to keep. Flows that differ in their commands come before those that differ in arguments."""
    shapes: dict[Hashable, dict[Hashable, list[int]]] = {}
    for index, flow in enumerate(flows):
        ours = [_shape(turn.data) for turn in flow.turns if turn.sender is side]
        commands = tuple(command for command, _ in groupby(command for command, _ in ours))
        alike = shapes.setdefault(commands, {}).setdefault(frozenset(ours), [])
        if len(alike) < _OF_A_SHAPE:
            alike.append(index)
    by_commands = (_in_turn(by_arguments.values()) for by_arguments in shapes.values())
    return sorted(islice(_in_turn(by_commands), MOST_FLOWS))


def _shape(data: bytes) -> tuple[Hashable, Hashable]:
    """For text, its first two words without their numbers. For the rest, roughly its size, and its first byte."""
    if words := _WORDS.match(data):
        return _NUMBER.sub(b"0", words[1]), _NUMBER.sub(b"0", words[2] or b"")
    return len(data).bit_length(), data[:1]


def _in_turn(groups: Iterable[Iterable[_Item]]) -> list[_Item]:
    """The first of each group, then the second of each, and so on."""
    return [item for item in chain.from_iterable(zip_longest(*groups)) if item is not None]
