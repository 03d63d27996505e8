"""The solver's job, which works on a copy of the target beside a fuzzing worker."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from fuzzproto.calibrate.prepare import prepared_target
from fuzzproto.config.values import FeedbackKind
from fuzzproto.engine.messages import SharedCases
from fuzzproto.engine.worker import JobPipe
from fuzzproto.execute.target_config import TargetConfig
from fuzzproto.session.model import Session
from fuzzproto.transport.ip import IpTransport

if TYPE_CHECKING:
    from fuzzproto.solve.explorer import Explorer

_STALL = 2.0  # seconds in which the corpus reaches no new block
_LONGEST_WAIT = 20.0  # for a stall
_NOT_FOR_THE_COPY = ("log", "log_pattern", "health", "beacon", "success_pattern", "check", "memory_limit", "cpu_limit")


@dataclass(frozen=True, slots=True)
class SolveJob:
    """Takes SharedCases, and sends SolverStats and Solution."""

    sessions: Sequence[Session]
    target: TargetConfig
    seed: int

    def run(self, channel: JobPipe) -> None:
        with explorer_on_a_copy(self.sessions, self.target, self.seed) as explorer:
            last_gain = last_attempt = time.monotonic()
            while True:
                wait = min(last_gain + _STALL, last_attempt + _LONGEST_WAIT) - time.monotonic()
                mail = channel.receive(max(0, wait) if explorer.worklist else None)
                if isinstance(mail, SharedCases):
                    for case in mail.cases:
                        last_gain = time.monotonic() if explorer.take(case) else last_gain
                else:
                    for news in explorer.explore():
                        channel.send(news)
                    last_attempt = time.monotonic()


@contextmanager
def explorer_on_a_copy(sessions: Sequence[Session], config: TargetConfig, seed: int) -> Iterator["Explorer"]:
    """The copy must not take the fuzzed target's ports, nor read its log."""
    from fuzzproto.solve.explorer import Explorer  # Triton is optional

    transport = config.transport
    has_fixed_port = bool(transport.port or (isinstance(transport, IpTransport) and transport.source))
    copy = replace(config, compared=None).with_settings(
        isolate=config.settings.isolate or has_fixed_port,
        feedback=FeedbackKind.BLOCKS,
        compare=None,
        trace_calls=False,
        fail_calls=False,
        **dict.fromkeys(_NOT_FOR_THE_COPY),
    )
    with prepared_target(sessions, copy, lambda _: None, lambda: False) as target:
        yield Explorer(target.executor, target.oracles, target.context.process, seed)
