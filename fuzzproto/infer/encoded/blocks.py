"""Frames that have a header, and then a checksum after each block."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple

from fuzzproto.capture.flow import Flow
from fuzzproto.infer.checksums import BlockSpec, ChecksumSpec
from fuzzproto.infer.encoded.region import Region
from fuzzproto.infer.service_traits import ProtocolProfile
from fuzzproto.infer.token_tree import FieldRange
from fuzzproto.session.encodings import BlockLayout, decoded
from fuzzproto.session.model import Checksum, Length


class BlockFrames(NamedTuple):
    spec: BlockSpec

    def region(self, message: bytes) -> Region | None:
        if not (found := self.spec.region(message)):
            return None
        start, end, layout = found
        return Region(start, end, layout.name, decoded(layout.name, message[start:end]) or b"")

    def without_checksums(self, flow: Flow) -> Flow:
        """Leaves out the turns that are not one frame, such as a header alone."""
        regions = ((turn, self.region(turn.data)) for turn in flow.turns)
        return replace(flow, turns=[turn._replace(data=_opened(turn.data, each)) for turn, each in regions if each])

    def split(self, data: bytes, profile: ProtocolProfile) -> list[int]:
        """`profile` describes the frames without their blocks' checksums."""
        (size, _, codec), overhead = self.spec.layout, self.spec.start + self.spec.end_gap
        ends = [0]
        while profile.framing and (end := profile.framing.end(data, ends[-1])) and end - ends[-1] >= overhead:
            end += -(-(end - ends[-1] - overhead) // size) * codec.width
            if end >= len(data) or not (end - ends[-1] == overhead or self.region(data[ends[-1] : end])):
                break
            ends.append(end)
        return [*ends[1:], len(data)]


def header_fields(message: bytes, blocks: Region, profile: ProtocolProfile) -> Iterator[FieldRange]:
    """The length and the checksum in the header. The length names the region, but counts its plain form."""
    envelope, _, _ = profile.envelope(_opened(message, blocks))
    for field in (field for field in envelope if field.end <= blocks.start):
        if isinstance(rule := field.rule, Length) and field.codec:
            value, _ = field.codec.decode(message, field.start) or (0, 0)
            plus = rule.plus + value - rule.value([blocks.plain])
            yield field._replace(rule=replace(rule, first=blocks.start, last=blocks.end, plus=plus))
    layout = BlockLayout.named(blocks.encoding)
    assert layout
    _, algorithm, codec = layout
    at = blocks.start - codec.width
    own = (ChecksumSpec(algorithm, codec, at, start, header_end=at).field(message) for start in range(min(at, 5)))
    others = (field for field in envelope if isinstance(field.rule, Checksum) and field.rule.last <= blocks.start)
    yield from islice(filter(None, chain(own, others)), 1)


def _opened(message: bytes, blocks: Region) -> bytes:
    return message[: blocks.start] + blocks.plain + message[blocks.end :]
