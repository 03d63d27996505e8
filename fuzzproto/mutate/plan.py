"""Interleaves the chosen strategies into one numbered list of cases."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from fuzzproto.config.settings import STRATEGIES
from fuzzproto.errors import JobError
from fuzzproto.mutate.heuristics import HEURISTICS
from fuzzproto.mutate.heuristics.base import TokenHeuristic
from fuzzproto.mutate.heuristics.from_plugins import PluginHeuristics, added_heuristics
from fuzzproto.mutate.sites import Seeds
from fuzzproto.mutate.strategies.cyclic import CyclicStrategy
from fuzzproto.mutate.strategies.fixed import FixedStrategy
from fuzzproto.mutate.strategies.heuristic_library import LibraryStrategy
from fuzzproto.mutate.strategies.stacked import RandomStrategy
from fuzzproto.session.case import Case, case_to_json

RULE_PREFIX = "rule:"
# The heuristics that only a run with feedback has, and their weights.
GUIDED_WEIGHTS = {
    "havoc": 16.0,
    "target-word": 4.0,
    "token-crossover": 6.0,
    "leg-crossover": 3.0,
    "byte-sweep": 1.0,
    "reshape": 1.0,
    "carry-forward": 1.0,
    "operand": 1.0,
}
DEFAULT_SIZES = range(1, 1101)
_ENDLESS = 1 << 56
_SEED_MASK = (1 << 53) - 1  # what any reader of JSON keeps exact
_MADE_AT_ONCE = 192
_DIGESTED_SPAN = 100_003
# Whose turn it is. A strategy that is not chosen, or has run out, leaves its turns to the others.
_SCHEDULE = (
    *("fixed", "grammar", "library", "library", "grammar", "fixed", "library", "grammar", "random"),
    *("fixed", "grammar", "library", "cyclic", "fixed", "grammar", "library", "grammar", "random"),
)


@dataclass(frozen=True, slots=True)
class PlanSettings:
    seed: int = 0
    strategies: tuple[str, ...] = STRATEGIES
    weights: Mapping[str, float] = field(default_factory=dict)  # zero also takes a heuristic out of the library
    sizes: range = DEFAULT_SIZES
    fixed_cases: tuple[bytes, str] | None = None  # the file's content and name
    grammar: tuple[str, str] | None = None  # likewise
    added: PluginHeuristics = field(default_factory=dict)


def rule_weights(weights: Mapping[str, float]) -> dict[str, float]:
    return {name[len(RULE_PREFIX) :].lower(): weights[name] for name in weights if name.startswith(RULE_PREFIX)}


def turns_of(strategy: str) -> int:
    return _SCHEDULE.count(strategy)


class _Strategy(Protocol):
    def __getitem__(self, number: int) -> Case: ...


class Plan:
    def __init__(self, seeds: Seeds, settings: PlanSettings) -> None:
        heuristics = {each.name: each for each in added_heuristics(settings.added)} | HEURISTICS
        chosen = settings.weights
        for name in chosen.keys() - {*heuristics, *GUIDED_WEIGHTS, "all"}:
            if not (name.startswith(RULE_PREFIX) and settings.grammar):
                names = ", ".join([*heuristics, *GUIDED_WEIGHTS])
                raise JobError(f"--weight {name} is not all, a grammar's rule:NAME, or one of: {names}")
        weights = {name: chosen.get(name, chosen.get("all", each.weight)) for name, each in heuristics.items()}
        self.guided_weights = {
            name: chosen.get(name, chosen.get("all", weight)) for name, weight in GUIDED_WEIGHTS.items()
        }
        self.active = active = {heuristics[name]: weight for name, weight in weights.items() if weight > 0}
        self.seeds, self.settings, self.seed = seeds, settings, settings.seed & _SEED_MASK
        self._seed = settings.seed
        self.rules: list[str] = []  # those of the grammar that can be used
        self._strategies: dict[str, _Strategy] = {}
        sizes: dict[str, int] = {}
        self.heuristics: list[str] = []  # those that apply to these sessions
        if {"library", "random"} & set(settings.strategies):
            library = LibraryStrategy(seeds, active)
            self.heuristics = list(dict.fromkeys(sequence.heuristic.name for sequence in library.sequences))
            self._strategies |= {
                "library": library,
                "random": RandomStrategy(seeds, library.sequences, weights, settings.seed),
            }
            sizes |= {"library": len(library), "random": _ENDLESS if library.sequences else 0}
        self._strategies["cyclic"] = cyclic = CyclicStrategy(seeds, settings.sizes)
        sizes["cyclic"] = len(cyclic)
        if settings.fixed_cases:
            self._strategies["fixed"] = fixed = FixedStrategy(seeds, *settings.fixed_cases)
            sizes["fixed"] = len(fixed)
        if settings.grammar and "grammar" in settings.strategies:
            from fuzzproto.mutate.grammar.read import read_grammar
            from fuzzproto.mutate.strategies.generated import NAMES, GrammarStrategy

            on_tokens = {each: weight for each, weight in active.items() if isinstance(each, TokenHeuristic)}
            generated = GrammarStrategy(
                seeds, read_grammar(*settings.grammar), rule_weights(chosen), on_tokens, settings.seed
            )
            self._strategies["grammar"], sizes["grammar"], self.rules = generated, _ENDLESS, generated.rules
            self.heuristics += NAMES
        self.sizes = {name: size for name, size in sizes.items() if size and name in settings.strategies}
        self._phases = _phases(self.sizes)
        if not self._phases:
            raise JobError("the chosen strategies and weights leave no case to try on this input; choose others")
        self.total = None if self._phases[-1].end >= _ENDLESS else self._phases[-1].end

    def cases(self, first: int = 0, step: int = 1) -> Iterator[Case]:
        return self._made(range(first, self._phases[-1].end, step))

    def cases_of(self, strategy: str, own_numbers: range) -> Iterator[Case]:
        """By their numbers within the strategy."""
        for phase in self._phases:
            if turns := [(at, first) for at, (name, first, _) in enumerate(phase.turns) if name == strategy]:
                (_, first), rounds = turns[0], (phase.end - phase.start) // len(phase.turns)
                own = range(max(0, own_numbers.start - first), min(rounds * len(turns), own_numbers.stop - first))
                positions = (divmod(number, len(turns)) for number in own)
                yield from self._made([phase.start + lap * len(phase.turns) + turns[at][0] for lap, at in positions])

    def _made(self, numbers: Sequence[int]) -> Iterator[Case]:
        """Some at a time, which is twice as fast as one between each two conversations."""
        for start in range(0, len(numbers), _MADE_AT_ONCE):
            yield from [self[number] for number in numbers[start : start + _MADE_AT_ONCE]]

    def digest(self) -> str:
        """Tells whether another release makes the same cases of these settings."""
        numbers = range(min(self._phases[-1].end, _DIGESTED_SPAN))
        sample = [case_to_json(self[number]) for number in (*numbers[:100], *numbers[:: len(numbers) // 100 | 1])]
        return hashlib.sha256(json.dumps(sample).encode()).hexdigest()[:16]

    def __getitem__(self, number: int) -> Case:
        for phase in self._phases:
            if number < phase.end:
                rounds, turn = divmod(number - phase.start, len(phase.turns))
                name, first, step = phase.turns[turn]
                case = self._strategies[name][first + rounds * step]
                return Case(  # not `_replace`, which takes three times as long
                    case.connections,
                    case.session,
                    case.leg,
                    case.heuristic,
                    seed=(self._seed << 32 ^ number) & _SEED_MASK,
                    rules=case.rules,
                    planned=number,
                    family=case.heuristic,
                    is_required=name == "fixed",
                )
        raise IndexError(number)


@dataclass(frozen=True, slots=True)
class _Phase:
    """A stretch of case numbers in which one schedule repeats."""

    start: int
    end: int
    turns: list[tuple[str, int, int]]  # a strategy, its case in the first round, and how many it has in each


def _phases(sizes: dict[str, int]) -> list[_Phase]:
    phases: list[_Phase] = []
    done, start = dict.fromkeys(sizes, 0), 0
    while done != sizes:
        turns = {name: min(_SCHEDULE.count(name), size - done[name]) for name, size in sizes.items()}
        schedule = tuple(name for at, name in enumerate(_SCHEDULE) if _SCHEDULE[:at].count(name) < turns.get(name, 0))
        rounds = min((sizes[name] - done[name]) // count for name, count in turns.items() if count)
        firsts = [(name, done[name] + schedule[:at].count(name), turns[name]) for at, name in enumerate(schedule)]
        phases.append(_Phase(start, start + rounds * len(schedule), firsts))
        start, done = phases[-1].end, {name: done[name] + rounds * turns[name] for name in sizes}
    return phases
