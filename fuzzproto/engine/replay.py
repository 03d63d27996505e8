"""The job behind `replay`: play each session unchanged, and compare the answers with the recording."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fuzzproto.engine.worker import Channel
from fuzzproto.execute.harness import TargetSettings, last_words, open_harness
from fuzzproto.execute.rehearsal import Divergence, cautious_timing, divergences, rehearse, silence_error
from fuzzproto.replay.player import Exchange
from fuzzproto.session.model import Session


class Replayed(NamedTuple):
    session: int
    exchanges: dict[int, Exchange]
    divergences: list[Divergence]
    death: str

    @property
    def diverged(self) -> bool:
        return bool(self.divergences or self.death)


@dataclass(frozen=True, slots=True)
class ReplayJob:
    sessions: Sequence[Session]
    target: TargetSettings

    def run(self, channel: Channel) -> None:
        with open_harness(self.sessions, self.target, channel.note) as harness:
            timing, process = cautious_timing(harness), harness.process
            ever_answered = False
            for session, recorded in enumerate(harness.recording.replies):
                take = rehearse(harness, session, timing)
                death = f"{take.death}{last_words(process)}" if process and take.death and take.death.code else ""
                ever_answered = ever_answered or bool(take.answered or death)
                if recorded and not ever_answered and session + 1 == len(self.sessions):
                    raise silence_error(harness, take)
                found = divergences(recorded, take, [])
                if any(item.answered for item in found) and not death:  # it may only be a value that is new each time
                    found = divergences(recorded, take, [rehearse(harness, session, timing) for _ in range(2)])
                channel.send(Replayed(session, take.exchanges, found, death))
