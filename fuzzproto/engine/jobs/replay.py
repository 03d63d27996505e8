"""The job behind `replay`: the dry runs that calibration begins with, for the user to see."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from fuzzproto.calibrate.alternatives import with_alternatives
from fuzzproto.calibrate.client import ClientDryRun, external_client_profile, first_dry_run
from fuzzproto.calibrate.declined_tls import without_declined_tls
from fuzzproto.calibrate.diagnosis import Diagnosis, silence_error
from fuzzproto.calibrate.dry_run import Divergence, cautious_timing, divergences, dry_run, has_died
from fuzzproto.calibrate.echoes import repair_echoes
from fuzzproto.engine.worker import JobPipe
from fuzzproto.errors import JobError
from fuzzproto.execute.clients.context import ClientContext
from fuzzproto.execute.clients.external import ExternalClientExecutor
from fuzzproto.execute.executor import RunOptions, TargetLost
from fuzzproto.execute.profile import LEAST_PATIENCE
from fuzzproto.execute.servers.context import PlayOptions, ServerContext
from fuzzproto.execute.target_config import TargetConfig
from fuzzproto.process.server import last_words
from fuzzproto.replay.player import Exchange, Outcome
from fuzzproto.replay.recording import Recording
from fuzzproto.replay.transcript import Transcript
from fuzzproto.session.case import clean_case
from fuzzproto.session.model import Session, Side

_MOST_SESSIONS = 5  # that are tried, to find the one that a client plays


class ServerReplay(NamedTuple):
    session: int
    exchanges: dict[int, Exchange]
    divergences: list[Divergence]
    death: str
    cause: str
    learned: list[str]
    sent: list[int]  # the legs; a switch to TLS that the target declines is not among them

    @property
    def went_well(self) -> bool:
        return not (self.divergences or self.death)


class ClientReplay(NamedTuple):
    packets: Transcript
    outcome: Outcome
    ending: str = ""
    output: str = ""

    @property
    def went_well(self) -> bool:
        return self.outcome is Outcome.SUCCEEDED


@dataclass(frozen=True, slots=True)
class ReplayJob:
    """Sends a ServerReplay for each session, or one ClientReplay."""

    sessions: Sequence[Session]
    target: TargetConfig

    def run(self, channel: JobPipe) -> None:
        recording = Recording(self.sessions, self.target.side, self.target.transport.datagrams)

        def begin(config: TargetConfig, resources: ExitStack) -> Iterable[ServerReplay | ClientReplay]:
            if config.side is Side.SERVER:
                return [_to_client(ClientContext(config, self.sessions, channel.note, resources), recording)]
            return _once_answered(_to_server(ServerContext(config, self.sessions, channel.note, resources), recording))

        with ExitStack() as resources:
            for replay in with_alternatives(begin, self.sessions, self.target, channel.note, resources):
                channel.send(replay)


def _once_answered(replays: Iterator[ServerReplay]) -> Iterable[ServerReplay]:
    """Plays up to the first answer at once. Until then, another way to reach the target may have to be tried."""
    played = []
    for replay in replays:
        played.append(replay)
        if any(exchange.received for exchange in replay.exchanges.values()):
            break
    return chain(played, replays)


def _to_server(context: ServerContext, recording: Recording) -> Iterator[ServerReplay]:
    options = PlayOptions(cautious_timing(context.settings.timeout), thorough=True)
    has_answered, diagnosis = False, Diagnosis(context)
    for session in range(len(recording.sessions)):
        first, learned = dry_run(context, recording, session, options, LEAST_PATIENCE), list[str]()
        if not recording.is_modelled:
            recording, first = without_declined_tls(context, recording, session, first, options.timing)
            recording, first, learned = repair_echoes(context, recording, session, first, options.timing)
        recorded = recording.replies[session]
        death = f"{first.exit_status}{last_words(context.output.recent())}" if has_died(context, first) else ""
        has_answered = has_answered or bool(first.answered or death)
        if recorded and not has_answered and session + 1 == len(recording.sessions):
            raise silence_error(context, recording, session, first)
        found, later = divergences(recorded, first), []
        if recording.is_modelled:  # a model only guesses at what the replies say
            unanswered = {recorded[leg].first_leg for leg in recorded.keys() - first.answered}
            found = [each for each in found if each.is_certain or each.leg in unanswered]
        elif found and first.answered and not death:  # it may only be a value that is new each time
            later = [dry_run(context, recording, session, options) for _ in range(2)]
            found = divergences(recorded, first, later)
        diagnosis.learn(session, recorded, first)
        cause = diagnosis.cause(recording, session, recorded, [first, *later]) if found else ""
        sent = recording.sessions[session].sent_by(Side.CLIENT)
        yield ServerReplay(session, first.exchanges, found, death, cause, learned, sent)


def _to_client(context: ClientContext, recording: Recording) -> ClientReplay:
    if context.process:
        for session in range(1 if recording.is_modelled else min(_MOST_SESSIONS, len(recording.sessions))):
            replay = _client_replay(first_dry_run(context, recording, session, RunOptions(transcript=True)))
            if replay.went_well:
                break
        return replay
    executor = ExternalClientExecutor(context, external_client_profile(context, recording), lambda: False)
    try:
        cases = [clean_case(session, moves) for session, moves in enumerate(recording.clean)]
        observation = executor.run_any(cases, announce_after=0)
    except TargetLost:
        raise JobError(f"no client came to {context.transport}; start it, or give its command after --") from None
    return ClientReplay(observation.transcript, observation.outcome)


def _client_replay(result: ClientDryRun) -> ClientReplay:
    status, progress, outcome = result.exit_status, result.run.progress, result.outcome
    if not result.failure and not (status and status.code):  # it need not make the recording's last request
        outcome = progress.outcome if any(answer.moves for answer in progress.pending) else Outcome.SUCCEEDED
    ending = f"ended with {status}" if status else "was stopped"
    return ClientReplay(result.observation.transcript, outcome, ending, result.output)
