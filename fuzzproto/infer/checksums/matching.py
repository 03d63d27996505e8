"""Tries guesses on a sample of messages, within a budget of work."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from fuzzproto.infer.budget import WorkBudget
from fuzzproto.infer.checksums.columns import HeaderColumns
from fuzzproto.infer.checksums.crc_solver import solve_crc
from fuzzproto.infer.checksums.evidence import (
    follows_one_field,
    is_text,
    looks_random,
    values_in,
    varies_with_body,
)
from fuzzproto.infer.checksums.placements import COMMON_COST, Family, GuessSet, Slot
from fuzzproto.infer.checksums.spec import ChecksumSpec
from fuzzproto.infer.checksums.work import AlgorithmSet, algorithm_set

LARGEST_MESSAGE = 4096
_SAMPLE = 12
_SOLVED_FROM = 8  # messages
_SOLVING_SHARE = 0.3
_LEAST_SPAN = 3
_SHORT_EXAMPLE = 96  # bytes; a longer one takes more time and shows no more


class ChecksumMatch(NamedTuple):
    spec: ChecksumSpec
    solved_bits: int | None = None  # for a CRC that was solved for, the evidence that is left
    is_conventional: bool = True


class ChecksumMatcher:
    """Finds the guesses that fit an example. A slot is tried only if its values in `messages` could be checksums."""

    def __init__(self, messages: Sequence[bytes], work: float, example: bytes | None = None) -> None:
        """With an `example`, every slot is tried on that message."""
        self._all = sorted((message for message in dict.fromkeys(messages) if len(message) <= LARGEST_MESSAGE), key=len)
        self._sample = self._all[:: -(-len(self._all) // _SAMPLE) or 1]
        self._is_open = example is not None
        middle = min(len(self._all) // 2, sum(len(message) < _SHORT_EXAMPLE for message in self._all))
        self._examples = self._all[middle:][:2] if example is None else [example]
        self._columns = HeaderColumns(self._sample)
        self._slots: dict[int, list[tuple[Slot, bool]]] = {}  # by id, since a table is slow to hash
        self._values: dict[tuple[int, int, bool], tuple[int, bool]] = {}
        # Solving has a budget of its own, so that neither kind of search can crowd out the other.
        self.budget, self._solving = WorkBudget(work * (1 - _SOLVING_SHARE)), WorkBudget(work * _SOLVING_SHARE)

    def matches(self, guesses: GuessSet, is_likely: bool, least_bits: int, is_header: bool) -> Iterator[ChecksumMatch]:
        """Tries either the likely placements of a set, or the others."""
        is_solving = guesses.family is Family.UNKNOWN_CRC
        budget = self._solving if is_solving else self.budget
        # A message without a checksum could be the example, so the likeliest guesses get a second one.
        examples = self._examples[: 2 if is_likely and guesses.cost <= COMMON_COST else 1]
        for slot, is_likely_slot in self._plausible(guesses.slots):
            if self._is_open and is_likely_slot and slot.offset >= 0 and len(self._all) > 2:
                is_likely_slot = self._inspect(slot, is_header)[1]
            if (is_likely and not is_likely_slot) or (slot.width > 4 and guesses.family is not Family.RARE):
                continue
            if not budget.spend(3):
                return
            count, is_random = (1, True) if self._is_open and not is_solving else self._inspect(slot, is_header)
            if 8 * slot.width * (count - 2 if is_solving else count) < least_bits:
                continue
            places = (
                ChecksumSpec("", slot.codecs[0], slot.offset, *coverage)
                for coverage in guesses.coverages(slot)
                if is_likely == (is_likely_slot and self._columns.is_likely_range(slot, coverage))
            )
            known = algorithm_set(guesses.family, slot.width, not is_random)
            for place in places if (is_random if is_solving else known.functions) else ():
                if budget.left < 0:
                    return
                yield from self._solved(slot, place) if is_solving else self._known(slot, place, known, examples)

    def _plausible(self, slots: tuple[Slot, ...]) -> list[tuple[Slot, bool]]:
        """The slots that the examples have room for, each with whether it is a likely one."""
        if id(slots) not in self._slots:
            is_affordable = self.budget.spend(len(slots) * 2)
            self._slots[id(slots)] = [
                (slot, self._columns.is_likely_slot(slot))
                for slot in (slots if is_affordable else ())
                if any(slot.fits(example) for example in self._examples)
                and (self._is_open or not self._columns.is_amid_text(slot))
            ]
        return self._slots[id(slots)]

    def _inspect(self, slot: Slot, is_header: bool) -> tuple[int, bool]:
        """How many distinct checksums a slot may hold, and whether they look random."""
        key = slot.offset, slot.size, slot.is_text
        if key not in self._values:
            self.budget.spend(15 + len(self._all if is_header else self._sample) / 2)
            # A header often stays the same, so all messages are needed to see it change.
            values = values_in(slot, self._all if is_header else self._sample)
            if not values or (is_text(values) and slot.width > 1):
                self._values[key] = 0, False
            elif len(values) > 1 or len(self._all) == 1 if is_header else varies_with_body(slot, values, self._sample):
                self._values[key] = len(values), looks_random(values)
            else:
                self._values[key] = 0, False
        return self._values[key]

    def _known(
        self, slot: Slot, place: ChecksumSpec, known: AlgorithmSet, examples: Sequence[bytes]
    ) -> Iterator[ChecksumMatch]:
        for example in examples:
            covered, written = place.covered(example), place.written(example)
            if covered is None or (len(covered) < _LEAST_SPAN and not place.header_end):
                continue
            wanted = [(codec, decoded[0]) for codec in slot.codecs if (decoded := codec.decode(written))]
            for name, number in known.giving([value for _, value in wanted], covered, self.budget):
                codecs = (codec for codec, value in wanted if value == number)
                yield from (ChecksumMatch(place._replace(algorithm=name, codec=codec)) for codec in codecs)

    def _solved(self, slot: Slot, place: ChecksumSpec) -> Iterator[ChecksumMatch]:
        usable = (
            (covered, message)
            for message in self._all
            if (covered := place.covered(message)) and place.codec.decode(place.written(message))
        )
        chosen = list(dict(islice(usable, 3 * _SOLVED_FROM if place.header_end else _SOLVED_FROM)).items())[
            :_SOLVED_FROM
        ]
        if not self._solving.spend(40) or len(chosen) < 3:
            return
        size = sum(len(covered) for covered, _ in chosen[2:4])
        for codec in slot.codecs[: 1 if slot.is_text else None]:
            samples = [(covered, (codec.decode(place.written(message)) or (0,))[0]) for covered, message in chosen]
            if any(value >> 8 * slot.width for _, value in samples):  # digits can hold more than the CRC's bytes
                continue
            for reflected in (False, True):
                if not self._solving.spend(40 + 1.3 * size + size**2 / 1500):
                    return
                for solution in solve_crc(samples, 8 * slot.width, reflected):
                    spec = place._replace(algorithm=solution.crc.name, codec=codec)
                    is_usable = solution.is_determined or spec.header_end or self._is_open
                    if is_usable and not follows_one_field(spec, [message for _, message in chosen]):
                        for written_as in slot.codecs if slot.is_text else [codec]:  # in either case of letters
                            yield ChecksumMatch(
                                spec._replace(codec=written_as), solution.spare_bits, solution.is_conventional
                            )
