"""What to expect after a leg: how to tell that the answer is whole, and that it is the usual one."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from fuzzproto.session.encodings import BitLayout
from fuzzproto.session.locator import FieldLocator
from fuzzproto.session.make_locator import locator_of, plain_locator_of
from fuzzproto.session.message_end import Extent, framed_extent
from fuzzproto.session.model import Echo, Kind, Token
from fuzzproto.session.render import FlatMessage

_BINARY_HEAD = 8
_LONGEST_HEAD = 96
_LARGEST_REMEMBERED, _MOST_REMEMBERED = 2048, 32
# JSON gives its verdict in its first member or second key; other text in its first word, or a short number after it.
_TEXT_HEAD = re.compile(
    rb'\{\s{0,4}"\w{1,20}": ?(?:"[^"]{0,24}"|[\w.]{1,24})(?:,\s{0,4}"\w{1,20}")?|[!-~]{1,32}(?: [0-9]{3}(?![0-9]))?'
)
_TEXT = re.compile(rb"[\t\r\n -~]{4}|[ -~]+\r?\n?\Z")
_WORD_AT_END = re.compile(rb"\w*\Z")


@dataclass(frozen=True, slots=True)
class Reply:
    """`example` starts as the recorded bytes. Calibration puts the live target's in their place."""

    legs: tuple[tuple[int, FlatMessage], ...]
    example: bytes
    packets: int  # how many datagrams make it whole; zero on a stream
    extents: tuple[Extent, ...]
    echoes: Mapping[Echo, FieldLocator]  # what later legs take from it
    verdict: tuple[int, ...] = ()  # the offsets that tell acceptance from rejection
    head: bytes = b""
    timeout: float = 0.0
    is_delayed: bool = False  # it comes from a timer, while the target looks idle
    channel: int = 0
    header: int = 0  # the size of a raw packet's IP header, which says nothing of the verdict
    ports: Mapping[Echo, Token] = field(default_factory=dict)  # those of the echoes that announce a channel's port
    plain: tuple[int, FieldLocator] | None = None  # where an encoded group starts that holds part of the verdict
    _ends: dict[bytes, int | None] = field(default_factory=dict, init=False, compare=False)  # of recent answers

    @staticmethod
    def recorded(
        legs: Sequence[tuple[int, FlatMessage]], datagrams: bool, echoes: Sequence[Echo] = (), channel: int = 0
    ) -> "Reply":
        ports = {Echo(leg, leaf.id): leaf for leg, flat in legs for _, leaf in flat.endpoints if leaf.kind is Kind.PORT}
        extents = [extent for _, flat in legs if (extent := framed_extent(flat))]
        example = b"".join(flat.recorded for _, flat in legs)
        framed = tuple(extents) if len(extents) == len(legs) else ()
        places = {echo: locator_of(dict(legs)[echo.leg], echo.token) for echo in (*echoes, *ports)}
        packets = len(legs) if datagrams else 0
        _, first = legs[0]
        group = _opening_group(first)
        plain = (first.extent(group)[0], plain_locator_of(first, group)) if group is not None else None
        reply = Reply(tuple(legs), example, packets, framed, places, channel=channel, ports=ports, plain=plain)
        return reply.like([example])

    @property
    def first_leg(self) -> int:
        index, _ = self.legs[0]
        return index

    @property
    def messages(self) -> Sequence[bytes]:
        return [flat.recorded for _, flat in self.legs]

    @property
    def is_text(self) -> bool:
        return bool(_TEXT.match(self.example))

    def like(self, samples: Sequence[bytes]) -> "Reply":
        """Expects what the first sample says, except where the samples disagree."""
        example = samples[0]
        return replace(self, example=example, extents=self._fitting(example)).ignoring(samples)

    def ignoring(self, samples: Sequence[bytes]) -> "Reply":
        """Leaves out of the verdict the bytes in which these samples differ."""
        example, samples = self._decoded(self.example), list(map(self._decoded, samples))
        varying = {at for at in range(_LONGEST_HEAD) if len({sample[at : at + 1] for sample in samples}) > 1}
        varying |= self._fresh_offsets()
        if _TEXT.match(example) and (word := _TEXT_HEAD.match(example)):
            stable = example[: min([word.end(), *varying])]
            verdict = tuple(range(len(stable if len(stable) == word.end() else _WORD_AT_END.sub(b"", stable))))
        else:
            telling = range(self.header, min(self.header + _BINARY_HEAD, len(example)))
            verdict = tuple(at for at in telling if at not in varying)
        return replace(self, verdict=verdict, head=example[: verdict[-1] + 1] if verdict else b"")

    def _fitting(self, example: bytes) -> tuple[Extent, ...]:
        return self.extents if self.extents and _framed_end(self.extents, example) == len(example) else ()

    def _decoded(self, data: bytes) -> bytes:
        """The start of a message, as it is compared."""
        if not self.plain:
            return data
        start, locator = self.plain
        return data[:start] + (locator.find(data) or b"")

    def _fresh_offsets(self) -> set[int]:
        """Where the start of the answer holds derived or encoded tokens, or values that we echo."""
        leg, flat = self.legs[0]
        echoed = {at for echo in self.echoes if echo.leg == leg for at in range(*flat.spans[echo.token])}
        shown = list(range(flat.sent))
        if (group := _opening_group(flat)) is not None:
            shown[flat.spans[group][0] :] = range(flat.layers[group].start, flat.layers[group].end)
        fresh, offset = set[int](), 0
        for at in shown:
            leaf = flat.leaves[at]
            if at in echoed or leaf.rule or (leaf.encoding and not BitLayout.named(leaf.encoding)):
                fresh.update(range(offset, min(offset + len(leaf.data), self.header + _LONGEST_HEAD)))
            offset += len(leaf.data)
        return fresh

    def end(self, data: bytes, packets: int) -> int | None:
        """Where the answer ends, if all of it is here."""
        if self.packets:
            return len(data) if packets >= self.packets else None
        example = self.example
        if self.extents:
            if len(data) > _LARGEST_REMEMBERED:
                return len(data) if data == example else _framed_end(self.extents, data)
            if (end := self._ends.get(data)) is None:
                if len(self._ends) > _MOST_REMEMBERED:
                    self._ends.clear()
                end = self._ends[data] = len(data) if data == example else _framed_end(self.extents, data)
            return end
        if example.endswith(b"\n"):
            lines = example.count(b"\n")
            if (surplus := data.count(b"\n") - lines) < 0:
                return None
            return len(data) - len(data.split(b"\n", lines)[-1]) if surplus else data.rfind(b"\n") + 1
        return len(example) if len(data) >= len(example) else None

    def resembles(self, data: bytes, request: bytes = b"") -> bool:
        """A byte that only repeats the request's, such as an id, is no sign of rejection."""
        if self.plain:
            data, request = self._decoded(data), self._decoded(request)
        if data.startswith(self.head):
            return True
        example, size = self.head, len(data)
        for at in self.verdict:
            if at >= size or (data[at] != example[at] and data[at : at + 1] != request[at : at + 1]):
                return False
        return True

    def echoed(self, data: bytes, packet_ends: Sequence[int]) -> dict[Echo, bytes]:
        values, start = {}, 0
        for number, (leg, flat) in enumerate(self.legs):
            if self.packets:
                end = packet_ends[number] if number < len(packet_ends) else None
            else:
                end = self.extents[number](data, start) if self.extents else None
            for echo, place in self.echoes.items():
                if echo.leg == leg and (value := place.find(data[start:end])) is not None:
                    values[echo] = value
            start = start + len(flat.recorded) if end is None else end
        return values


def _opening_group(flat: FlatMessage) -> int | None:
    """An encoded group that starts among the bytes that are compared."""
    near = (leaf for leaf, at in zip(flat.leaves[: flat.sent], flat.offsets, strict=False) if at < _BINARY_HEAD)
    return next((leaf.id for leaf in near if leaf.encoding and not BitLayout.named(leaf.encoding)), None)


def _framed_end(extents: Sequence[Extent], data: bytes) -> int | None:
    at = 0
    for extent in extents:
        end = extent(data, at)
        if end is None or end > len(data):
            return None
        at = end
    return at
