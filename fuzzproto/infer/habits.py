"""What the messages of one service have in common. Five messages say far more together than each alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise

from fuzzproto.capture.flow import Flow
from fuzzproto.infer.framing import Framing, find_framing
from fuzzproto.infer.odds import Style
from fuzzproto.infer.seals import Seal, find_seal
from fuzzproto.infer.structure import learn_style
from fuzzproto.infer.terminators import find_terminator, split_turn
from fuzzproto.infer.text_lengths import body_length, label_before
from fuzzproto.infer.tree import Field
from fuzzproto.infer.words import text_end
from fuzzproto.session.model import Length, Side, TransportType

_TURNS_SEEN = 2000
_SAMPLE = 24
_STYLE_SAMPLE = 12
_LONGEST_TERMINATOR = 2


@dataclass(frozen=True, slots=True)
class Habits:
    """Those of one side."""

    datagrams: bool
    framing: Framing | None = None
    terminator: bytes | None = None
    labels: frozenset[bytes] = frozenset()  # of lengths in text
    seal: Seal | None = None
    suffix: int = 0  # how many bytes end every message alike
    header_cuts: tuple[int, ...] = ()
    style: Style = field(default_factory=Style)

    def split(self, data: bytes) -> list[int]:
        """The end of each message in a turn. What no rule explains stays one message."""
        if self.datagrams or not data:
            return [len(data)]
        if self.framing and (ends := self.framing.split(data)):
            return ends if ends[-1] == len(data) else [*ends, len(data)]
        return split_turn(data, self.terminator, self.labels) if self.terminator else [len(data)]

    def envelope(self, message: bytes) -> tuple[list[Field], int, int]:
        """The message's checksum and framing length, and the range that is left for its contents."""
        seal = self.seal.field(message) if self.seal else None
        trailer = len(message) - seal.start if seal and self.seal and self.seal.place < 0 else 0
        trailers = [trailer, self.seal.short, self.suffix] if trailer and self.seal else range(1, self.suffix + 1)
        length = self.framing.field(message, trailers) if self.framing else None
        start, end = 0, len(message) - trailer
        if length and isinstance(length.rule, Length):
            start, end = max(length.end, length.rule.first), min(end, length.rule.last)
        if seal and not trailer and 0 <= seal.start - start <= 8:
            start = seal.end
        return list(filter(None, (length, seal))), start, max(start, end)


def learn_habits(flows: Sequence[Flow]) -> dict[Side, Habits]:
    datagrams = flows[0].transport is TransportType.UDP
    seen = list(islice((turn for flow in flows for turn in flow.turns if turn.data and not turn.missing), _TURNS_SEEN))
    turns = {side: _sample([turn.data for turn in seen if turn.sender is side]) for side in Side}
    # The two sides usually share their framing and checksum, so a side must have clear evidence to differ.
    shared = find_framing(_sample([*turns[Side.CLIENT], *turns[Side.SERVER]], 2 * _SAMPLE), datagrams)
    habits = {side: _splitting(turns[side], datagrams, shared) for side in Side}
    messages = {side: _sample([part for turn in turns[side] for part in _parts(turn, habits[side])]) for side in Side}
    seal = find_seal([*messages[Side.CLIENT], *messages[Side.SERVER]], _length_place(shared))
    habits = {side: _sealed(habits[side], messages[side], seal) for side in Side}
    payloads = [payload for side in Side for payload in _binary_payloads(messages[side], habits[side])]
    style = learn_style(
        _sample(payloads, _STYLE_SAMPLE),
        shared.codec.form if shared and shared.codec.is_fixed and shared.codec.width > 1 else None,
    )
    return {side: replace(habits[side], style=style) for side in Side}


def _sample(items: Sequence[bytes], most: int = _SAMPLE) -> list[bytes]:
    """Distinct ones, with as many different sizes as there are."""
    distinct = list(dict.fromkeys(items))
    by_size = list({len(item): item for item in reversed(distinct)}.values())
    spread = by_size[:: max(1, len(by_size) // most)]
    return list(dict.fromkeys([*spread, *distinct]))[:most]


def _splitting(turns: list[bytes], datagrams: bool, shared: Framing | None) -> Habits:
    fits = shared and sum(bool(shared.split(turn, 1)) for turn in turns) * 2 > len(turns)
    framing = shared if fits else find_framing(turns, datagrams)
    bodies = ((turn, body_length(turn, 0, len(turn))) for turn in turns)
    labels = frozenset(label_before(turn, length.start) for turn, length in bodies if length)
    return Habits(datagrams, framing, find_terminator(turns), labels)


def _parts(turn: bytes, habits: Habits) -> Iterator[bytes]:
    return (turn[start:end] for start, end in islice(pairwise([0, *habits.split(turn)]), _SAMPLE))


def _length_place(framing: Framing | None) -> range:
    return range(framing.offset, framing.offset + framing.codec.width) if framing else range(0)


def _sealed(habits: Habits, messages: list[bytes], shared: Seal | None) -> Habits:
    fits = shared and sum(bool(shared.field(message)) for message in messages) * 2 > len(messages)
    seal = shared if fits else find_seal(messages, _length_place(habits.framing))
    if len(messages) < 2:
        return replace(habits, seal=seal)
    suffix = sum(len({message[-size:] for message in messages}) == 1 for size in range(1, _LONGEST_TERMINATOR + 1))
    # In the header, a magic number stays the same and a type does not.
    header = habits.framing.offset if habits.framing and len(messages) > 2 else 0
    constant = [len({message[at : at + 1] for message in messages}) == 1 for at in range(header)]
    cuts = tuple(at for at in range(1, header) if all(constant[:at]) and not constant[at])
    return replace(habits, seal=seal, suffix=suffix, header_cuts=cuts)


def _binary_payloads(messages: list[bytes], habits: Habits) -> Iterator[bytes]:
    for message in messages:
        _, start, end = habits.envelope(message)
        if text_end(message, start, end) < end and b"\r\n" not in message[start : text_end(message, start, end)]:
            yield message[start:end]
