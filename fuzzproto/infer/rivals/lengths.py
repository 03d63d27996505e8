"""The numbers of a leg that may have to change when one of its values grows.

A rival is cheaper the more of the recording it explains, and the more it is like what the target has confirmed.
"""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from fuzzproto.infer.revise import with_tokens
from fuzzproto.infer.rivals.length_ranges import HEADER, MOST_UNCOUNTED, LengthRanges
from fuzzproto.infer.rivals.numbers import Number, numbers_at
from fuzzproto.infer.rivals.revision import Revision, overlap, removal
from fuzzproto.infer.token_tree import Bounds, FieldRange
from fuzzproto.session.encodings import BitLayout, family_of
from fuzzproto.session.model import Kind, Leg, Length, Token
from fuzzproto.session.numbers import Codec
from fuzzproto.session.render import FlatMessage, MessageLayer

_NEAR = 160  # bytes before the value
_WIDEST_PREFIX = 7  # zeros in front of a known length that may belong to it
_ENOUGH_SUPPORT = 3  # messages
_UNITS = {1: 0.0, 2: 2.0, 4: 2.0, 8: 3.0}  # with their costs
_MOST_OTHERS = 12
_LEAST_COST = 0.5
_MOST_COST = 11.0
_REMOVAL_COST = 3.0


@dataclass
class LengthKnowledge:
    """What the recording shows, and the target has confirmed, of all the legs."""

    layers: dict[tuple[str, ...], list[bytes]] = field(default_factory=dict)  # by the encodings around them
    formats: set[tuple[object, ...]] = field(default_factory=set)
    corrections: dict[tuple[Codec, bool], Codec] = field(default_factory=dict)  # the flag marks a leg's first length
    has_held: dict[tuple[object, ...], bool] = field(default_factory=dict)  # certain formats, for a larger value

    def add_message(self, flat: FlatMessage) -> None:
        for layer in flat.layers.values():
            alike = self.layers.setdefault(_path(flat, layer), [])
            data = flat.expanded[flat.offsets[layer.start] : flat.offsets[layer.end]]
            if len(alike) < _MOST_OTHERS and all(len(other) != len(data) for other in alike):
                alike.append(data)

    def add_length(self, flat: FlatMessage, token: int) -> None:
        leaf, (at, _) = flat.tokens[token], flat.spans[token]
        if leaf.codec and isinstance(leaf.rule, Length):
            kind = _format(leaf.codec, leaf.rule.unit)
            self.formats |= {kind, (*kind, flat.offsets[at] - flat.offsets[flat.layer_of(at).start])}

    def add_formats(self, old: FlatMessage, new: FlatMessage) -> None:
        """For two readings of a leg, of which the target has chosen the new one."""
        before = {old.extent(token.id): (token.codec, is_first) for token, is_first in _lengths(old)}
        for token, _ in _lengths(new):
            codec, is_first = before.get(new.extent(token.id), (None, False))
            if codec != token.codec:
                self.add_length(new, token.id)
            if codec and token.codec and codec != token.codec:
                self.corrections[codec, is_first] = token.codec

    def corrected(self, leg: Leg, exempt: Container[Bounds]) -> Leg:
        """What holds for the lengths that could be tested is taken to hold for their like in other legs."""
        flat = FlatMessage(leg)
        changed = {
            token.id: replace(token, codec=new)
            for token, is_first in _lengths(flat)
            if token.codec and (new := self.corrections.get((token.codec, is_first)))
            if flat.extent(token.id) not in exempt and not token.frozen
            if new.decode(token.data) == token.codec.decode(token.data) and new.shifted(token.data, 0) == token.data
        }
        return with_tokens(leg, lambda token: changed.get(token.id, token))


def _lengths(flat: FlatMessage) -> list[tuple[Token, bool]]:
    tokens = (leaf for leaf in flat.leaves if isinstance(leaf.rule, Length))
    return [(token, rank == 0) for rank, token in enumerate(tokens)]


# For each offset at which the target has accepted growth: the lengths that it needed repaired.
Observed = Mapping[int, Sequence[Bounds]]


def length_revisions(
    flat: FlatMessage,
    point: int,
    growth: Mapping[int, int],
    observed: Observed,
    knowledge: LengthKnowledge,
    only: Sequence[Bounds] | None = None,
) -> list[Revision]:
    """Each changes other bytes when the leg grows at this offset. `growth` is that of each layer, by its holder.

    With `only`, there are just other formats for the lengths in these places.
    """
    present = _present_lengths(flat)
    covering = [length for length in present if _covers(flat, length, point)]
    taken = {_effect(flat, length, growth) for length in covering}
    revisions = []
    for revision in sorted(_rivals(flat, point, present, knowledge, only), key=lambda revision: revision.cost):
        effect = _effect(flat, revision.field, growth)
        if effect not in taken and _fits(flat, revision.field, observed):
            taken.add(effect)
            revisions.append(revision)
    for length in covering if only is None else ():
        if not (inside := [other for other, needed in observed.items() if length.bounds in needed]):
            revisions.append(removal(_REMOVAL_COST, length.bounds))
            continue
        same = _rivals(flat, inside[0], present, knowledge, [length.bounds])
        narrower = (each for each in same if not _covers(flat, each.field, point) and _fits(flat, each.field, observed))
        if best := min(narrower, key=lambda revision: revision.cost, default=None):
            revisions.append(best)
    return revisions


def _present_lengths(flat: FlatMessage) -> list[FieldRange]:
    return [
        FieldRange(flat.offsets[at], flat.offsets[at + 1], Kind.LENGTH, codec, replace(rule, first=first, last=last))
        for at, start, end, rule, codec, *_ in flat.computed
        for first, last in [(flat.offsets[start], flat.offsets[end])]
        if isinstance(rule, Length)
    ]


