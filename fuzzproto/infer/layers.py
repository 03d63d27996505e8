"""Takes a message apart into layers: the message itself, and the plain form of each of its encoded regions.

The plain forms of a service's messages are studied together, as if they were a service of their own. So a frame may
have its length, checksum and ticket inside the stuffing or the compression, at any depth.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice, pairwise
from typing import NamedTuple

from fuzzproto.capture.flow import Flow, Turn
from fuzzproto.infer.budget import LEAST_EFFORT
from fuzzproto.infer.checksums import find_block_checksums
from fuzzproto.infer.encoded.ascii import ascii_regions, counted_region
from fuzzproto.infer.encoded.blocks import BlockFrames, header_fields
from fuzzproto.infer.encoded.compressed import compressed_regions, deflate_regions, expansion_limit, is_compressed
from fuzzproto.infer.encoded.region import Region
from fuzzproto.infer.encoded.stuffing import find_stuffing
from fuzzproto.infer.encoded.utf16 import character_lengths, utf16_regions
from fuzzproto.infer.field_map import FieldMap
from fuzzproto.infer.service_traits import ProtocolProfile, learn_contents, learn_envelopes
from fuzzproto.infer.text_tokens import is_text_message
from fuzzproto.infer.token_tree import Bounds, FieldRange
from fuzzproto.infer.typed.detect import TypedProfile
from fuzzproto.infer.typed.reading import BinaryFormat
from fuzzproto.session.encodings import family_of
from fuzzproto.session.model import Kind, Length, Side, TransportType

_DEEPEST = 6
_MOST_REGIONS = 64  # of one kind in a message
_SAMPLE = 40  # messages
_TEXT_FAMILIES = ("base64", "hex", "percent")
_COMPRESSIONS = ("gzip", "zlib", "deflate")
_LEAST_BODY_SHARE = 0.9
_MASK = b"\xfe"


class LayerMap(NamedTuple):
    """One layer of a message, with its envelope and its encoded regions claimed."""

    field_map: FieldMap
    sender: Side
    traits: "LayerTraits"
    contents: Bounds
    inner: dict[Bounds, "LayerMap"]  # by the encoded region

    @property
    def profile(self) -> ProtocolProfile:
        return self.traits.profiles[self.sender]

    def walk(self) -> Iterator["LayerMap"]:
        yield self
        for layer in self.inner.values():
            yield from layer.walk()

    def attach_inner_layers(self) -> list[int]:
        """Makes one field map of them all. Returns where each layer then begins in it, in the order of `walk`."""
        offsets = [0]
        for region, layer in self.inner.items():
            inner_offsets = layer.attach_inner_layers()
            layer.field_map.group(0, layer.field_map.size)
            start, _ = self.field_map.attach(region, layer.field_map)
            offsets += [start + offset for offset in inner_offsets]
            _point_lengths_at_plain_form(self.field_map, region)
        return offsets


class LayerTraits:
    """What the messages of a service have in common, in one layer."""

    def __init__(
        self,
        flows: Sequence[Flow],
        effort: float,
        content_share: float = 1.0,
        depth: int = 0,
        known_format: BinaryFormat | None = None,
    ) -> None:
        """Messages of a `known_format` are nothing but values in it, perhaps compressed."""
        self._known_format = known_format
        self._flows, self._effort, self._depth = flows, effort * content_share, depth
        self._turns = [turn for flow in flows for turn in flow.turns if turn.data and not turn.missing]
        self._inner: dict[str, LayerTraits] = {}  # by the family of the encoding
        distinct = [] if known_format else list(islice(dict.fromkeys(turn.data for turn in self._turns), _SAMPLE))
        self._stuffing = find_stuffing(distinct) if distinct and not depth and effort >= LEAST_EFFORT else None
        blocks = find_block_checksums(distinct, effort) if distinct and not self._stuffing else None
        self._blocks = blocks and BlockFrames(blocks)
        if self._blocks:  # a length tends not to count the checksums
            flows = list(map(self._blocks.without_checksums, flows))
        self._study = learn_envelopes(flows, effort) if distinct else None
        typed = TypedProfile(known_format, None, (known_format,)) if known_format else TypedProfile()
        self._envelopes = (
            self._study.profiles if self._study else dict.fromkeys(Side, ProtocolProfile(True, typed=typed))
        )

    @cached_property
    def profiles(self) -> dict[Side, ProtocolProfile]:
        """Learned on first use, since splitting and outlining do not need the contents."""
        return learn_contents(self._study, self._effort) if self._study else self._envelopes

    def envelope(self, data: bytes, sender: Side) -> list[FieldRange]:
        """The framing length and the checksums of a message, unless they are inside an encoding."""
        return [] if self._stuffing or self._blocks else self._envelopes[sender].envelope(data)[0]

    def renew_budgets(self) -> None:
        for profile in self.profiles.values():
            profile.encoding.budget.renew()
            profile.encoding.cutter.budget.renew()
        for inner in self._inner.values():
            inner.renew_budgets()

    def split(self, data: bytes, sender: Side) -> list[int]:
        """The end of each message in a turn."""
        profile = self._envelopes[sender]
        if self._stuffing and not profile.datagrams:
            return self._stuffing.split(data)
        if self._blocks and not profile.datagrams:
            return self._blocks.split(data, profile)
        ends = profile.split(data)
        streams = list(compressed_regions(data, expansion_limit(data))) if len(ends) > 1 else []
        return [end for end in ends if not any(stream.start < end < stream.end for stream in streams)]

    def layers(self, data: bytes, sender: Side, limit: int | None = None) -> LayerMap:
        """`limit` is how many bytes the message may expand to."""
        limit = expansion_limit(data) if limit is None else limit
        field_map, contents, regions = self._claim(data, sender, limit, self._familiar)
        inner = {
            (start, end): self._traits_within(family_of(encoding)).layers(plain, sender, limit // len(regions))
            for start, end, encoding, plain in regions
        }
        return LayerMap(field_map, sender, self, contents, inner)

    def decode_values(self, layer: LayerMap) -> Iterator[LayerMap]:
        """Adds the layers of the values in a binary message, once its lengths are known."""
        field_map, data = layer.field_map, layer.field_map.data
        if self._depth >= _DEEPEST or is_text_message(data):
            return
        rules = (leaf.rule for leaf in field_map.leaves.values())
        counted = [(rule.first, rule.last) for rule in rules if isinstance(rule, Length)]
        regions = [*(counted_region(data, *bounds, self._familiar) for bounds in counted)]
        for region in filter(None, chain(regions, ascii_regions(field_map.masked(_MASK), self._familiar))):
            start, end, encoding, plain = region
            field = FieldRange(start, end, Kind.GROUP, encoding=encoding)
            if len(layer.inner) < _MOST_REGIONS and not self._is_issued(data, region) and field_map.claim(field):
                layer.inner[start, end] = self._traits_within(family_of(encoding)).layers(plain, layer.sender)
                yield layer.inner[start, end]

    def _claim(
        self, data: bytes, sender: Side, limit: int, familiar: Sequence[str] | None
    ) -> tuple[FieldMap, Bounds, list[Region]]:
        """Stuffing and compression are surer than the envelope, and the envelope is surer than encodings in text.

        `familiar` lists the encodings that the service clearly uses. It is None while they are being learned.
        """
        field_map, profile, regions = FieldMap(data), self.profiles[sender], list[Region]()

        def claim(found: Iterable[Region]) -> None:
            for region in islice(found, _MOST_REGIONS if self._depth < _DEEPEST else 0):
                if field_map.claim(FieldRange(region.start, region.end, Kind.GROUP, encoding=region.encoding)):
                    regions.append(region)
                    if family_of(region.encoding) == "utf":
                        any(map(field_map.claim, character_lengths(data, region)))

        if self._stuffing and (frame := self._stuffing.region(data)):
            claim([frame])
            field_map.cut(frame.start - len(self._stuffing.opener))
            field_map.cut(frame.end + len(self._stuffing.closer))
        if self._blocks and (blocks := self._blocks.region(data)):
            claim([blocks])
            envelope, start, end = list(header_fields(data, blocks, profile)), blocks.start, blocks.end
        else:
            claim(compressed_regions(field_map.masked(_MASK), limit))
            if not data.isascii() and (familiar is None or "deflate" in familiar):  # too slow for every message
                claim(deflate_regions(field_map.masked(_MASK), limit, is_familiar=bool(familiar)))
            envelope, start, end = profile.envelope(data)
        if regions and not all(field_map.is_free(*field.bounds) for field in envelope):  # read from encoded bytes
            start, end = 0, len(data)
        lengths = [field for field in envelope if isinstance(field.rule, Length)]
        for field in envelope:
            field_map.claim(field._replace(kind=Kind.NUMBER, rule=None) if field in lengths else field)
        rest = field_map.masked(_MASK)
        claim(utf16_regions(rest))
        for length in (field for field in lengths if field.bounds in field_map.leaves):
            field_map.replace(field_map.leaves[length.bounds], _around_regions(length, regions))
        # In binary data a run of digits may take in its neighbours, so a mere value waits until the lengths are known.
        least = 0 if familiar is None or is_text_message(data) else _LEAST_BODY_SHARE * (end - start)
        found = ascii_regions(rest, familiar or ())
        bodies = (each for each in found if each.end - each.start >= least or is_compressed(each.plain))
        claim(region for region in bodies if not self._is_issued(data, region))
        for at in profile.header_cuts if start else ():
            field_map.cut(at)
        return field_map, (start, end), regions

    @cached_property
    def _sample(self) -> list[Turn]:
        distinct = {turn.data: turn for turn in self._turns}.values()
        messages = (
            turn._replace(data=turn.data[start:end])
            for turn in distinct
            for start, end in islice(pairwise([0, *self.split(turn.data, turn.sender)]), _SAMPLE)
        )
        return list(islice(messages, _SAMPLE))

    @cached_property
    def _sample_regions(self) -> list[tuple[Turn, Region]]:
        return [
            (turn, region)
            for turn in self._sample
            for region in self._claim(turn.data, turn.sender, expansion_limit(turn.data), None)[2]
        ]

    @cached_property
    def _familiar(self) -> list[str]:
        """A variant that some value needs comes before the commoner one that the others would fit too."""
        seen = Counter(region.encoding for _, region in self._sample_regions)
        return sorted(seen, key=lambda name: (-len(name), -seen[name]))

    def _traits_within(self, family: str) -> "LayerTraits":
        if family not in self._inner:
            turns = [
                turn._replace(data=region.plain)
                for turn, region in self._sample_regions
                if family_of(region.encoding) == family
            ]
            if family in ("utf", *_TEXT_FAMILIES) and all(is_text_message(turn.data) for turn in turns):
                turns = []  # single values, which share nothing
            flow = replace(self._flows[0], transport=TransportType.UDP, turns=turns)
            known = self._known_format if family in _COMPRESSIONS and not self._depth else None
            self._inner[family] = LayerTraits([flow], self._effort, depth=self._depth + 1, known_format=known)
        return self._inner[family]

    @cached_property
    def _said(self) -> dict[Side, bytes]:
        """All the turns in order, with only those of one side filled in."""
        return {
            side: b"".join(turn.data if turn.sender is side else bytes(len(turn.data)) for turn in self._turns[:2000])
            for side in Side
        }

    def _is_issued(self, data: bytes, region: Region) -> bool:
        """A value that a server issues has to come back as it is, whatever it holds."""
        if family_of(region.encoding) not in _TEXT_FAMILIES:
            return False
        written = data[region.start : region.end]
        return 0 <= self._said[Side.SERVER].find(written) < self._said[Side.CLIENT].find(written)


def _around_regions(length: FieldRange, regions: Sequence[Region]) -> FieldRange:
    """The zero that ends each text in UTF-16 may have been taken for a terminator that the length leaves out."""
    rule = length.rule
    assert isinstance(rule, Length)
    for region in regions:
        if region.start < rule.last < region.end and rule.unit == 1:
            rule = replace(rule, last=region.end, plus=rule.plus - (region.end - rule.last))
    return length._replace(rule=rule)


def _point_lengths_at_plain_form(field_map: FieldMap, region: Bounds) -> None:
    """A length that counts the plain form has had to name the encoded region so far."""
    first, last = field_map.layers[region]
    for leaf in field_map.leaves.values():
        if isinstance(rule := leaf.rule, Length) and leaf.codec and (rule.first, rule.last) == region:
            written = field_map.data[leaf.start : leaf.end]
            if leaf.codec.encode(rule.value([field_map.data[rule.first : rule.last]])) != written:
                field_map.leaves[leaf.bounds] = leaf._replace(rule=replace(rule, first=first, last=last))
