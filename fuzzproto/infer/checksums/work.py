"""Runs many algorithms on the same bytes, and counts the work."""

from collections.abc import Callable, Collection
from functools import cache
from typing import NamedTuple

from fuzzproto.infer.budget import WorkBudget
from fuzzproto.infer.checksums.evidence import is_sum
from fuzzproto.infer.checksums.placements import Family
from fuzzproto.session.checksums import COMMON_CHECKSUMS, checksums_of_width, hash_and_size


class AlgorithmSet(NamedTuple):
    functions: dict[str, Callable[[bytes], int]]
    work: float  # of running them all
    work_per_byte: float

    def giving(self, numbers: Collection[int], data: bytes, budget: WorkBudget) -> list[tuple[str, int]]:
        """The algorithms that give one of these numbers for the data, each with its number."""
        if not budget.spend(self.work + self.work_per_byte * len(data)):
            return []
        return [(name, number) for name, compute in self.functions.items() if (number := compute(data)) in numbers]


@cache
def algorithm_set(family: Family, width: int, only_sums: bool) -> AlgorithmSet:
    functions = {
        name: algorithm.compute
        for name, algorithm in checksums_of_width(width).items()
        if (name in COMMON_CHECKSUMS) == (family is Family.COMMON) and (is_sum(name) or not only_sums)
    }
    costs = [work_of(name) for name in functions]
    return AlgorithmSet(functions, 18 + sum(fixed for fixed, _ in costs), sum(per_byte for _, per_byte in costs))


def work_of(algorithm: str) -> tuple[float, float]:
    """The units of work for each call, and for each byte."""
    if algorithm.startswith(("xor", "fletcher")):
        return 2, 1 / 25
    if hash_and_size(algorithm):
        return 3, 1 / 200
    return (1.5, 1 / 120) if is_sum(algorithm) else (0.8, 1 / 1000)
