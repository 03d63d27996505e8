"""Cuts the bytes that no length or text explains into fields, by the cheapest description of them.

A small number is cheap to describe, so zeros join the byte that they lead up to. Random bytes cost as much in one field
as in several, so they stay together. Messages that look alike at the same offset show which bytes vary together.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from fuzzproto.infer.budget import WorkBudget

_MOST_BYTES = 56  # of one stretch; behind them, only long runs of zeros are set apart
_FURTHEST_PEER = 48
_MOST_PEERS = 16
_LEAST_LIKENESS = 0.65
_MOST_RUNS = 100
_ZERO_RUN = re.compile(rb"\0{24,}")
_IS_SET = bytes([0] + [1] * 255)
_BYTE_COST = [1 + 1.3 * value.bit_length() for value in range(256)]
_FIELD_COST = {1: 3.5, 2: 3.0, 4: 3.5, 8: 6.0}
_OPAQUE_COST = 7.0
_ZEROS_COST = 8.0
_MISALIGNED = 2.0
_CHANGE = 9.0


class _Column(NamedTuple):
    cost: float  # as the high byte of a number
    share: float  # of the messages in which it is not zero
    variety: float  # from 0 for a constant to 1 for a byte that differs in every message


class FieldCutter:
    def __init__(
        self, samples: Sequence[tuple[bytes, int]] = (), order: str | None = None, work: float = 50_000
    ) -> None:
        """Each sample is a message and the offset of its contents, by which the messages are lined up."""
        self._samples = [(message[: start + _FURTHEST_PEER + _MOST_BYTES], start) for message, start in samples]
        self.budget = WorkBudget(work)
        self._is_little = order == "le"
        self._known: dict[frozenset[bytes], list[int]] = {}

    def cuts(self, data: bytes, offset: int | None) -> list[int]:
        """The boundaries within some bytes, which stand at `offset` from the start of their message's contents."""
        runs = [run.span() for _, run in zip(range(_MOST_RUNS), _ZERO_RUN.finditer(data), strict=False)]
        cuts = [at for run in runs for at in run]
        for start, end in zip([0, *cuts[1::2]], [*cuts[::2], len(data)], strict=True):
            if end - start > 1 and not self.budget.is_spent:
                cuts += (start + at for at in self._cut(data[start:end], None if offset is None else offset + start))
        return cuts

    def _cut(self, data: bytes, offset: int | None) -> list[int]:
        head = data[:_MOST_BYTES]
        rows = frozenset(self._peers(head, offset) or [head])
        if rows not in self._known:
            if not self.budget.spend(len(head) * (16 + len(rows))):
                return []
            self._known[rows] = self._cheapest(sorted(rows))
        return [at for at in self._known[rows] if len(head) == len(data) or at < len(head) - 8]

    def _peers(self, data: bytes, offset: int | None) -> list[bytes]:
        """The same bytes of the messages that have their zeros in much the same places."""
        if offset is None or offset > _FURTHEST_PEER:
            return []
        self.budget.spend(len(self._samples))
        size, ours, peers = len(data), int.from_bytes(data.translate(_IS_SET)), dict[bytes, None]()
        for message, start in self._samples:
            theirs = message[max(0, start + offset) : max(0, start + offset + size)]
            differences = (int.from_bytes(theirs.translate(_IS_SET)) ^ ours).bit_count()
            if len(theirs) == size and differences <= (1 - _LEAST_LIKENESS) * size:
                peers[theirs] = None
        return list(peers)[:_MOST_PEERS] if len(peers) > 2 else []

    def _cheapest(self, rows: Sequence[bytes]) -> list[int]:
        count, size = len(rows), len(rows[0])
        columns = [
            _Column(
                sum(_BYTE_COST[value] for value in values if value) / count,
                1 - values.count(0) / count,
                ((len(set(values)) - 1) / (count - 1)) ** 0.5 if count > 2 else 0.0,
            )
            for values in zip(*rows, strict=True)
        ]
        best = [(0.0, size)] * (size + 1)  # from each offset: the cost of the rest, and the end of its first field
        opaque = zeros = (float("inf"), size)
        for at in range(size - 1, -1, -1):
            opaque = min(opaque, (best[at + 1][0], at + 1))
            opaque = opaque[0] + 8, opaque[1]
            zeros = min(zeros, (best[at + 1][0], at + 1)) if not columns[at].share else (float("inf"), size)
            choices = [(opaque[0] + _OPAQUE_COST, opaque[1]), (zeros[0] + _ZEROS_COST, zeros[1])]
            for width, cost in _FIELD_COST.items():
                if at + width <= size:
                    misaligned = _MISALIGNED * (at % min(width, 4) > 0) + 0.5 * ((size - at) % min(width, 4) > 0)
                    number = self._number_cost(columns[at : at + width])
                    choices.append((cost + misaligned + number + best[at + width][0], at + width))
            cost, end = min(choices)
            best[at] = cost - (self._change(columns[at - 1], columns[at]) if at else 0), end
        cuts = [best[0][1]]
        while cuts[-1] < size:
            cuts.append(best[cuts[-1]][1])
        return cuts[:-1]

    def _number_cost(self, columns: list[_Column]) -> float:
        cost = has_begun = 0.0
        for column in reversed(columns) if self._is_little else columns:
            cost += 8 * has_begun + (1 - has_begun) * column.cost
            has_begun = max(has_begun, column.share)
        return cost

    def _change(self, before: _Column, after: _Column) -> float:
        """The low bytes of a number vary most, so a field ends where the variety falls towards a high byte."""
        high, low = (after, before) if self._is_little else (before, after)
        return _CHANGE * max(0.0, high.variety - low.variety - 0.15) + (
            _CHANGE if not high.variety and high.share and low.variety > 0.9 else 0.0
        )
