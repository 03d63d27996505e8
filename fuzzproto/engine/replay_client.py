"""The job behind `replay --listen`: answer one client unchanged, and see how it fares."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fuzzproto.engine.worker import Channel
from fuzzproto.errors import JobError
from fuzzproto.execute.clients.calibrate import first_trial
from fuzzproto.execute.clients.stand import open_stand
from fuzzproto.execute.clients.visitors import VisitorExecutor
from fuzzproto.execute.failure import TargetLost
from fuzzproto.execute.settings import TargetSettings
from fuzzproto.replay.player import Outcome
from fuzzproto.replay.transcript import Packet, Transcript
from fuzzproto.session.model import Session, Side


class Answered(NamedTuple):
    packets: Sequence[Packet]
    outcome: Outcome
    ending: str = ""
    output: str = ""


@dataclass(frozen=True, slots=True)
class AnswerJob:
    sessions: Sequence[Session]
    target: TargetSettings

    def run(self, channel: Channel) -> None:
        with open_stand(self.sessions, self.target, channel.note) as stand:
            transcript = stand.transcript = Transcript(Side.SERVER)
            if stand.client:
                trial = first_trial(stand)
                is_judged = trial.death or trial.result.failure
                outcome = trial.result.outcome if is_judged else trial.errand.serving.outcome
                ending = f"ended with {trial.death}" if trial.death else "was stopped"
                channel.send(Answered(transcript.packets, outcome, ending, trial.output))
                return
            cases = list(map(stand.machine.clean_case, range(len(self.sessions))))
            try:
                outcome = VisitorExecutor(stand, lambda: False).serve(cases, announce_after=0).outcome
            except TargetLost:
                raise JobError(f"no client came to {stand.endpoint}; start it, or give its command after --") from None
            channel.send(Answered(transcript.packets, outcome))
