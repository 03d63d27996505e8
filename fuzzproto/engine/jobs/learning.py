"""Outside a run, lets the oracles learn again what they knew when they made their findings."""

from collections.abc import Sequence
from contextlib import suppress

from fuzzproto.calibrate.prepare import PreparedTarget
from fuzzproto.errors import JobError
from fuzzproto.execute.executor import TargetLost
from fuzzproto.execute.observation import Steps
from fuzzproto.mutate.index import MutationIndex
from fuzzproto.mutate.sites import Seeds
from fuzzproto.triage.finding import FindingRecord


def learn_for(findings: Sequence[FindingRecord], target: PreparedTarget) -> None:
    recording, needed = target.executor.profile.recording, {finding.oracle for finding in findings}
    seeds = Seeds(recording.sessions, recording.side, recording.datagrams, target.context.transport.largest_message)
    try:
        for oracle in target.oracles:
            if oracle.name in needed:
                _play(oracle.learn(MutationIndex(seeds, recording.flat_legs)), target)
    except TargetLost:
        raise JobError("the target failed before any finding was tried, and did not come back; restart it") from None


def _play(steps: Steps[None], target: PreparedTarget) -> None:
    with suppress(StopIteration):
        case = next(steps)
        while True:
            observation = target.executor.run(case)
            failure = target.oracles.judge(case, observation)
            if failure and failure.kind.needs_restart:
                target.executor.recover()
            case = steps.send(None if failure else observation)