def _covers(flat: FlatMessage, length: FieldRange, point: int) -> bool:
    assert isinstance(length.rule, Length)
    return any(length.rule.first <= start < length.rule.last for _, (start, _) in flat.places_of(point))


def _fits(flat: FlatMessage, length: FieldRange, observed: Observed) -> bool:
    return all(
        _covers(flat, length, point) == any(overlap(bounds, length.bounds) for bounds in needed)
        for point, needed in observed.items()
    )


def _effect(flat: FlatMessage, length: FieldRange, growth: Mapping[int, int]) -> tuple[int, int, bytes]:
    """The bytes that repairing the length would replace, and what with."""
    assert isinstance(length.rule, Length) and length.codec
    more = growth.get(flat.layer_of(flat.leaf_at(length.rule.first)).holder, 0)
    old = flat.expanded[length.start : length.end]
    new = length.codec.shifted(old, -(-more // (length.rule.unit or 1)))
    start, end = length.bounds
    while old and new and old[0] == new[0]:
        old, new, start = old[1:], new[1:], start + 1
    while old and new and old[-1] == new[-1]:
        old, new, end = old[:-1], new[:-1], end - 1
    return start, end, new


def _path(flat: FlatMessage, layer: MessageLayer) -> tuple[str, ...]:
    if not layer.start:
        return ()
    return *_path(flat, flat.layer_of(flat.spans[layer.holder][0])), family_of(flat.tokens[layer.holder].encoding)


def _format(codec: Codec, unit: int) -> tuple[object, ...]:
    return codec.form, codec.width, codec.mask & -codec.mask, unit


def _rivals(
    flat: FlatMessage,
    point: int,
    present: Sequence[FieldRange],
    knowledge: LengthKnowledge,
    only: Sequence[Bounds] | None,
) -> Iterator[Revision]:
    inner: Bounds | None = None
    for layer, place in flat.places_of(point):
        start, end = flat.offsets[layer.start], flat.offsets[layer.end]
        ranges = LengthRanges(flat, layer, place, inner, present)
        data, inner = flat.expanded[start:end], (start, end)
        others = [other for other in knowledge.layers.get(_path(flat, layer), ()) if len(other) != len(data)]
        for number in _numbers(flat, (start, end), place[0], present, only, ranges.largest):
            for unit, unit_cost in _UNITS.items():
                if not ranges.smallest(number) <= number.value * unit <= ranges.largest:
                    continue
                kind = _format(number.codec, unit)
                familiar = (kind in knowledge.formats) + ((*kind, number.start) in knowledge.formats)
                support = _support(number, unit, data, others)
                cost = number.cost + unit_cost * (not familiar) - 2 * familiar - support
                # An unusual format is believed only where it fits exactly.
                is_usual = bool(familiar or support) or (unit == 1 and not number.codec.mask)
                for more, rule in ranges.of(number, unit, is_usual):
                    if (total := cost + more) <= _MOST_COST:
                        field = FieldRange(start + number.start, start + number.end, Kind.LENGTH, number.codec, rule)
                        yield Revision(max(total, _LEAST_COST + total / 100), field)  # the order stays


def _numbers(
    flat: FlatMessage,
    layer: Bounds,
    before: int,
    present: Sequence[FieldRange],
    only: Sequence[Bounds] | None,
    largest: int,
) -> Iterator[Number]:
    """Those in the header, those shortly before the value, and those that are lengths already."""
    start, end = layer
    known = [length.bounds for length in present] if only is None else only
    offsets = [at for first, last in known for at in range(first - _WIDEST_PREFIX, last)]
    if only is None:
        offsets += [*range(start, start + HEADER), *range(before - _NEAR, before)]
    data = flat.expanded[start:end]
    values = {(each.codec.decode(flat.expanded, each.start) or (0,))[0] for each in present if each.codec}
    for at in sorted({at for at in offsets if start <= at < before}):
        leaf = flat.leaf_at(at)
        is_inside = flat.offsets[leaf] + 1 < at < flat.offsets[leaf + 1] - 2
        if is_inside and flat.leaves[leaf].kind in (Kind.ECHO, Kind.CHECKSUM):
            continue
        for number in numbers_at(data, at - start, largest):
            bounds = start + number.start, start + number.end
            is_in_word = number.codec.mask and is_inside and flat.leaves[leaf].kind is Kind.STRING
            is_wanted = only is None or (number.value in values and any(overlap(bounds, each) for each in only))
            if bounds[1] > before or not is_wanted or is_in_word:
                continue
            touched = flat.leaves[leaf : flat.leaf_at(bounds[1] - 1) + 1]
            if not any(token.frozen or (token.encoding and not BitLayout.named(token.encoding)) for token in touched):
                displaced = sum(bool(token.rule) for token in touched) - (only is not None)
                yield number._replace(cost=number.cost + max(0, displaced))


def _support(number: Number, unit: int, data: bytes, others: Sequence[bytes]) -> float:
    """Rises with each message of another size that has the same number in its header, and with the same remainder."""
    remainder, agreeing = len(data) - number.end - number.value * unit, 0
    if number.start >= HEADER or abs(remainder) > MOST_UNCOUNTED:
        return 0.0
    for seen, other in enumerate(others):
        found = number.codec.decode(other, number.start)
        agreeing += bool(found and len(other) - found[1] - found[0] * unit == remainder)
        if agreeing == _ENOUGH_SUPPORT or seen - agreeing >= _ENOUGH_SUPPORT:
            break
    return 3.0 * agreeing
