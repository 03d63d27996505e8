"""Grows each value of a leg, and decides from the target's answer which kind of relation to search for."""

from collections.abc import Sequence
from itertools import islice

from fuzzproto.calibrate.experiments.alignment import find_encoding, find_padding
from fuzzproto.calibrate.experiments.confirm import confirm_repairs
from fuzzproto.calibrate.experiments.leg_state import LegState
from fuzzproto.calibrate.experiments.lengths import check_formats, find_lengths
from fuzzproto.calibrate.experiments.probes import altered, layer_growth, value_points
from fuzzproto.calibrate.experiments.trial import Experiment, TrialResult
from fuzzproto.infer.checksums import possible_checksums
from fuzzproto.session.model import Kind

_MOST_REVISIONS = 16  # of one leg
_ID_SIZES, _TRIALS_FOR_ID = (2, 3, 4), 12  # a short blob that may change most likely has a fixed size
_MOST_CHECKSUMS = 4


def check_values(state: LegState, most_trials: int) -> Experiment[None]:
    """Tests the values that are still untested or refused. The search for each gets this many further trials."""
    limited, state.limited = state.limited, []
    for offset in limited:
        yield from check_formats(state, offset)
    state.visited.difference_update(state.refused)
    state.refused = []
    while state.revisions < _MOST_REVISIONS:
        point = next((point for point in value_points(state.flat) if point not in state.visited), None)
        if point is None:
            break
        state.visited.add(point)
        yield from _check_value(state, point, most_trials)


def _check_value(state: LegState, point: int, most_trials: int) -> Experiment[None]:
    result = yield from state.grow(state.reading, point, 1)
    if result is TrialResult.REFUSED and not (yield from state.grows_by_words(state.reading, point)):
        if not (yield from _may_change(state, point)):
            yield from find_encoding(state, point, only="deflate")  # otherwise it is a keyword, or the like
            return
        state.has_free_value = True
        leaf = state.flat.token_at(point)
        is_id = leaf.kind is Kind.BLOB and len(leaf.data) in _ID_SIZES
        if not (yield from find_lengths(state, point, min(most_trials, _TRIALS_FOR_ID) if is_id else most_trials)):
            state.refused.append(point)
            return
        if point not in state.visited:  # the search has started over
            return
        result = yield from state.grow(state.reading, point, 1)
    state.has_free_value = True
    if result is TrialResult.FAILED:
        return
    yield from confirm_repairs(state, point)
    if result is TrialResult.REFUSED and not (yield from find_padding(state, point, most_trials)):
        yield from find_encoding(state, point)
    if point in state.visited:
        yield from check_formats(state, point)


def _may_change(state: LegState, point: int) -> Experiment[bool]:
    """Under compression, any change may need the repair that is missing, unless another value has grown."""
    flat = state.flat
    layer = flat.layer_of(flat.leaf_at(point))
    alterations = list(altered(flat, point))
    same_size = (edit for edit in alterations if not any(layer_growth(flat, point, edit).values()))
    has_grown = any(flat.layer_of(flat.leaf_at(other)) == layer for other in state.observed)
    edit = next(same_size, alterations[0] if has_grown else None)
    return not edit or (yield from state.accepts(state.reading, edit))


def find_checksum_live(state: LegState, others: Sequence[bytes]) -> Experiment[None]:
    """If the target lets no byte of any value change, the recording may have been too short to show a checksum."""
    flat = state.flat
    for point in () if state.has_free_value else value_points(flat)[:1]:
        for layer, _ in flat.places_of(point):
            start, end = flat.offsets[layer.start], flat.offsets[layer.end]
            for field in islice(possible_checksums(flat.expanded[start:end], others), _MOST_CHECKSUMS):
                rival = state.reading.with_fields([field.shifted(start)], point)
                if rival and (yield from state.accepts(rival, next(altered(rival.flat, point)))):
                    state.adopt(rival, starts_over=True)
                    return
