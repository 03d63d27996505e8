"""Turns the flows of one service into sessions."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from fuzzproto.capture.flow import Flow
from fuzzproto.infer.contents import Reader
from fuzzproto.infer.counters import claim_counters
from fuzzproto.infer.draft import Draft
from fuzzproto.infer.echoes import find_repetitions
from fuzzproto.infer.habits import Habits, learn_habits
from fuzzproto.infer.hints import Hint, apply_hints, hinted_lengths
from fuzzproto.infer.relate import finish, reserve
from fuzzproto.infer.structure import HORIZON
from fuzzproto.session.model import Leg, Session, Side

_SEARCHED_PER_FLOW = 20_000  # bytes from each side; past that, binary data gets no search for inner lengths
_RELATED_LEGS = 200

Hints = Mapping[bytes, Sequence[Hint]]  # by message


class Tokenizer:
    def __init__(self, flows: Sequence[Flow]) -> None:
        self._habits = learn_habits(flows)

    def messages(self, flow: Flow) -> Iterator[tuple[Leg, bytes]]:
        """Each message, with a leg that still lacks its tokens."""
        for turn in flow.turns:
            ends = [len(turn.data)] if turn.missing or flow.is_framed else self._habits[turn.sender].split(turn.data)
            for start, end in pairwise([0, *ends]):
                frame = turn.frames[bisect_right(turn.frames, start, key=lambda packet: packet[0]) - 1][1]
                yield (
                    Leg(turn.sender, (), turn.src, turn.dst, frame, turn.missing, send=not turn.missing),
                    turn.data[start:end],
                )

    def session(self, flow: Flow, hints: Hints | None = None) -> Session:
        """The surest guesses first: envelopes, then what ties the legs together, then each leg's contents."""
        messages = list(self.messages(flow))
        senders = [leg.sender for leg, _ in messages]
        drafts = [Draft(data) for _, data in messages]
        known = [(hints or {}).get(draft.data, ()) for draft in drafts]
        contents = [
            _claim_envelope(*each) for each in zip(drafts, map(self._habits.__getitem__, senders), known, strict=True)
        ]
        for side, habits in self._habits.items():
            own = [number for number, sender in enumerate(senders) if sender is side]
            claim_counters(
                [drafts[number] for number in own], [contents[number][0] for number in own], habits.style.order
            )
        reserved = [match for match in find_repetitions(drafts[:_RELATED_LEGS], senders) if reserve(drafts, match)]
        searched = dict.fromkeys(Side, 0)
        for draft, sender, content, fields in zip(drafts, senders, contents, known, strict=True):
            habits = self._habits[sender]
            reader = Reader(draft, habits.style if searched[sender] < _SEARCHED_PER_FLOW else None, habits.labels)
            if not (fields and apply_hints(reader, fields)):
                reader.read_message(*content)
            searched[sender] += min(len(draft.data), HORIZON)
        legs = (
            replace(leg, tokens=tokens) for (leg, _), tokens in zip(messages, finish(drafts, reserved), strict=True)
        )
        return Session(flow.transport, tuple(legs), flow.client, flow.server)


def _claim_envelope(draft: Draft, habits: Habits, hints: Sequence[Hint]) -> tuple[int, int]:
    """Returns the range of the message's contents."""
    envelope, start, end = habits.envelope(draft.data)
    for field in (*hinted_lengths(draft.data, hints), *envelope):
        draft.claim(field)
    for at in habits.header_cuts if start and not hints else ():
        draft.cut(at)
    return start, end
