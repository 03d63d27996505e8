"""Finds the reading of one leg with which the target accepts its values at other sizes."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from fuzzproto.calibrate.experiments.probes import WORD, altered, grown, is_frozen, layer_growth, shrunk, test_points
from fuzzproto.calibrate.experiments.trial import Experiment, LegTrial, TrialResult
from fuzzproto.infer.checksums import possible_checksums
from fuzzproto.infer.rivals.encodings import with_value_decoded, with_value_undecoded
from fuzzproto.infer.rivals.lengths import LengthKnowledge, length_revisions
from fuzzproto.infer.rivals.padding import padding_revisions
from fuzzproto.infer.rivals.revision import Revision, cheapest_sets, removal, revised, uniform_sets
from fuzzproto.infer.rivals.tables import with_offset_table
from fuzzproto.infer.token_tree import Bounds, FieldRange
from fuzzproto.session.case import Move
from fuzzproto.session.edits import Edit, Repeat, replace
from fuzzproto.session.encodings import family_of
from fuzzproto.session.model import Count, Kind, Leg, Length, Span, Token
from fuzzproto.session.render import FlatMessage

_LARGER_GROWTH = (6 * WORD, 17 * WORD, 38 * WORD)  # past 63, 127 and 255, where the formats of numbers part ways
_FIRST_SETS = 4
_MOST_FORMATS = 24  # rivals for one of those
_MOST_REVISIONS = 16  # of one leg
_ID_SIZES, _TRIALS_FOR_ID = (2, 3, 4), 12  # a short blob that may change most likely has a fixed size
_MOST_CHECKSUMS = 4
_SETS_PER_TRIAL = 8  # most sets of revisions are ruled out without one
_GUESSED_BOUNDS = ("base64", "hex", "percent", "utf")


class LegReading(NamedTuple):
    leg: Leg
    flat: FlatMessage

    @staticmethod
    def of(leg: Leg) -> "LegReading":
        return LegReading(leg, FlatMessage(leg))


class LegSearch:
    """`reading` is always the best so far. Values are named by an offset within them, which a revision leaves alone."""

    def __init__(
        self, move: Move, leg: Leg, knowledge: LengthKnowledge, settled: dict[tuple[object, ...], bool]
    ) -> None:
        """`settled` is shared by all legs: whether certain formats have held for a larger value."""
        self.move, self.reading = move, LegReading.of(leg)
        self.confirmed: set[Bounds] = set()  # the derived tokens that the target was seen to check
        self.tested_large: set[Bounds] = set()  # the lengths whose format has held for a large value
        self.refused: list[int] = []  # values that may change, but that no reading has let grow
        self._knowledge, self._settled = knowledge, settled
        self._visited: set[int] = set()
        self._limited: list[int] = []  # values that may grow, but not by much
        self._observed: dict[int, list[Bounds]] = {}
        self._free: dict[Bounds, bool] = {}  # whether the target takes any number there
        self._tried: set[tuple[object, ...]] = set()
        self._revisions = 0
        self._has_free_value = False

    @property
    def _flat(self) -> FlatMessage:
        return self.reading.flat

    def check(self, most_trials: int) -> Experiment[None]:
        """Tests the values that are still untested or refused. The search for each gets this many further trials."""
        limited, self._limited = self._limited, []
        for offset in limited:
            yield from self._check_formats(offset)
        self._visited.difference_update(self.refused)
        self.refused = []
        while self._revisions < _MOST_REVISIONS:
            point = next((point for point in test_points(self._flat) if point not in self._visited), None)
            if point is None:
                break
            self._visited.add(point)
            yield from self._check_value(point, most_trials)

    def check_echoes_and_counts(self) -> Experiment[None]:
        flat = self._flat
        for echo in (flat.leaves[at] for at, _ in flat.echoes if not is_frozen(flat, flat.leaves[at].id)):
            if not (yield from self._accepts(self.reading, Edit(echo.id, replace(echo.data)))):
                self.confirmed.add(flat.extent(echo.id))
        for count in (flat.leaves[item.at] for item in flat.computed if isinstance(item.rule, Count)):
            assert isinstance(count.rule, Count)
            if self._flat is flat and not is_frozen(flat, count.rule.last):
                yield from self._check_count(count, count.rule.last)

    def look_for_checksum(self, others: Sequence[bytes]) -> Experiment[bool]:
        """If the target lets no byte of any value change, the recording may have been too short to show a checksum."""
        points = test_points(self._flat)
        if self._has_free_value or not points:
            return False
        for layer, _ in self._flat.places_of(points[0]):
            start, end = self._flat.offsets[layer.start], self._flat.offsets[layer.end]
            for field in islice(possible_checksums(self._flat.expanded[start:end], others), _MOST_CHECKSUMS):
                rival = self._rival([field.shifted(start)], points[0])
                if rival and (yield from self._accepts(rival, next(altered(rival.flat, points[0])))):
                    self._adopt(rival, starts_over=True)
                    return True
        return False

    def _check_value(self, point: int, most_trials: int) -> Experiment[None]:
        result = yield self._trial(self.reading, grown(self._flat, point, 1))
        if result is TrialResult.REFUSED and not (yield from self._grows_by_words(self.reading, point)):
            if not (yield from self._may_change(point)):
                yield from self._find_encoding(point, only="deflate")  # otherwise it is a keyword, or the like
                return
            self._has_free_value = True
            leaf = self._flat.leaves[self._flat.leaf_at(point)]
            is_id = leaf.kind is Kind.BLOB and len(leaf.data) in _ID_SIZES
            if not (yield from self._find_lengths(point, min(most_trials, _TRIALS_FOR_ID) if is_id else most_trials)):
                self.refused.append(point)
                return
            if point not in self._visited:  # the layers have changed
                return
            result = yield self._trial(self.reading, grown(self._flat, point, 1))
        self._has_free_value = True
        if result is TrialResult.FAILED:
            return
        yield from self._confirm(point)
        if result is TrialResult.REFUSED:
            is_padded = yield from self._find_padding(point, most_trials)
            if not is_padded and (yield from self._find_encoding(point)):
                return
        yield from self._check_formats(point)

    def _grows_by_words(self, reading: LegReading, point: int) -> Experiment[bool]:
        """Twice, since inserted letters may happen to be read as a further value."""
        is_accepted = yield from self._grows(reading, point, WORD)
        twice = self._trial(reading, grown(reading.flat, point, 2 * WORD))
        return is_accepted and (yield twice) is not TrialResult.REFUSED

    def _may_change(self, point: int) -> Experiment[bool]:
        """Under compression, any change may need the repair that is missing, unless another value has grown."""
        flat = self._flat
        layer = flat.layer_of(flat.leaf_at(point))
        alterations = list(altered(flat, point))
        same_size = (edit for edit in alterations if not any(layer_growth(flat, point, edit).values()))
        has_grown = any(flat.layer_of(flat.leaf_at(other)) == layer for other in self._observed)
        edit = next(same_size, alterations[0] if has_grown else None)
        return not edit or (yield from self._accepts(self.reading, edit))

    def _confirm(self, point: int) -> Experiment[None]:
        """Sees which repairs the target needs, by leaving out each."""
        flat, growth = self._flat, grown(self._flat, point, WORD)
        derived = [flat.leaves[item.at] for item in flat.covering(growth.token) if isinstance(item.rule, Span)]
        ignored = []
        for token in derived:
            if token.kind is Kind.PADDING or flat.extent(token.id) in self.confirmed:
                continue
            if (yield from self._accepts(self.reading, growth, Edit(token.id, replace(token.data)))):
                ignored.append(token)
            else:
                self.confirmed.add(flat.extent(token.id))
                self._knowledge.add_length(flat, token.id)
        lengths = [flat.extent(token.id) for token in derived if token.kind is Kind.LENGTH]
        if not ignored:
            self._observed[point] = lengths
        # A byte of an earlier value fits by chance now and then. Repairing it would change that value too.
        checked = [start for start, _ in self.confirmed.intersection(lengths)]
        doubtful = (token for token in ignored if len(token.data) == 1 and not (token.name or token.frozen))
        for token in (each for each in doubtful if flat.extent(each.id)[0] < max(checked, default=0)):
            is_free = yield from self._accepts(self.reading, Edit(token.id, replace(b"\xf7")))
            if is_free and (rival := self._rival([removal(0, flat.extent(token.id)).field], point)):
                self._adopt(rival)
                return

    def _check_count(self, count: Token, element: int) -> Experiment[None]:
        bounds, unrepaired = self._flat.extent(count.id), Edit(count.id, replace(count.data))
        is_accepted = yield from self._accepts(self.reading, Edit(element, Repeat(2)))
        is_ignored = yield from self._accepts(self.reading, Edit(element, Repeat(2)), unrepaired)
        if is_accepted and not is_ignored:
            self.confirmed.add(bounds)
        elif is_ignored and not is_accepted and not count.frozen:
            is_wrong = yield from self._accepts(self.reading, Edit(element, Repeat(0)), unrepaired)
            if is_wrong and (leg := revised(self.reading.leg, [removal(0, bounds).field])):
                self._adopt(LegReading.of(leg))

    def _find_lengths(self, point: int, most_trials: int) -> Experiment[bool]:
        if (yield from self._find_offset_table(point)):
            return True
        if rival := (yield from self._search(self.reading, point, WORD, most_trials)):
            self._adopt(rival)
            return True
        holder = self._flat.tokens[self._flat.layer_of(self._flat.leaf_at(point)).holder]
        if family_of(holder.encoding) not in _GUESSED_BOUNDS:
            return False
        start, end = self._flat.extent(holder.id)
        base, point = LegReading.of(with_value_undecoded(self.reading.leg, holder.id)), (start + end) // 2
        observed, self._observed = self._observed, {}
        if (yield from self._grows(base, point, WORD)):
            rival = base
        elif not (rival := (yield from self._search(base, point, WORD, most_trials))):
            self._observed = observed
            return False
        self._adopt(rival, starts_over=True)
        return True

    def _find_offset_table(self, point: int) -> Experiment[bool]:
        if ("table", point, self._revisions) in self._tried:
            return False
        self._tried.add(("table", point, self._revisions))
        for leg, offset in with_offset_table(self.reading.leg, point):
            rival = LegReading.of(leg)
            while (group := rival.flat.leaves[rival.flat.leaf_at(offset)]).encoding:
                offset = rival.flat.offsets[rival.flat.layers[group.id].start]
            if leg != self.reading.leg and (yield from self._grows_by_words(rival, offset)):
                self._adopt(rival, starts_over=True)
                return True
        return False

    def _check_formats(self, point: int) -> Experiment[None]:
        """Formats that write a small number alike differ on a large one."""
        for size in _LARGER_GROWTH:
            lengths = self._lengths_around(point)
            codecs = [self._flat.tokens[token].codec for token in lengths.values()]
            repairs = len(self._flat.covering(self._flat.leaves[self._flat.leaf_at(point)].id))
            formats = (*codecs, repairs, len(self._knowledge.formats))  # whatever is learned calls for another try
            if not lengths or self._settled.get((size, *formats)):
                continue
            if (size, *formats) in self._settled:
                self._limited.append(point)
                return
            if any(self._would_wrap(token, size) for token in lengths.values()):
                result = TrialResult.REFUSED
            elif size == _LARGER_GROWTH[-1]:
                return
            else:
                result = yield self._trial(self.reading, grown(self._flat, point, size))
            if result is TrialResult.REFUSED:
                rival = yield from self._search(self.reading, point, size, _MOST_FORMATS, only=list(lengths))
                if not rival:  # the value may have a limit, or the length no room
                    self._settled[size, *formats] = False
                    self._limited.append(point)
                    return
                self._knowledge.add_formats(self._flat, rival.flat)
                self._adopt(rival)
                self.tested_large.update(self._lengths_around(point))
            elif result is TrialResult.FAILED:
                self._settled[size, *formats] = False
                return
            else:
                self._settled[size, *formats] = True
                self.tested_large.update(lengths if size > _LARGER_GROWTH[0] else ())

    def _would_wrap(self, length: int, growth: int) -> bool:
        token = self._flat.tokens[length]
        assert token.codec and isinstance(token.rule, Length)
        value, _ = token.codec.decode(token.data) or (0, 0)
        return bool(token.codec.largest and value + growth // (token.rule.unit or 1) > token.codec.largest)

    def _search(
        self, base: LegReading, point: int, size: int, most_trials: int, only: Sequence[Bounds] | None = None
    ) -> Experiment[LegReading | None]:
        """Tries sets of other lengths. With `only`, it tries other formats for just these."""
        growth = layer_growth(base.flat, point, grown(base.flat, point, size))
        revisions = length_revisions(base.flat, point, growth, self._observed, self._knowledge, only)
        if size == _LARGER_GROWTH[-1]:  # the others have been told apart by now
            revisions = [each for each in revisions if each.field.codec and each.field.codec.is_fixed]
        for chosen in self._untried(base, point, size, revisions, most_trials):
            if len(chosen) > 1 and only is None and not (yield from self._are_checked(base, chosen)):
                continue
            if not (rival := self._rival([each.field for each in chosen], point, base)):
                continue
            result = yield self._trial(rival, grown(rival.flat, point, size))
            # Only a large value is likelier to have done the harm than a wrong length is.
            if result is TrialResult.FAILED and only is not None:
                return rival
            if result is TrialResult.ACCEPTED and (yield from self._holds(base, rival, chosen, point, size)):
                return rival
            if (most_trials := most_trials - 1) <= 0:
                break
        return None

    def _untried(
        self, base: LegReading, point: int, size: int, revisions: Sequence[Revision], most_trials: int
    ) -> Iterator[list[Revision]]:
        context = (point, size, *(item.at for item in base.flat.computed), self._revisions)
        useful = [each for each in revisions if not (each.field.rule and self._free.get(each.field.bounds))]
        sets = cheapest_sets(useful)
        sets = chain(islice(sets, _FIRST_SETS), uniform_sets(useful) if size > WORD else (), sets)
        keyed = ((chosen, (*context, frozenset(each.field for each in chosen))) for chosen in sets)
        for chosen, key in islice(
            (each for each in keyed if each[1] not in self._tried), _SETS_PER_TRIAL * most_trials
        ):
            self._tried.add(key)
            yield chosen

    def _are_checked(self, base: LegReading, chosen: Iterable[Revision]) -> Experiment[bool]:
        """A number that may be anything is no length that the target needs. One trial rules out all sets with it."""
        for field in (each.field for each in chosen if each.field.rule):
            if field.bounds not in self._free and (
                leg := revised(base.leg, [field._replace(kind=Kind.NUMBER, rule=None)])
            ):
                probe = LegReading.of(leg)
                number = probe.flat.leaves[probe.flat.leaf_at(field.start)]
                other = field.codec.shifted(number.data, WORD) if field.codec else b""
                self._free[field.bounds] = yield from self._accepts(probe, Edit(number.id, replace(other)))
            if self._free.setdefault(field.bounds, True):
                return False
        return True

    def _holds(
        self, base: LegReading, rival: LegReading, chosen: Sequence[Revision], point: int, size: int
    ) -> Experiment[bool]:
        """One accepted message may be luck, or a target that ignores what follows a value."""
        if size == WORD and (yield self._trial(rival, grown(rival.flat, point, 2 * WORD))) is TrialResult.REFUSED:
            return False
        if (yield from self._accepts(base, grown(base.flat, point, size))):
            return False
        if all(each.field.rule for each in chosen):
            return True
        for edit in shrunk(rival.flat, point):
            if (yield from self._accepts(rival, edit)):
                return True
        return False

    def _find_encoding(self, point: int, only: str = "") -> Experiment[bool]:
        for leg, (start, _) in with_value_decoded(self.reading.leg, point):
            rival = LegReading.of(leg)
            group = rival.flat.leaves[rival.flat.leaf_at(start)]
            inner = rival.flat.offsets[rival.flat.layers[group.id].start]
            if only not in ("", group.encoding) or not (yield from self._grows(rival, inner, WORD)):
                continue
            for size in (1, 2) if not only else ():
                if not (yield from self._grows(rival, inner, size)):
                    break
            else:
                self._adopt(rival, starts_over=True)
                return True
        return False

    def _find_padding(self, point: int, most_trials: int) -> Experiment[bool]:
        """The value grows by whole words only. An inner and an outer padding may both be missing."""
        alignment = WORD
        while alignment > 2 and (yield from self._grows(self.reading, point, alignment // 2)):
            alignment //= 2
        for alignment in (alignment, *(other for other in (4, 2, WORD) if other != alignment)):  # noqa: B020
            revisions = padding_revisions(self._flat, point, alignment)
            for chosen in islice(cheapest_sets(revisions), max(len(revisions), most_trials)):
                if not (rival := self._rival([each.field for each in chosen], point)):
                    continue
                for size in range(1, WORD):
                    if not (yield from self._grows(rival, point, size)):
                        break
                else:
                    self._adopt(rival)
                    return True
        return False

    def _lengths_around(self, point: int) -> dict[Bounds, int]:
        flat = self._flat
        around = flat.covering(flat.leaves[flat.leaf_at(point)].id)
        tokens = (flat.leaves[item.at] for item in around if isinstance(item.rule, Length))
        return {flat.extent(token.id): token.id for token in tokens if not token.frozen and not token.is_text}

    def _rival(self, fields: Sequence[FieldRange], point: int, base: LegReading | None = None) -> LegReading | None:
        """None also if the offset would no longer be in a plain value."""
        leg = revised((base or self.reading).leg, fields)
        rival = LegReading.of(leg) if leg else None
        if not rival or rival.flat.expanded[: point + 1] != (base or self.reading).flat.expanded[: point + 1]:
            return None
        return None if rival.flat.leaves[rival.flat.leaf_at(point)].rule else rival

    def _adopt(self, rival: LegReading, starts_over: bool = False) -> None:
        """Offsets mean something else once the layers have changed."""
        if starts_over or rival.flat.expanded != self._flat.expanded:
            self._visited, self._observed, self._free, self.refused, self._limited = set(), {}, {}, [], []
            self.confirmed = {bounds for bounds in self.confirmed if bounds[1] <= len(rival.flat.recorded)}
        self.reading = rival
        self._revisions += 1

    def _grows(self, reading: LegReading, point: int, size: int) -> Experiment[bool]:
        return self._accepts(reading, grown(reading.flat, point, size))

    def _accepts(self, reading: LegReading, *edits: Edit) -> Experiment[bool]:
        return (yield self._trial(reading, *edits)) is TrialResult.ACCEPTED

    def _trial(self, reading: LegReading, *edits: Edit) -> LegTrial:
        return LegTrial(self.move, reading.leg, edits)
