"""Finds the short ids that a server copies from a request into its answer, such as those of DNS or MQTT.

They are too short to tell from chance. But taking a constant for one is harmless, since it is echoed as it was.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from fuzzproto.infer.echo_tokens import add_echoes
from fuzzproto.infer.echoes import RepeatedValue
from fuzzproto.infer.revise import with_tokens
from fuzzproto.session.message_end import label_of
from fuzzproto.session.model import Kind, Leg, Session, Side, underived
from fuzzproto.session.render import FlatMessage

_HEADER = 16  # bytes
_TEXT_LEAVES = 200
_MOST_LEGS = 200


def with_reflected_ids(sessions: Sequence[Session]) -> list[Session]:
    pairs = [
        (each.legs[asked].data, each.legs[answer].data) for each in sessions for asked, answer in _pairs(each.legs)
    ]
    single_bytes = {  # a one-byte id needs evidence: it varies, and always comes back
        at
        for at in range(_HEADER)
        if all(asked[at : at + 1] == answer[at : at + 1] for asked, answer in pairs)
        and len({asked[at : at + 1] for asked, _ in pairs} - {b""}) > 1
    }
    return [replace(session, legs=_with_echoes(session.legs, single_bytes)) for session in sessions]


def _pairs(legs: Sequence[Leg]) -> Iterator[tuple[int, int]]:
    """Each answer with its request. Requests that were sent in a row are answered in that order."""
    waiting: list[int] = []
    for number, leg in enumerate(legs[:_MOST_LEGS]):
        if leg.sender is Side.CLIENT:
            waiting = [*waiting, number] if number and legs[number - 1].sender is Side.CLIENT else [number]
        elif waiting:
            asked = next((at for at in waiting if legs[at].data[:2] == leg.data[:2]), waiting[-1])
            yield asked, number


def _with_echoes(legs: tuple[Leg, ...], single_bytes: set[int]) -> tuple[Leg, ...]:
    for asked, answer in list(_pairs(legs)):
        theirs, ours = FlatMessage(legs[asked]), FlatMessage(legs[answer])
        matches = _same_words(theirs, ours) if ours.leaves[0].is_text else _same_bytes(theirs, ours, single_bytes)
        for at, start, end in list(matches):
            # An id that rises has been taken for a counter, on both sides.
            plain = [
                _without_counter(leg, at if number == asked else start) if number in (asked, answer) else leg
                for number, leg in enumerate(legs)
            ]
            revised = add_echoes(plain, [RepeatedValue(answer, start, end, asked, at)])
            if revised and FlatMessage(revised[answer]).suits_plugins_of(ours):
                legs = revised
    return legs


def _without_counter(leg: Leg, offset: int) -> Leg:
    flat = FlatMessage(leg)
    return with_tokens(
        leg,
        lambda leaf: underived(leaf) if leaf.kind is Kind.COUNTER and offset in range(*flat.extent(leaf.id)) else leaf,
    )


def _same_bytes(theirs: FlatMessage, ours: FlatMessage, single_bytes: set[int]) -> Iterator[tuple[int, int, int]]:
    def leaf_if_same(at: int) -> int | None:
        leaf = next(leaf for leaf in ours.leaves if ours.extent(leaf.id)[1] > at)
        is_free = not leaf.rule or leaf.kind is Kind.COUNTER
        return leaf.id if is_free and theirs.recorded[at] == ours.recorded[at] else None

    for leaf, run in groupby(range(min(_HEADER, len(theirs.recorded), len(ours.recorded))), leaf_if_same):
        start, *rest = run
        end = start + 1 + len(rest)
        if leaf is not None and (start in single_bytes or (rest and (not start or any(ours.recorded[start:end])))):
            yield start, start, end


def _same_words(theirs: FlatMessage, ours: FlatMessage) -> Iterator[tuple[int, int, int]]:
    """A word with a digit that follows the same label on both sides, or starts a line on both."""

    def words(flat: FlatMessage) -> dict[tuple[bytes, bytes], tuple[int, int]]:
        return {
            (label_of(flat, at).strip(), leaf.data): flat.extent(leaf.id)
            for at, leaf in enumerate(flat.leaves[:_TEXT_LEAVES])
            if leaf.kind in (Kind.STRING, Kind.NUMBER, Kind.COUNTER) and any(map(b"0123456789".__contains__, leaf.data))
        }

    asked = words(theirs)
    for (label, word), (start, end) in words(ours).items():
        if (label, word) in asked and not label.endswith((b"/", b".")):  # those are versions
            yield asked[label, word][0], start, end
