"""The cases of the plan, which need no feedback: the library, the cyclic sizes, random stacks and so on."""

from collections.abc import Iterable

from fuzzproto.config.values import FeedbackKind
from fuzzproto.session.case import Case
from fuzzproto.stages.base import QueueStage, StageContext

_SHARE_BESIDE_REPLIES = 4.0  # replies say less than coverage does, so the plan keeps more of the cases


class PlanStage(QueueStage):
    keeps_share = True

    def __init__(self, context: StageContext, cases: Iterable[Case]) -> None:
        super().__init__(cases=cases)
        self._plan = context.plan
        if context.instrumentation.feedback is FeedbackKind.REPLIES:
            self.share = _SHARE_BESIDE_REPLIES

    def lease(self, strategy: str, numbers: range) -> None:
        """In a campaign, the coordinator hands out the plan piece by piece."""
        self.add(self._plan.cases_of(strategy, numbers))
