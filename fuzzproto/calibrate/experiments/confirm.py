"""Sees which of a leg's repairs the target needs, by leaving out each. A few kinds of wrong guess show in this way."""

from fuzzproto.calibrate.experiments.leg_state import LegReading, LegState
from fuzzproto.calibrate.experiments.probes import WORD, grown, is_frozen
from fuzzproto.calibrate.experiments.trial import Experiment
from fuzzproto.infer.rivals.revision import removal, revised
from fuzzproto.session.edits import Edit, Repeat, replace
from fuzzproto.session.model import Count, Kind, Span, Token


def confirm_repairs(state: LegState, point: int) -> Experiment[None]:
    """For a value that the target lets grow."""
    flat, growth = state.flat, grown(state.flat, point, WORD)
    derived = [flat.leaves[item.at] for item in flat.covering(growth.token) if isinstance(item.rule, Span)]
    ignored = []
    for token in derived:
        if token.kind is Kind.PADDING or flat.extent(token.id) in state.confirmed:
            continue
        if (yield from state.accepts(state.reading, growth, _unrepaired(token))):
            ignored.append(token)
        else:
            state.confirmed.add(flat.extent(token.id))
            state.knowledge.add_length(flat, token.id)
    lengths = [flat.extent(token.id) for token in derived if token.kind is Kind.LENGTH]
    if not ignored:
        state.observed[point] = lengths
    # A byte of an earlier value fits by chance now and then. Repairing it would change that value too.
    last_checked = max((start for start, _ in state.confirmed.intersection(lengths)), default=0)
    doubtful = (token for token in ignored if len(token.data) == 1 and not (token.name or token.frozen))
    for token in (each for each in doubtful if flat.extent(each.id)[0] < last_checked):
        is_free = yield from state.accepts(state.reading, Edit(token.id, replace(b"\xf7")))
        if is_free and (rival := state.reading.with_fields([removal(0, flat.extent(token.id)).field], point)):
            state.adopt(rival)
            return


def confirm_echoes_and_counts(state: LegState) -> Experiment[None]:
    flat = state.flat
    for echo in (flat.leaves[at] for at, _ in flat.echoes if not is_frozen(flat, flat.leaves[at].id)):
        if not (yield from state.accepts(state.reading, _unrepaired(echo))):
            state.confirmed.add(flat.extent(echo.id))
    for at, _, _, rule, *_ in flat.computed:
        if isinstance(rule, Count) and state.flat is flat and not is_frozen(flat, rule.last):
            yield from _check_count(state, flat.leaves[at], rule.last)


def _check_count(state: LegState, count: Token, element: int) -> Experiment[None]:
    reading, bounds = state.reading, state.flat.extent(count.id)
    is_accepted = yield from state.accepts(reading, Edit(element, Repeat(2)))
    is_ignored = yield from state.accepts(reading, Edit(element, Repeat(2)), _unrepaired(count))
    if is_accepted and not is_ignored:
        state.confirmed.add(bounds)
    elif is_ignored and not is_accepted and not count.frozen:
        is_wrong = yield from state.accepts(reading, Edit(element, Repeat(0)), _unrepaired(count))
        leg = revised(reading.leg, [removal(0, bounds).field]) if is_wrong else None
        if leg and (rival := LegReading.of(leg)).flat.suits_plugins_of(reading.flat):
            state.adopt(rival)


def _unrepaired(token: Token) -> Edit:
    return Edit(token.id, replace(token.data))
