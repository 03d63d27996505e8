"""Wires senses, corpus and sources together. The loop takes its cases from here, and says what each did."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from random import Random
from statistics import mean

from fuzzproto.evolve.configuration import configured_values
from fuzzproto.evolve.corpus import Corpus, Entry
from fuzzproto.evolve.dealer import Dealer
from fuzzproto.evolve.selection import REPLAY, Kept, Selection
from fuzzproto.evolve.sources import offspring, sweeps, words
from fuzzproto.evolve.sources.aims import Aims
from fuzzproto.evolve.sources.base import Queue, Source
from fuzzproto.evolve.sources.faults import Faults
from fuzzproto.evolve.sources.pairs import Pairs
from fuzzproto.evolve.vocabulary import vocabulary_of
from fuzzproto.execute.instruments import Instruments
from fuzzproto.execute.rig import Rig
from fuzzproto.execute.settings import Feedback
from fuzzproto.feedback.base import Sense, Sighting
from fuzzproto.feedback.blocks import Blocks
from fuzzproto.feedback.replies import Replies
from fuzzproto.mutate.heuristics.base import Heuristic
from fuzzproto.mutate.index import MutationIndex
from fuzzproto.mutate.plan import Plan
from fuzzproto.replay.player import Exchange
from fuzzproto.session.case import SOLVER, Case, Moves, case_key
from fuzzproto.store.records import Learned, NewCoverage, Solution

UNCHANGED, INHERITED, KEPT = "unchanged", "inherited", "corpus"  # a case from another run, and one from this
# Shares of the cases. Replies say less than coverage does, so the plan keeps more of them.
_URGENT, _PLAN_BESIDE_REPLIES, _FAULTS = 16.0, 4.0, 2.0
_SWEEPS, _WORDS, _PAIRS, _OFFSPRING = 1.0, 0.4, 0.4, 1.0
_COUNTED_HANDS = 4  # one in so many is played singly, since a crowd hides how often each took an edge
_BYTES_PER_CASE = 4096  # cost as much as one more case

Try = Callable[[Case], bool]  # plays a case, and says whether the target has survived it
Further = Callable[[MutationIndex], Sequence[Source]]


class Guide:
    def __init__(
        self, plan: Plan, planned: Iterable[Case], rig: Rig, random: Random, can_repeat: bool, further: Further | None
    ) -> None:
        """Without feedback and the watching of calls, it deals the planned cases and nothing else."""
        self._instruments, self._can_repeat, wanted = rig.instruments, can_repeat, rig.settings.guidance
        self.feedback = feedback = rig.instruments.feedback
        self._mutation_index, self._corpus = MutationIndex(plan.seeds, rig.recording.flat_legs), Corpus()
        self._replies = (
            Replies(rig.recording.sessions, not feedback.is_coverage) if feedback is not Feedback.NONE else None
        )
        self._senses = [sense for sense in (_coverage(rig.instruments), self._replies) if sense]
        self._selection = Selection(self._senses)
        starting_up = Sighting((), rig.instruments.reading, is_pinpoint=True)
        self._gains, self._took = [NewCoverage(None, self._selection.disregard(starting_up))], 0.0
        self._recorded = [
            Case((moves,), moves[0].session, moves[0].leg, UNCHANGED, seed=plan.seed)
            for moves in plan.seeds.connections
        ]
        self._longest = max(map(len, plan.seeds.connections))
        self._usual_cost = mean(map(self._cost, self._recorded))
        self._sink_fields = Aims(_URGENT, self._mutation_index, plan.active) if wanted.trace_calls else None
        self._faults = Faults(_FAULTS) if wanted.fail_calls else None
        self._students = [each for each in (self._sink_fields, self._faults) if each]
        self._known = Queue(_URGENT, self._recorded if self._senses or self._students else ())
        self._plan, self._blind = plan, Queue(_PLAN_BESIDE_REPLIES if feedback is Feedback.REPLIES else 1.0, planned)
        self.words = 0  # taken from the target
        evolving = self._evolving(plan, rig.settings.command, random) if self._senses and wanted.breeds else []
        steady = [self._known, *self._students, self._blind, *(further(self._mutation_index) if further else ())]
        self._sources = [*steady, *evolving]
        self._dealer = Dealer(self._sources, steady)
        self._unstudied: list[Case] = []
        self._vouched: set[Case] = set()
        self._sighting: Sighting | None = None
        self._is_examining = False
        self._kept: list[Case] = []
        self.is_blind = not self._senses and not self._students
        self.discoveries = 0

    @property
    def is_spent(self) -> bool:
        return not self._selection.waiting and not self._unstudied and self._dealer.is_spent

    def deal(self, most: int) -> list[Case]:
        """At least one, unless it is spent. They can be played at the same time."""
        dealer = self._dealer
        dealer.expect(most)
        is_counted = self.feedback is Feedback.EDGES and not dealer.hands % _COUNTED_HANDS
        is_single = dealer.is_spent or is_counted or dealer.source in (self._known, self._faults)
        return dealer.deal(1 if is_single else most)

    def take(self, cases: Iterable[Case], heuristic: str) -> None:
        """Cases that were kept elsewhere, or earlier. They are played, since the target may be another build."""
        if self._senses:
            self._known.add([case._replace(heuristic=heuristic, planned=None, focus=None) for case in cases])

    def assign(self, strategy: str, numbers: range) -> None:
        self._blind.add(self._plan.cases_of(strategy, numbers))

    def take_solution(self, solution: Solution) -> None:
        """Replies may not show that it has come further, so then the solver's word is enough to keep it."""
        self._known.add([solution.case])
        if solution.is_confirmed and self.feedback is Feedback.REPLIES:
            self._vouched.add(solution.case)

    def saw(self, cases: Sequence[Case], conversations: Sequence[Sequence[Exchange]]) -> None:
        """For cases that were played at the same time, and that the target has survived."""
        if self.is_blind:
            return
        case = cases[0]
        is_pinpoint = case.heuristic in (sweeps.NAME, UNCHANGED)
        has_counts = len(cases) == len(case.connections) == 1 and self._is_no_longer(case.moves)
        self._sighting = Sighting(conversations, self._instruments.reading, is_pinpoint, has_counts)
        # What a failed call leads to cannot be built on: each change would shift the count of calls.
        self._selection.survey(cases, self._sighting, not (self._is_examining or case.fault))
        if case.heuristic == SOLVER and case in self._vouched:
            self._vouched.remove(case)
            self._keep(Kept(case, places=1, visits=lambda: 0))
        if case.heuristic == UNCHANGED and self._students:
            self._unstudied.append(case)

    def follow_up(self, attempt: Try) -> bool:
        """Plays again what needs a closer look. Returns whether there was anything."""

        def play(case: Case) -> Sighting | None:
            started, has_survived = time.monotonic(), attempt(case)
            self._took = time.monotonic() - started
            return self._sighting if has_survived else None

        selection = self._selection
        if not selection.waiting and not self._unstudied:
            return False
        self._is_examining = True
        if self._unstudied:
            self._study(self._unstudied.pop(), play)
        elif kept := (
            selection.examine_next(play, trim=selection.waiting[0][0][0].heuristic not in (INHERITED, KEPT))
            if self._can_repeat
            else selection.take_on_trust()
        ):
            self._keep(kept)
        self._is_examining = False
        return True

    def learned(self) -> Learned:
        """Since the last call."""
        kept, gains, self._kept, self._gains = self._kept, self._gains, [], []
        sink_fields = self._sink_fields.news[:] if self._sink_fields else []
        if self._sink_fields:
            self._sink_fields.news.clear()
        transitions = self._replies.news() if self._replies else Counter()
        return Learned(kept, transitions, sink_fields, max((sense.reached for sense in self._senses), default=0), gains)

    def _evolving(self, plan: Plan, command: Sequence[str], random: Random) -> list[Source]:
        instruments, mutation_index, own = self._instruments, self._mutation_index, plan.evolving
        programs = instruments.executables() if self.feedback.is_coverage else ()
        values = configured_values(command) if self.feedback.is_coverage else ()
        vocabulary = vocabulary_of(plan.seeds.sessions, programs, instruments.compiled_words, values)
        self.words = len(vocabulary.words) + len(vocabulary.numbers)
        weights: dict[Heuristic | str, float] = {name: weight for name, weight in own.items() if name != sweeps.NAME}
        weights.update(plan.active.items())
        return [
            *[sweeps.Sweeps(_SWEEPS, mutation_index, vocabulary.bytes_compared)] * bool(own[sweeps.NAME]),
            *(
                source(_WORDS, mutation_index, vocabulary)
                for source in (words.Recorded, words.Onward)
                if own[words.NAME]
            ),
            *[Pairs(_PAIRS, mutation_index)] * bool(own[offspring.TOKEN_CROSSOVER]),
            offspring.Offspring(_OFFSPRING, self._corpus, mutation_index, vocabulary, weights, random),
        ]

    def _keep(self, kept: Kept) -> None:
        case = kept.case
        if not case.moves:  # there is nothing in it to change
            return
        is_made = case.heuristic != UNCHANGED
        self._gains.append(
            NewCoverage(case if is_made else None, kept.reached, self._mutation_index.size(case), self._took)
        )
        entry = Entry(
            case._replace(parent=case_key(case)),
            kept.visits,
            kept.places,
            max(0.5, self._cost(case) / self._usual_cost),
        )
        self._corpus.add(entry)
        for source in self._sources:
            source.admit(entry)
        self.discoveries += 1
        if case.heuristic not in (UNCHANGED, INHERITED, KEPT):
            self._dealer.gained(1 if kept.places else 0.25)
        if is_made:
            self._unstudied += [case] * bool(self._students)
            self._kept += [case] * (case.heuristic != KEPT)

    def _study(self, case: Case, play: Callable[[Case], Sighting | None]) -> None:
        self._instruments.logs_calls = True
        sighting = play(case._replace(heuristic=REPLAY, planned=None))
        self._instruments.logs_calls = False
        for student in self._students if sighting else ():
            student.study(case, sighting.reading.calls if sighting else ())

    def _is_no_longer(self, moves: Moves) -> bool:
        return sum([move.times + len(move.cuts) for move in moves]) <= self._longest

    def _cost(self, case: Case) -> float:
        """From its size and not the clock, so that a seed gives the same choices under any load."""
        steps = sum((1 + len(move.cuts)) * move.times for moves in case.connections for move in moves)
        return len(case.connections) + steps + self._mutation_index.size(case) / _BYTES_PER_CASE


def _coverage(instruments: Instruments) -> Sense | None:
    if instruments.feedback is Feedback.EDGES:
        from fuzzproto.feedback.edges import Edges  # numpy takes a while to import

        return Edges()
    return Blocks(instruments.lifted) if instruments.feedback is Feedback.BLOCKS else None
