"""The stages that a run may have beside its plan, and the making of them all."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fuzzproto.config.values import FeedbackKind
from fuzzproto.feedback.base import Feedback
from fuzzproto.session.case import Case
from fuzzproto.stages.admission import CorpusAdmission
from fuzzproto.stages.base import SequentialStage, Stage, StageContext
from fuzzproto.stages.call_tracing import CallTracer, CallTraceStage
from fuzzproto.stages.carry_forward import CarryForwardStage
from fuzzproto.stages.corpus import Provenance
from fuzzproto.stages.deterministic import DeterministicStage
from fuzzproto.stages.dictionary_stages import DictionaryFollowUpStage, DictionaryStage
from fuzzproto.stages.edit_crossover import EditCrossoverStage
from fuzzproto.stages.fault_injection import FaultInjectionStage
from fuzzproto.stages.havoc import HavocStage
from fuzzproto.stages.known_cases import ImportStage, SeedStage, recorded_cases
from fuzzproto.stages.operands import OperandStage
from fuzzproto.stages.planned import PlanStage
from fuzzproto.stages.reshaping import ReshapeStage
from fuzzproto.stages.scheduler import Scheduler
from fuzzproto.stages.sink_guided import SinkGuidedStage
from fuzzproto.stages.solutions import SolutionStage

# Each is made from the context, if it `applies`.
STAGES: list[type[Stage]] = [
    SinkGuidedStage,
    OperandStage,
    FaultInjectionStage,
    DeterministicStage,
    DictionaryStage,
    DictionaryFollowUpStage,
    EditCrossoverStage,
    ReshapeStage,
    CarryForwardStage,
    HavocStage,
]


class RunStages(NamedTuple):
    """The scheduler, and those of its stages that get their cases from outside."""

    scheduler: Scheduler
    plan: PlanStage
    shared: ImportStage | None  # None without feedback
    solutions: SolutionStage | None
    is_plan_only: bool


def make_stages(
    context: StageContext,
    feedbacks: Sequence[Feedback],
    planned: Iterable[Case],
    inherited: Iterable[Case] = (),
    extra: Sequence[Stage] = (),
    can_replay: bool = True,
    first: Sequence[SequentialStage] = (),
) -> RunStages:
    """`inherited` is another run's corpus. The `first` stages go before all others."""
    feedback, recorded = context.instrumentation.feedback, recorded_cases(context.plan)
    admission = CorpusAdmission(context, feedbacks, can_replay) if feedbacks else None
    known: list[Stage] = []
    shared = None
    if admission:
        seeds = SeedStage(recorded)
        shared, from_other_run = ImportStage(Provenance.THIS_RUN, seeds), ImportStage(Provenance.OTHER_RUN, seeds)
        from_other_run.take(inherited)
        known += [seeds, shared, from_other_run]
    solutions = SolutionStage(feedback, admission) if context.settings.solve else None
    if solutions:
        known.append(solutions)
    plan = PlanStage(context, planned)
    own = [kind(context) for kind in STAGES if kind.applies(context)]
    call_users = [stage for stage in own if isinstance(stage, CallTraceStage)]
    follow_ups = [*first, CallTracer(recorded, call_users)] if call_users else first
    scheduler = Scheduler([*known, plan, *extra, *own], follow_ups, admission, feedback is FeedbackKind.EDGES)
    return RunStages(scheduler, plan, shared, solutions, is_plan_only=not (admission or own))
