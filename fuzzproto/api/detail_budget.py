"""Decides how much of a large capture `show` divides into tokens in full.

The work is counted in bytes, so the result does not depend on the machine.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from fuzzproto.api.inputs import Conversation, Service
from fuzzproto.capture.flow import Flow
from fuzzproto.infer.budget import WorkBudget
from fuzzproto.infer.encoded.compressed import compressed_regions, expansion_limit

if TYPE_CHECKING:
    from fuzzproto.infer.tokenize import Tokenizer

CONTENT_EFFORT = 0.4  # in a large capture; the framing and the checksums get the usual effort
_SMALL_CAPTURE = 110_000  # up to this much work, there is no budget
_BUDGET = 14_000  # much less, since reading and outlining a large capture take most of the time
_LEAST_LEFT = 200  # with less, no further flow is begun
_PER_MESSAGE = 60
_MOST_STUDIED = 6000  # bytes of a service, which count once more because its format is learned from them


class DividedFlow(NamedTuple):
    """Either part may have no turns."""

    detailed: Flow
    outlined: Flow


def is_large(chosen: Sequence[Conversation]) -> bool:
    return _work_by_service(chosen).total() > _SMALL_CAPTURE


def _work_by_service(chosen: Sequence[Conversation]) -> Counter[Service]:
    work: Counter[Service] = Counter()
    for item in chosen:
        if isinstance(item.source, Flow):
            work[item.service] += sum(_PER_MESSAGE + len(turn.data) for turn in item.source.turns)
    return work


def divided(
    chosen: Sequence[Conversation], tokenizer: Callable[[Service], "Tokenizer"]
) -> Iterator[tuple[int, DividedFlow]]:
    """Each flow that the budget does not cover in full, by its number. The first messages get the detail."""
    flows = [(item, item.source) for item in chosen if isinstance(item.source, Flow)]
    budget, unstudied = WorkBudget(_BUDGET), _work_by_service(chosen)
    for item, flow in flows:
        if budget.left < _LEAST_LEFT:
            yield item.number, DividedFlow(replace(flow, turns=[]), flow)
            continue
        budget.spend(min(unstudied.pop(item.service, 0), _MOST_STUDIED))
        if cut := _first_uncovered(flow, tokenizer(item.service), budget):
            yield item.number, _cut(flow, *cut)


def _first_uncovered(flow: Flow, tokenizer: "Tokenizer", budget: WorkBudget) -> tuple[int, int] | None:
    """The turn and the offset of the first message that does not fit in the budget."""
    for index, turn in enumerate(flow.turns):
        for start, end in tokenizer.bounds(flow, turn):
            data = turn.data[start:end]
            expanded = sum(len(region.plain) for region in compressed_regions(data, expansion_limit(data)))
            if (work := _PER_MESSAGE + len(data) + expanded) > budget.left:
                return index, start
            budget.spend(work)
    return None


def _cut(flow: Flow, index: int, at: int) -> DividedFlow:
    turn = flow.turns[index]
    head = [turn._replace(data=turn.data[:at])] if at else []
    tail = turn._replace(data=turn.data[at:], frames=tuple((start - at, frame) for start, frame in turn.frames))
    return DividedFlow(
        replace(flow, turns=[*flow.turns[:index], *head]), replace(flow, turns=[tail, *flow.turns[index + 1 :]])
    )
