"""Plays each recorded or kept case again with the target's calls logged, for the stages that build on those."""

from abc import abstractmethod
from collections.abc import Sequence

from fuzzproto.execute.observation import Steps
from fuzzproto.process.probes.calls import Call
from fuzzproto.session.case import Case
from fuzzproto.stages.base import SequentialStage, Stage
from fuzzproto.stages.corpus import CorpusEntry, Provenance


class CallTraceStage(Stage):
    """A stage that makes its cases from the calls that other cases have caused."""

    @abstractmethod
    def on_calls(self, case: Case, calls: Sequence[Call]) -> None: ...


class CallTracer(SequentialStage):
    def __init__(self, recorded: Sequence[Case], users: Sequence[CallTraceStage]) -> None:
        self._untraced, self._users = list(reversed(recorded)), users

    def on_new_entry(self, entry: CorpusEntry) -> None:
        if entry.provenance is not Provenance.RECORDED:
            self._untraced.append(entry.case)

    def next_work(self) -> Steps[None] | None:
        return self._trace(self._untraced.pop()) if self._untraced else None

    def _trace(self, case: Case) -> Steps[None]:
        if observation := (yield case._replace(heuristic="replay", planned=None, logs_calls=True)):
            for stage in self._users:
                stage.on_calls(case, observation.coverage.calls)
