"""What every stage implements, and two ways of being one."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from random import Random
from typing import ClassVar

from fuzzproto.config.settings import Settings
from fuzzproto.execute.instrumentation import Instrumentation
from fuzzproto.execute.observation import Observation, Steps
from fuzzproto.mutate.index import MutationIndex
from fuzzproto.mutate.plan import Plan
from fuzzproto.session.case import Case
from fuzzproto.stages.configured_values import configured_values
from fuzzproto.stages.corpus import Corpus, CorpusEntry, Provenance
from fuzzproto.stages.dictionary import Dictionary, dictionary_of
from fuzzproto.stages.discovery_buffer import Discoveries


@dataclass(frozen=True)
class StageContext:
    """All that a stage may use."""

    settings: Settings
    plan: Plan
    index: MutationIndex
    instrumentation: Instrumentation
    random: Random
    is_guided: bool  # there is feedback, and the corpus is to be mutated
    corpus: Corpus = field(default_factory=Corpus)
    discoveries: Discoveries = field(default_factory=Discoveries)

    @cached_property
    def dictionary(self) -> Dictionary:
        """The target's own words are only worth trying where coverage shows what they do."""
        target, sessions = self.instrumentation, self.plan.seeds.sessions
        if not target.feedback.is_coverage:
            return dictionary_of(sessions, (), target.compiled_words, ())
        values = configured_values(self.settings.command)
        return dictionary_of(sessions, target.executables, target.compiled_words, values)


class Stage(ABC):
    """It never plays a case itself, and never calls the loop."""

    share = 1.0  # of the cases, against that of the other stages
    keeps_share: ClassVar[bool] = False  # its share does not fall while it finds nothing
    plays_singly: bool = False  # its cases are never put into a batch
    needs_whole_cases: ClassVar[bool] = False  # as do all that play singly; other cases may be played in part
    feeds_corpus: ClassVar[bool] = True
    is_pinpoint: ClassVar[bool] = False  # each of its cases changes one known byte
    provenance = Provenance.MUTATED

    def __init__(self, context: StageContext) -> None:
        pass

    @staticmethod
    def applies(context: StageContext) -> bool:
        return context.is_guided

    @abstractmethod
    def next_cases(self, most: int) -> list[Case]:
        """Empty if it has nothing for now. The cases may be played at the same time."""

    def observe(self, case: Case, observation: Observation | None) -> None:
        """Is told of each of its own cases. There is no observation if it was skipped, or the target failed."""

    def on_new_entry(self, entry: CorpusEntry) -> None:
        """Is told of each case that the corpus keeps, whichever stage made it."""


class QueueStage(Stage):
    """Yields lists of cases, one list after the other. A list may be lazy."""

    def __init__(self, context: StageContext | None = None, *, cases: Iterable[Case] = ()) -> None:
        self._lists: deque[Iterator[Case]] = deque([iter(cases)])

    def add(self, cases: Iterable[Case], is_urgent: bool = False) -> None:
        (self._lists.appendleft if is_urgent else self._lists.append)(iter(cases))

    def next_cases(self, most: int) -> list[Case]:
        while self._lists:
            if cases := list(islice(self._lists[0], most)):
                return cases
            self._lists.popleft()
        return []


class SequentialStage(Stage):
    """For work in which each case depends on the observation of the one before. It is written as a generator."""

    plays_singly = True
    _steps: Steps[None] | None = None
    _next: Case | None = None

    @abstractmethod
    def next_work(self) -> Steps[None] | None:
        """None if there is nothing to do for now."""

    def next_cases(self, most: int) -> list[Case]:
        while not self._steps:
            self._steps = self.next_work()
            if not self._steps:
                return []
            self._advance(None)
        case, self._next = self._next, None
        return [case] if case else []

    def observe(self, case: Case, observation: Observation | None) -> None:
        self._advance(observation)

    def finish(self) -> None:
        """Ends the work in hand with what it has seen so far."""
        while self._steps:
            self._advance(None)

    def _advance(self, observation: Observation | None) -> None:
        assert self._steps
        try:
            self._next = self._steps.send(observation)
        except StopIteration:
            self._steps = None
