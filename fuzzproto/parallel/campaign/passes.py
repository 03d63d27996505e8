"""The analysis passes that come with fuzzproto, and the running of their chains."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from fuzzproto.extend.campaign import KeptCase, Pass
from fuzzproto.extend.registry import fault_of
from fuzzproto.store.campaign import PassResult

_MOST_ANCESTORS = 100


class Coverage(Pass):
    def analyze(self, case: KeptCase) -> int:
        return len(case.new_places)


class EngineCoverage(Pass):
    def analyze(self, case: KeptCase) -> int:
        return len(case.places)


class Ancestry(Pass):
    def analyze(self, case: KeptCase) -> list[dict[str, object]]:
        ancestors: list[dict[str, object]] = []
        while case.parent and len(ancestors) < _MOST_ANCESTORS:
            case = case.parent
            ancestors.append({"kept": case.id, "engine": case.engine})
        return ancestors


class Branches(Pass):
    """It needs the target, so a worker of its own does it, and its chain goes on when the answer comes."""


BRANCHES = "branches"
PASSES: dict[str, type[Pass]] = {
    "coverage": Coverage,
    "engine-coverage": EngineCoverage,
    "ancestry": Ancestry,
    BRANCHES: Branches,
}


class PassChains:
    def __init__(
        self, chains: Sequence[Sequence[str]], kinds: Mapping[str, type[Pass]], ask: Callable[[KeptCase], None]
    ) -> None:
        self._chains, self._ask = chains, ask
        self._passes = {name: kinds[name]() for chain in chains for name in chain}
        self._results: dict[int, dict[str, object]] = defaultdict(dict)  # of cases that are not through yet
        self.waiting: dict[int, KeptCase] = {}

    def run(self, case: KeptCase) -> Iterator[PassResult]:
        """A pass that is in several chains runs once."""
        results = self._results[case.id]
        for chain in self._chains:
            for name in chain:
                if name not in results and isinstance(self._passes[name], Branches):
                    if case.id not in self.waiting:
                        self.waiting[case.id] = case
                        self._ask(case)
                    break
                if name not in results:
                    results[name] = self._passes[name].analyze(case)
                    yield self._row(case, name)
                if not results[name]:
                    break
        if case.id not in self.waiting:
            del self._results[case.id]

    def answered(self, kept: int, branches: list[str]) -> Iterator[PassResult]:
        if case := self.waiting.pop(kept, None):
            self._results[kept][BRANCHES] = branches
            yield self._row(case, BRANCHES)
            yield from self.run(case)

    def _row(self, case: KeptCase, name: str) -> PassResult:
        try:
            return PassResult(case.id, name, json.dumps(self._results[case.id][name]))
        except (TypeError, ValueError) as error:
            raise fault_of(type(self._passes[name]).analyze, f"its result does not fit into JSON: {error}") from None
