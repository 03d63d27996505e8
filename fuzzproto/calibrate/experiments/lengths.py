"""Searches for the lengths with which the target accepts a grown value, and for their formats."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from fuzzproto.calibrate.experiments.leg_state import LegReading, LegState
from fuzzproto.calibrate.experiments.probes import WORD, grown, layer_growth, shrunk
from fuzzproto.calibrate.experiments.trial import Experiment, TrialResult
from fuzzproto.infer.rivals.encodings import with_value_undecoded
from fuzzproto.infer.rivals.lengths import length_revisions
from fuzzproto.infer.rivals.revision import Revision, cheapest_sets, revised, uniform_sets
from fuzzproto.infer.rivals.tables import with_offset_table
from fuzzproto.infer.token_tree import Bounds
from fuzzproto.session.edits import Edit, replace
from fuzzproto.session.encodings import family_of
from fuzzproto.session.model import Kind, Length, Token

_LARGER_GROWTH = (6 * WORD, 17 * WORD, 38 * WORD)  # past 63, 127 and 255, where the formats of numbers part ways
_MOST_FORMATS = 24  # trials for one of those
_FIRST_SETS = 4
_SETS_PER_TRIAL = 8  # most sets of revisions are ruled out without one
_GUESSED_BOUNDS = ("base64", "hex", "percent", "utf")


def find_lengths(state: LegState, point: int, most_trials: int) -> Experiment[bool]:
    if (yield from _find_offset_table(state, point)):
        return True
    if rival := (yield from _search_sets(state, state.reading, point, most_trials)):
        state.adopt(rival)
        return True
    # An encoded group may have taken in a length that looks like its digits.
    holder = state.flat.tokens[state.flat.layer_of(state.flat.leaf_at(point)).holder]
    if family_of(holder.encoding) not in _GUESSED_BOUNDS:
        return False
    base = LegReading.of(with_value_undecoded(state.reading.leg, holder.id))
    point = sum(state.flat.extent(holder.id)) // 2
    observed, state.observed = state.observed, {}
    is_enough = yield from state.grows(base, point, WORD)
    if rival := base if is_enough else (yield from _search_sets(state, base, point, most_trials)):
        state.adopt(rival, starts_over=True)
    else:
        state.observed = observed
    return bool(rival)


def _find_offset_table(state: LegState, point: int) -> Experiment[bool]:
    if (key := ("table", point, state.revisions)) in state.tried:
        return False
    state.tried.add(key)
    for leg, offset in with_offset_table(state.reading.leg, point):
        rival = LegReading.of(leg)
        while (group := rival.flat.token_at(offset)).encoding:
            offset = rival.flat.offsets[rival.flat.layers[group.id].start]
        if leg != state.reading.leg and (yield from state.grows_by_words(rival, offset)):
            state.adopt(rival, starts_over=True)
            return True
    return False


def _search_sets(state: LegState, base: LegReading, point: int, most_trials: int) -> Experiment[LegReading | None]:
    revisions = _revisions(state, base, point, WORD)
    for chosen in islice(_untried(state, base, point, WORD, cheapest_sets(revisions)), _SETS_PER_TRIAL * most_trials):
        if len(chosen) > 1 and not (yield from _are_checked(state, base, chosen)):
            continue
        if not (rival := base.with_fields([each.field for each in chosen], point)):
            continue
        if (yield from state.grows_by_words(rival, point)) and (yield from _holds(state, base, rival, chosen, point)):
            return rival
        if (most_trials := most_trials - 1) <= 0:
            break
    return None


def _are_checked(state: LegState, base: LegReading, chosen: Iterable[Revision]) -> Experiment[bool]:
    """A number that may be anything is no length that the target needs. One trial rules out all sets with it."""
    for field in (each.field for each in chosen if each.field.rule):
        leg = None if field.bounds in state.free else revised(base.leg, [field._replace(kind=Kind.NUMBER, rule=None)])
        if leg and field.codec:
            probe = LegReading.of(leg)
            number = probe.flat.token_at(field.start)
            other = replace(field.codec.shifted(number.data, WORD))
            state.free[field.bounds] = yield from state.accepts(probe, Edit(number.id, other))
        if state.free.setdefault(field.bounds, True):
            return False
    return True


def _holds(
    state: LegState, base: LegReading, rival: LegReading, chosen: Sequence[Revision], point: int
) -> Experiment[bool]:
    """The refusal may have had another cause, or the target may just ignore what follows a value."""
    if (yield from state.grows(base, point, WORD)):
        return False
    if all(each.field.rule for each in chosen):
        return True
    for edit in shrunk(rival.flat, point):
        if (yield from state.accepts(rival, edit)):
            return True
    return False


def check_formats(state: LegState, point: int) -> Experiment[None]:
    """Formats that write a small number alike differ on a large one. What one leg shows goes for all."""
    knowledge = state.knowledge
    for size in _LARGER_GROWTH:
        lengths = _binary_lengths_around(state, point)
        repairs = len(state.flat.covering(state.flat.token_at(point).id))
        # Whatever has been learned since calls for another try.
        key = (size, repairs, len(knowledge.formats), *(token.codec for token in lengths.values()))
        if not lengths or knowledge.has_held.get(key):
            continue
        wraps = any(_would_wrap(token, size) for token in lengths.values())
        if size == _LARGER_GROWTH[-1] and not wraps:
            return
        if key not in knowledge.has_held:
            result = TrialResult.REFUSED if wraps else (yield from state.grow(state.reading, point, size))
            if result is TrialResult.REFUSED and (yield from _find_formats(state, point, size, list(lengths))):
                continue
            knowledge.has_held[key] = result is TrialResult.ACCEPTED
        if not knowledge.has_held[key]:  # the value may have a limit, or the length no room
            state.limited.append(point)
            return
        state.tested_large.update(lengths if size > _LARGER_GROWTH[0] else ())


def _find_formats(state: LegState, point: int, size: int, lengths: Sequence[Bounds]) -> Experiment[bool]:
    base, revisions = state.reading, _revisions(state, state.reading, point, size, lengths)
    if size == _LARGER_GROWTH[-1]:  # all but the widths have been told apart by now
        revisions = [each for each in revisions if each.field.codec and each.field.codec.is_fixed]
    cheapest = cheapest_sets(revisions)
    sets = chain(islice(cheapest, _FIRST_SETS), uniform_sets(revisions), cheapest)
    for chosen in islice(_untried(state, base, point, size, sets), _MOST_FORMATS):
        rival = base.with_fields([each.field for each in chosen], point)
        result = (yield from state.grow(rival, point, size)) if rival else TrialResult.REFUSED
        if not rival or result is TrialResult.REFUSED:
            continue
        # A failure more likely comes from the large value than from a wrong format, but proves nothing for other legs.
        if result is TrialResult.ACCEPTED:
            if (yield from state.grows(base, point, size)):
                return False
            state.knowledge.add_formats(base.flat, rival.flat)
        state.adopt(rival)
        state.tested_large.update(_binary_lengths_around(state, point))
        return True
    return False


def _revisions(
    state: LegState, base: LegReading, point: int, size: int, only: Sequence[Bounds] | None = None
) -> list[Revision]:
    growth = layer_growth(base.flat, point, grown(base.flat, point, size))
    revisions = length_revisions(base.flat, point, growth, state.observed, state.knowledge, only)
    return [each for each in revisions if not (each.field.rule and state.free.get(each.field.bounds))]


def _untried(
    state: LegState, base: LegReading, point: int, size: int, sets: Iterable[list[Revision]]
) -> Iterator[list[Revision]]:
    for chosen in sets:
        key = (point, size, state.revisions, base is state.reading, frozenset(each.field for each in chosen))
        if key not in state.tried:
            state.tried.add(key)
            yield chosen


def _binary_lengths_around(state: LegState, point: int) -> dict[Bounds, Token]:
    flat = state.flat
    around = flat.covering(flat.token_at(point).id)
    tokens = (flat.leaves[item.at] for item in around if isinstance(item.rule, Length))
    return {flat.extent(token.id): token for token in tokens if not token.frozen and not token.is_text}


def _would_wrap(length: Token, growth: int) -> bool:
    assert length.codec and isinstance(length.rule, Length)
    value, _ = length.codec.decode(length.data) or (0, 0)
    return bool(length.codec.largest and value + growth // (length.rule.unit or 1) > length.codec.largest)
