"""Finds the values that a server issues on one connection, and that a client uses on another."""

import math
import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import NamedTuple

from fuzzproto.capture.flow import Flow
from fuzzproto.infer.budget import WorkBudget
from fuzzproto.infer.channels.place import Place
from fuzzproto.infer.echoes import RepeatedValue, find_repetitions, looks_like_id
from fuzzproto.infer.field_map import FieldMap
from fuzzproto.infer.text_tokens import is_text_message
from fuzzproto.infer.token_tree import FieldRange
from fuzzproto.infer.typed.claim import claim_heads
from fuzzproto.infer.typed.detect import TypedProfile, learn_formats
from fuzzproto.session.model import Kind, Side

_LONGEST_TEXT = 1 << 17  # bytes into a turn; a form may lie far down a page
_LONGEST_BINARY = 256
_LONGEST_TYPED = 2000
_FORMAT_SAMPLE = 12
_BINARY_TURNS = 4000
_NGRAM = 4
_NGRAMS = re.compile(rb"(?=(.{%d}))" % _NGRAM, re.DOTALL)
_PAIR_WORK = 100  # besides their bytes
_SURE_SIZE = 6  # a shorter binary value turns up by chance, so it counts only from one of the last few flows
_NEAR_FLOWS = 4
_LONG_WORD = 16  # if its case changes often, it needs no digit to be an id
_CASE_CHANGE = re.compile(rb"[a-z][A-Z]")
_WORD = re.compile(rb"[\w~%+/-][\w~%+/.-]{4,4000}[\w~%+/-](?:==|=(?![\w\"'%]))?")
_SEGMENT = re.compile(rb"[^/]{6,}")
# A short id, such as 7, is known only by its surroundings: a key that ends in "id", or a segment of a path.
_KEYED_ID = rb"(?:\b|_|(?<=[a-z])(?=I))(?:id|Id|ID)\"?[ ]?[:=][ ]?\"?([\w-]{1,40})"
_ISSUED_ID = re.compile(_KEYED_ID + rb"|\n[Ll]ocation: \S*/([0-9]{1,20})\r")
_USED_ID = re.compile(_KEYED_ID)
_PATH = re.compile(rb"[A-Z]{3,12} (/\S*)")
_PATH_ID = re.compile(rb"/([\w-]*[0-9][\w-]*)(?=[/?]|$)")


class SharedValue(NamedTuple):
    issued: Place
    used: Place


def shared_values(flows: Mapping[int, Flow], budget: WorkBudget | None = None) -> list[SharedValue]:
    """For the flows of one service. A value that a client has said first is its own, and ties nothing.

    The budget is for comparing binary turns, in bytes.
    """
    if len(flows) < 2:
        return []
    said = sorted(
        (turn.frames[0][1], number, index) for number, flow in flows.items() for index, turn in enumerate(flow.turns)
    )
    text: list[tuple[int, int]] = []
    binary: list[tuple[int, int]] = []
    for _, number, index in said:
        is_text = is_text_message(flows[number].turns[index].data)
        if is_text or flows[number].is_framed:  # a plugin's frames often hold text
            text.append((number, index))
        if not is_text:
            binary.append((number, index))
    return [*_in_text(flows, text), *_in_binary(flows, binary[:_BINARY_TURNS], budget or WorkBudget(math.inf))]


def _in_text(flows: Mapping[int, Flow], turns: list[tuple[int, int]]) -> Iterator[SharedValue]:
    requests = (flows[number].turns[index] for number, index in turns)
    wanted = {value for turn in requests if turn.sender is Side.CLIENT for value, _ in _ids(turn.data, Side.CLIENT)}
    first: dict[bytes, Place | None] = {}  # None for a client's own
    heard: set[tuple[int, bytes]] = set()  # within a flow, the tokenizer finds the echo
    for number, index in turns if wanted else ():
        turn, covered = flows[number].turns[index], 0
        for value, start in _ids(turn.data, turn.sender):
            place = Place(number, index, start, start + len(value))
            if turn.sender is Side.SERVER and value in wanted:
                first.setdefault(value, place)
                heard.add((number, value))
            elif turn.sender is Side.CLIENT and (issued := first.setdefault(value, None)) and start >= covered:
                covered = place.end
                if (number, value) not in heard:
                    yield SharedValue(issued, place)


