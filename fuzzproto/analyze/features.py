"""Features of transactions: statements about their fields, each with the transactions of which it is true."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from fuzzproto.analyze.transactions import TransactionDetails
from fuzzproto.session.text import counted, escaped

_SPELLED_OUT = 40  # bytes
_MOST_THRESHOLDS = 300  # for one field
_LEAST_SUPPORT = 2
_USUAL_SHARE, _UNIVERSAL_SHARE = 0.1, 0.9  # of successful messages: of one kind, and of all kinds
# Complexities. Of features that fit equally well, the least complex is reported.
_PRESENT, _ABSENT, _REPEATED, _EMPTY, _VALUE, _SIZE_RANGE, _HIGH, _CONTENT, _SIZE, _RANGE, _HEURISTIC = range(11)


class Feature(NamedTuple):
    name: str
    complexity: int
    members: int  # a bit for each transaction


class _ValueSummary(NamedTuple):
    """As much of a value as the features need, so that large ones take no memory."""

    size: int
    start: bytes
    content: frozenset[int]


class FeatureTable:
    def __init__(self) -> None:
        self.size = 0
        self._values: dict[str, dict[_ValueSummary, list[int]]] = defaultdict(lambda: defaultdict(list))
        self._simple: dict[tuple[str, int], list[int]] = defaultdict(list)
        self._field_sets: dict[str, dict[frozenset[str], list[int]]] = defaultdict(lambda: defaultdict(list))  # by kind
        self._successes: set[int] = set()

    def add(self, details: TransactionDetails, succeeded: bool) -> None:
        member, self.size = self.size, self.size + 1
        if succeeded:
            self._successes.add(member)
        if details.heuristic:
            self._simple[f"the heuristic is {details.heuristic}", _HEURISTIC].append(member)
        for kind, values in details.fields:
            names = Counter(name for name, _ in values)
            for name, value in values:
                self._values[name][_ValueSummary(len(value), value[:_SPELLED_OUT], frozenset(set(value)))].append(
                    member
                )
            for name in (name for name, times in names.items() if times > 1):
                self._simple[f"{name} is repeated", _REPEATED].append(member)
            if kind is not None:
                self._field_sets[kind][frozenset(names)].append(member)

    def all(self, presence: str) -> Iterator[Feature]:
        """Every feature. `presence` is the word for a field that is listed: "present" or "changed"."""
        yield from self._listed(self._simple.items())
        yield from self._listed(self._absences().items())
        for name, values in self._values.items():
            statements: dict[tuple[str, int], list[int]] = defaultdict(list)
            for value, members in values.items():
                for words, complexity in (("is " + presence, _PRESENT), *_statements(value)):
                    statements[f"{name} {words}", complexity] += members
            yield from self._listed(statements.items())
            yield from self._ranges(name, values, lambda value: value.size, "has", "byte", _SIZE_RANGE)
            yield from self._ranges(name, values, _number, "is", "", _RANGE)

    def _absences(self) -> dict[tuple[str, int], list[int]]:
        """A field counts as missing only if successful messages usually have it: those of its kind, or nearly all.

        The second test is for a message that lacks its type field, and so has no kind.
        """
        missing: dict[tuple[str, int], list[int]] = defaultdict(list)
        universal = self._usual(
            [field_set for field_sets in self._field_sets.values() for field_set in field_sets.items()],
            _UNIVERSAL_SHARE,
        )
        for field_sets in self._field_sets.values():
            expected = universal | self._usual(field_sets.items(), _USUAL_SHARE)
            for names, members in field_sets.items():
                for name in sorted(expected - names):
                    missing[f"{name} is missing", _ABSENT] += members
        return missing

    def _usual(self, field_sets: Iterable[tuple[frozenset[str], list[int]]], share: float) -> set[str]:
        having: Counter[str] = Counter()
        total = 0
        for names, members in field_sets:
            messages = sum(member in self._successes for member in members)
            having.update(dict.fromkeys(names, messages))
            total += messages
        return {name for name, messages in having.items() if messages and messages >= share * total}

    def _ranges(
        self,
        name: str,
        values: dict[_ValueSummary, list[int]],
        measure: Callable[[_ValueSummary], int | None],
        verb: str,
        unit: str,
        complexity: int,
    ) -> Iterator[Feature]:
        by_amount: dict[int, list[int]] = defaultdict(list)
        for value, members in values.items():
            if (amount := measure(value)) is not None:
                by_amount[amount] += members
        amounts = sorted(by_amount)
        step = -(-len(amounts) // _MOST_THRESHOLDS)
        for side, order in (("more", amounts[::-1]), ("less", amounts)):
            within = 0
            for at in range(0, len(order) - 1, step or 1):
                bucket = order[at : at + step]
                within |= self._bits([member for amount in bucket for member in by_amount[amount]])
                bound = counted(bucket[-1], unit) if unit else f"{bucket[-1]:,}"
                if at:  # the first has a plainer name
                    yield Feature(f"{name} {verb} {bound} or {side}", complexity, within)

    def _listed(self, features: Iterable[tuple[tuple[str, int], list[int]]]) -> Iterator[Feature]:
        return (Feature(*key, self._bits(members)) for key, members in features if len(members) >= _LEAST_SUPPORT)

    def _bits(self, members: Sequence[int]) -> int:
        bits = bytearray(self.size // 8 + 1)
        for member in members:
            bits[member >> 3] |= 1 << (member & 7)
        return int.from_bytes(bits, "little")


def _statements(value: _ValueSummary) -> Iterator[tuple[str, int]]:
    if not value.size:
        yield "is empty", _EMPTY
        return
    if value.size <= _SPELLED_OUT:
        yield f"is {spelled(value.start)}", _VALUE
    if max(value.content) > 127:
        yield "holds bytes above 127", _HIGH
    yield f"has {counted(value.size, 'byte')}", _SIZE
    yield from ((f"starts with {spelled(value.start[:size])}", _CONTENT) for size in (1, 2, 4) if size < value.size)
    yield from ((f"holds {_BYTES[byte]}", _CONTENT) for byte in value.content)


def spelled(value: bytes) -> str:
    return f'"{escaped(value)}"' if value.isascii() and value.decode().isprintable() else f"0x{value.hex()}"


def _number(value: _ValueSummary) -> int | None:
    if value.size <= 20 and value.start.removeprefix(b"-").isdigit():
        return int(value.start)
    return int.from_bytes(value.start) if value.size in (1, 2, 4) and not value.start.isalpha() else None


_BYTES = [spelled(bytes([byte])) for byte in range(256)]
