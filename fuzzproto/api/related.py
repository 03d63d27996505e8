"""Chooses an input's conversations together with those that they need, and joins what belongs together."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from fuzzproto.api.inputs import Conversation, InputOptions, Notify, Service, choose
from fuzzproto.api.plugin_choice import in_plain_text, with_picked_plugins
from fuzzproto.capture.flow import Flow
from fuzzproto.infer.budget import WorkBudget
from fuzzproto.infer.channels.groups import FlowTies
from fuzzproto.infer.channels.join import as_channel
from fuzzproto.infer.channels.ports import announced_flows
from fuzzproto.infer.channels.values import shared_values
from fuzzproto.session.model import Side

_MOST_COMPARED = 150_000  # bytes of binary turns, where the groups are only shown


class Selection(NamedTuple):
    chosen: Sequence[Conversation]
    found: Sequence[Conversation]
    ties: FlowTies
    options: InputOptions  # with the plugins that the chosen conversations need


def select(found: Sequence[Conversation], options: InputOptions, name: str, note: Notify) -> Selection:
    """A flow on an announced port is no service to choose, unless the user asks for that very port or flow."""
    announced = {} if options.flow or options.extensions.unwraps else announced_flows(_flows(found))
    if options.service and any(
        item.number in announced and item.service.port == options.service.port for item in found
    ):
        announced = {}
    chosen = choose(_services(found, announced), options, name)
    options = with_picked_plugins(chosen, options, note)
    if options.extensions.unwraps:  # the announcements were found in other bytes
        chosen, announced = [in_plain_text(item, options) for item in chosen], {}
        plain = {item.number: item for item in chosen}
        found = [plain.get(item.number, item) for item in found]
    budget = WorkBudget(_MOST_COMPARED) if options.is_preview else None
    # A client gets back whatever value we give it, so there its connections stay apart.
    values = shared_values(_flows(chosen), budget) if options.side is Side.CLIENT else ()
    return Selection(chosen, found, FlowTies(announced, values), options)


def all_ties(found: Sequence[Conversation], budget: WorkBudget | None = None) -> FlowTies:
    announced = announced_flows(_flows(found))
    services: dict[Service, list[Conversation]] = {}
    for item in _services(found, announced):
        services.setdefault(item.service, []).append(item)
    values = [value for alike in services.values() for value in shared_values(_flows(alike), budget)]
    return FlowTies(announced, values)


def group_numbers(found: Sequence[Conversation]) -> dict[int, int]:
    """By the number of each flow. Both count from 1."""
    tied = all_ties(found, WorkBudget(_MOST_COMPARED)).tied(item.number for item in found)
    return {number: group for group, numbers in enumerate(tied, 1) for number in numbers}


def members(groups: Sequence[Sequence[int]], found: Sequence[Conversation], ties: FlowTies) -> Iterator[Conversation]:
    wanted = {number for group in groups for number in group}
    for item in found:
        if item.number in wanted:
            source, is_announced = item.source, item.number in ties.announced
            yield replace(item, source=as_channel(source)) if is_announced and isinstance(source, Flow) else item


def _services(found: Sequence[Conversation], announced: Container[int]) -> list[Conversation]:
    return [item for item in found if item.number not in announced and not item.is_empty]


def _flows(conversations: Sequence[Conversation]) -> Mapping[int, Flow]:
    sources = ((item.number, item.source) for item in conversations)
    return {number: source for number, source in sources if isinstance(source, Flow) and not source.transport.is_raw}