def _ids(data: bytes, sender: Side) -> list[tuple[bytes, int]]:
    """Each with its offset, in order. A path comes before its segments."""
    data, found = data[:_LONGEST_TEXT], set()
    for word in _WORD.finditer(data):
        if _is_id(word[0]):
            found.add((word[0], word.start()))
            if b"/" in word[0]:
                found |= {(part[0], part.start()) for part in _SEGMENT.finditer(data, *word.span()) if _is_id(part[0])}
    short = list((_ISSUED_ID if sender is Side.SERVER else _USED_ID).finditer(data))
    if sender is Side.CLIENT and (path := _PATH.match(data)):
        short += _PATH_ID.finditer(data, *path.span(1))
    found |= {(each[each.lastindex or 0], each.start(each.lastindex or 0)) for each in short}
    ids = (each for each in found if len(each[0]) >= _SURE_SIZE or not each[0].isalpha())  # not "null"
    return sorted(ids, key=lambda each: (each[1], -len(each[0])))


def _is_id(word: bytes) -> bool:
    return looks_like_id(word) or (len(word) >= _LONG_WORD and len(_CASE_CHANGE.findall(word)) > len(word) // 6)


def _without_heads(typed: TypedProfile, data: bytes) -> FieldMap:
    """The start of a turn, in which the types and sizes of a self-describing format are claimed."""
    start = FieldMap(data[:_LONGEST_BINARY])
    if typed.usual and len(data) <= _LONGEST_TYPED:
        claim_heads(whole := FieldMap(data), 0, len(data), typed)
        for first, last in whole.claims(0, start.size):
            start.claim(FieldRange(first, last, Kind.BLOB))
    return start


def _is_varied(ngram: bytes) -> bool:
    return len(set(ngram)) >= _NGRAM - 1


def _in_binary(flows: Mapping[int, Flow], turns: list[tuple[int, int]], budget: WorkBudget) -> Iterator[SharedValue]:
    """A few equal bytes point to a pair of turns, which is then compared as two legs of one flow would be."""
    first: dict[bytes, tuple[int, int] | None] = {}  # None for a client's own
    heard: dict[int, bytearray] = {}  # by flow
    ranks = {number: rank for rank, number in enumerate(flows)}
    typed = cache(lambda: learn_formats([flows[number].turns[index].data for number, index in turns[:_FORMAT_SAMPLE]]))
    without_heads = cache(lambda data: _without_heads(typed(), data))

    @cache
    def repetitions(issued: bytes, used: bytes) -> list[RepeatedValue]:
        if not budget.spend(_PAIR_WORK + min(len(issued), _LONGEST_BINARY) + min(len(used), _LONGEST_BINARY)):
            return []
        return find_repetitions([without_heads(issued), without_heads(used)], [Side.SERVER, Side.CLIENT])

    for number, index in turns:
        if budget.is_spent:
            return
        turn = flows[number].turns[index]
        data = turn.data[:_LONGEST_BINARY]
        ngrams = set(_NGRAMS.findall(data))
        first |= dict.fromkeys(ngrams.difference(first), (number, index) if turn.sender is Side.SERVER else None)
        if turn.sender is Side.SERVER:
            heard.setdefault(number, bytearray()).extend(data)
            continue
        sources = {first[ngram] for ngram in filter(first.get, ngrams) if _is_varied(ngram)}
        for source, source_index in sorted(each for each in sources if each and each[0] != number):
            for match in repetitions(flows[source].turns[source_index].data, turn.data):
                value = data[match.start : match.end]
                is_sure = len(value) >= _SURE_SIZE or abs(ranks[number] - ranks[source]) <= _NEAR_FLOWS
                is_issued_there = any(first.get(end) and _is_varied(end) for end in (value[:_NGRAM], value[-_NGRAM:]))
                if is_sure and is_issued_there and not match.plus and value not in heard.get(number, b""):
                    yield SharedValue(
                        Place(source, source_index, *match.origin), Place(number, index, match.start, match.end)
                    )
