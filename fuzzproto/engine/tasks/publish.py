"""Sends the coordinator what the worker has done and found since the last time."""

from collections.abc import Callable, Sequence

from fuzzproto.engine.clock import RunClock
from fuzzproto.engine.stats import StatsBuffer
from fuzzproto.engine.tasks.base import Task
from fuzzproto.execute.output import OutputMonitor
from fuzzproto.feedback.base import Feedback
from fuzzproto.feedback.replies import ReplyFeedback
from fuzzproto.stages.discovery_buffer import Discoveries
from fuzzproto.store.records import FeedbackStats, Logged
from fuzzproto.triage.index import FindingIndex


class Publisher(Task):
    def __init__(
        self,
        send: Callable[[object], None],
        clock: RunClock,
        stats: StatsBuffer,
        discoveries: Discoveries,
        feedbacks: Sequence[Feedback],
        index: FindingIndex,
        output: OutputMonitor,
    ) -> None:
        self._send, self._clock, self._stats, self._discoveries = send, clock, stats, discoveries
        self._feedbacks, self._index, self._output = feedbacks, index, output

    def publish(self) -> None:
        self._send(self._stats.take(self._clock.seconds, self._discoveries.take(), self._feedback_stats()))
        self._index.flush()
        if logged := self._output.take_logged():
            self._send(Logged(logged))

    tick = finish = publish

    def _feedback_stats(self) -> FeedbackStats:
        reached = max((feedback.reached for feedback in self._feedbacks), default=0)
        replies = next((feedback for feedback in self._feedbacks if isinstance(feedback, ReplyFeedback)), None)
        return FeedbackStats(reached, replies.take_transitions() if replies else {})
