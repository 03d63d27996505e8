"""The job behind `replay`: play each session unchanged, and compare the answers with the recording."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fuzzproto.engine.worker import Channel
from fuzzproto.execute.servers.harness import open_harness
from fuzzproto.execute.servers.mend import mend
from fuzzproto.execute.servers.rehearsal import (
    Divergence,
    cautious_timing,
    divergences,
    likely_cause,
    rehearse,
    silence_error,
)
from fuzzproto.execute.settings import TargetSettings
from fuzzproto.replay.player import Exchange
from fuzzproto.session.model import Session


class Replayed(NamedTuple):
    session: int
    exchanges: dict[int, Exchange]
    divergences: list[Divergence]
    exit_status: str
    cause: str
    learned: list[str]

    @property
    def diverged(self) -> bool:
        return bool(self.divergences or self.exit_status)


@dataclass(frozen=True, slots=True)
class ReplayJob:
    sessions: Sequence[Session]
    target: TargetSettings

    def run(self, channel: Channel) -> None:
        with open_harness(self.sessions, self.target, channel.note) as harness:
            timing = cautious_timing(harness)
            ever_answered = False
            for session in range(len(self.sessions)):
                take, learned = rehearse(harness, session, timing), list[str]()
                if not harness.recording.is_modelled:
                    take, learned = mend(harness, session, take, timing)
                recorded = harness.recording.replies[session]
                exit_status = (
                    f"{take.exit_status}{harness.last_words()}" if take.exit_status and take.exit_status.code else ""
                )
                ever_answered = ever_answered or bool(take.answered or exit_status)
                if recorded and not ever_answered and session + 1 == len(self.sessions):
                    raise silence_error(harness, session, take)
                found, later = divergences(recorded, take, []), []
                if harness.recording.is_modelled:  # a model only guesses at what the replies say
                    unanswered = {recorded[leg].legs[0][0] for leg in recorded.keys() - take.answered}
                    found = [each for each in found if each.is_certain or each.leg in unanswered]
                elif found and take.answered and not exit_status:  # it may only be a value that is new each time
                    later = [rehearse(harness, session, timing) for _ in range(2)]
                    found = divergences(recorded, take, later)
                cause = likely_cause(harness, session, found[0].leg, later) if found else ""
                channel.send(Replayed(session, take.exchanges, found, exit_status, cause, learned))
