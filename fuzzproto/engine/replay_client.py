"""The job behind `replay --listen`: answer one client unchanged, and see how it fares."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fuzzproto.engine.worker import Channel
from fuzzproto.errors import JobError
from fuzzproto.execute.clients.calibrate import first_trial
from fuzzproto.execute.clients.stand import Stand, open_stand
from fuzzproto.execute.clients.visitors import VisitorExecutor
from fuzzproto.execute.failure import TargetLost
from fuzzproto.execute.settings import TargetSettings
from fuzzproto.replay.player import Outcome
from fuzzproto.replay.transcript import Transcript, TranscriptEntry
from fuzzproto.session.model import Session, Side

_MOST_SESSIONS = 5  # that are tried, to find the one that this client plays


class Answered(NamedTuple):
    packets: Sequence[TranscriptEntry]
    outcome: Outcome
    ending: str = ""
    output: str = ""


@dataclass(frozen=True, slots=True)
class AnswerJob:
    sessions: Sequence[Session]
    target: TargetSettings

    def run(self, channel: Channel) -> None:
        with open_stand(self.sessions, self.target, channel.note) as stand:
            if stand.client:
                for session in range(1 if stand.recording.is_modelled else min(_MOST_SESSIONS, len(self.sessions))):
                    if (answered := _answer(stand, session)).outcome is Outcome.SUCCEEDED:
                        break
                channel.send(answered)
                return
            transcript = stand.transcript = Transcript(Side.SERVER)
            cases = list(map(stand.machine.clean_case, range(len(self.sessions))))
            try:
                outcome = VisitorExecutor(stand, lambda: False).serve(cases, announce_after=0).outcome
            except TargetLost:
                raise JobError(f"no client came to {stand.endpoint}; start it, or give its command after --") from None
            channel.send(Answered(transcript.packets, outcome))


def _answer(stand: Stand, session: int) -> Answered:
    transcript = stand.transcript = Transcript(Side.SERVER)
    trial = first_trial(stand, session)
    outcome, serving = trial.result.outcome, trial.errand.serving
    if not trial.result.failure and not (trial.exit_status and trial.exit_status.code):  # it owes no farewell
        outcome = serving.outcome if any(turn.moves for turn in serving.pending) else Outcome.SUCCEEDED
    return Answered(
        transcript.packets,
        outcome,
        f"ended with {trial.exit_status}" if trial.exit_status else "was stopped",
        trial.output,
    )
