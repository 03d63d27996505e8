"""Learns from the clean sessions what a client asks for, how long it pauses, and whether it exits."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from fuzzproto.calibrate.result import Calibration
from fuzzproto.errors import JobError, NoAnswer
from fuzzproto.execute.clients.client_run import ClientRun
from fuzzproto.execute.clients.context import ClientContext
from fuzzproto.execute.clients.spawned import SpawnedClientExecutor
from fuzzproto.execute.clients.watchdog import LEAST_QUIET
from fuzzproto.execute.error_reports import own_error_reports
from fuzzproto.execute.executor import PLAIN, RunOptions
from fuzzproto.execute.observation import Observation
from fuzzproto.execute.profile import LEAST_PATIENCE, LEAST_STALL, Profile, defects_in
from fuzzproto.extend.secrets import redacted
from fuzzproto.oracles.failure import Failure
from fuzzproto.oracles.registry import Oracles, final_outcome
from fuzzproto.process.server import last_words
from fuzzproto.process.target import ExitStatus
from fuzzproto.replay.player import Outcome
from fuzzproto.replay.recording import Recording
from fuzzproto.session.case import Case, clean_case
from fuzzproto.session.model import Session
from fuzzproto.transport.player_connection import Timing

_START_UP = 30.0  # seconds
_FIRST_IDLE, _LATER_IDLE, _LONG_IDLE = 1.5, 0.05, 0.5
_SLACK = 3
_CAREFUL_SECONDS = 4.0  # after this, the remaining sessions are not waited for long
_REPEATS = 2
_MOST_SESSIONS = 200
_EXTERNAL_TIMEOUT, _EXTERNAL_PAUSE, _EXTERNAL_STALL = 2.0, 0.02, 5.0


class ClientDryRun(NamedTuple):
    """One run of the client against a clean session."""

    case: Case
    run: ClientRun
    observation: Observation
    failure: Failure | None

    @property
    def exit_status(self) -> ExitStatus | None:
        return self.observation.target.exit_status

    @property
    def outcome(self) -> Outcome:
        return final_outcome(self.observation, self.failure)

    @property
    def output(self) -> str:
        return redacted(self.observation.target.output.recent)


class _DryRunner:
    def __init__(self, context: ClientContext, profile: Profile, idle: float) -> None:
        profile = replace(profile, timing=replace(profile.timing, reply=idle))
        self._executor = SpawnedClientExecutor(context, profile, lambda: False)
        self._oracles, self._clean = Oracles(context.settings, profile), profile.recording.clean

    def run(self, session: int, options: RunOptions = PLAIN) -> ClientDryRun:
        case = clean_case(session, self._clean[session])
        observation, run = self._executor.run_in_detail(case, options)
        return ClientDryRun(case, run, observation, self._oracles.judge(case, observation))


def external_client_profile(context: ClientContext, recording: Recording) -> Profile:
    """Nothing can be measured of clients that come when they like."""
    timeout = context.settings.timeout or _EXTERNAL_TIMEOUT
    # The next datagram from the same socket belongs to the next transaction, so there is nothing to linger for.
    timing = Timing(timeout, 0 if recording.datagrams else _EXTERNAL_PAUSE, max(_EXTERNAL_STALL, timeout))
    silence = f"waiting up to {timeout:g} s for a client's next request"
    return Profile(recording, timing, max(LEAST_QUIET, 2 * timeout), silence)


def first_dry_run(
    context: ClientContext, recording: Recording, session: int, options: RunOptions = PLAIN
) -> ClientDryRun:
    """With generous timeouts, since nothing is known of the client yet."""
    unknown = Profile(
        recording, Timing(0, 0, _START_UP), _START_UP, exits_freely=True, logs_tracebacks=True, may_reconnect=True
    )
    first = _DryRunner(context, unknown, context.settings.timeout or _FIRST_IDLE).run(session, options)
    if not first.run.has_asked:
        speaks_tls = "alert" in context.tls_problem
        raise (JobError if speaks_tls else NoAnswer)(_why_it_never_asked(context, first))
    return first


def calibrate_client(context: ClientContext, recording: Recording, revise: bool) -> Calibration:
    """With `revise`, what the client never asks for is marked as not to be sent."""
    playable = [number for number, moves in enumerate(recording.clean) if moves][:_MOST_SESSIONS]
    first = first_dry_run(context, recording, playable[0])
    if first.failure and first.failure.kind.is_fatal:
        raise JobError(
            f"the client failed on the clean conversation, before any fuzzing ({first.failure.what}); "
            f"fix that first{last_words(first.output)}"
        )
    usual = dict.fromkeys(own_error_reports(first.output, context.settings.log_pattern))
    for report in usual:
        context.note(f"the client complains on the clean conversation too ({report.what}), so that is no finding")
    profile = replace(_profile(context, recording, [first]), usual_reports=frozenset(usual))
    brisk = _DryRunner(context, profile, max(profile.timing.reply, _LATER_IDLE))
    long_pause = context.settings.timeout or _FIRST_IDLE
    patient = _DryRunner(context, profile, long_pause)
    repeats = [brisk.run(playable[0]) for _ in range(_REPEATS)]
    if len(repeats[-1].run.progress.pending) > len(first.run.progress.pending):
        repeats.append(patient.run(playable[0]))  # it may only have paused, as curl does in one FTP download of 100
    hurry_at = time.monotonic() + (0 if recording.is_modelled else _CAREFUL_SECONDS)
    by_session = repeats[-1:]
    for session in playable[1:]:
        by_session.append((patient if time.monotonic() < hurry_at else brisk).run(session))
    measured = [first, *repeats] if recording.is_modelled else [first, *repeats, *by_session]
    unasked = frozenset(answer.key for each in by_session for answer in each.run.progress.pending if answer.key)
    profile = replace(
        _profile(context, recording, measured), usual_reports=frozenset(usual), unasked=unasked, rare_pause=long_pause
    )
    _warn(context, profile, by_session)
    return _without_the_unreached(profile, by_session) if revise else Calibration(profile)


def _profile(context: ClientContext, recording: Recording, dry_runs: Sequence[ClientDryRun]) -> Profile:
    assert context.process
    status = dry_runs[0].exit_status
    longest_idle = max(each.run.longest_idle(has_exited=bool(each.exit_status and status)) for each in dry_runs)
    idle = context.settings.timeout or _SLACK * longest_idle
    stall = max(LEAST_STALL, 2 * _SLACK * max(each.run.longest_busy for each in dry_runs))
    stopped = (
        f"is stopped once it has been idle for {idle * 1000:.0f} ms" if idle >= 0.001 else "is stopped once it is idle"
    )
    return Profile(
        recording,
        Timing(idle, 0, stall),
        patience=max(LEAST_PATIENCE, 4 * stall, 2 * _SLACK * max(each.run.start_up for each in dry_runs)),
        silence=f"the client is judged by its exit, and {stopped}" if status else f"the client {stopped}",
        usual_usage=context.process.total_usage(),
        usual_defects=defects_in(exchange for each in dry_runs for exchange in each.run.exchanges),
        one_shot=bool(status),
        exits_freely=True,
        logs_tracebacks=True,
        may_reconnect=bool(status),
        good_exit=status.code if status and not recording.is_modelled else 0,
    )


def _warn(context: ClientContext, profile: Profile, by_session: Sequence[ClientDryRun]) -> None:
    first = by_session[0]
    words = last_words(first.output)
    if missing := first.observation.missing_evidence:
        raise JobError(f"the clean conversation went through, but {missing}; check that option{words}")
    if first.exit_status and first.exit_status.code:
        ending = f"the client ends with {first.exit_status} on the clean conversation"
        if not profile.good_exit and not any(script.is_understood for script in first.run.scripts):
            raise JobError(f"{ending}, and speaks another protocol; for TLS, give --listen tls://...{words}")
        context.note(
            f"{ending}, {'so that counts as success' if profile.good_exit else 'so it may take little'}{words}"
        )
    if profile.timing.reply > _LONG_IDLE and not context.settings.timeout:
        seconds = profile.timing.reply
        context.note(f"the client pauses, so a case can take {seconds:.1f} s; a lower --timeout goes faster")
    for each in by_session:
        if missing := each.observation.missing_evidence:
            context.note(f"even without a mutation, session {each.case.session + 1} is unproven: {missing}")


def _without_the_unreached(profile: Profile, by_session: Sequence[ClientDryRun]) -> Calibration:
    """Also leaves out the sessions on which the client fails as they are, since every case of those would."""
    recording = profile.recording
    sessions = list(recording.sessions)
    complete = [each for each in by_session if not each.run.progress.pending]
    covered = {answer for each in complete for answer in _answers_taken(recording, each)}
    for each in by_session:
        pending = each.run.progress.pending
        is_fatal = each.failure and each.failure.kind.is_fatal
        is_redundant = pending and _answers_taken(recording, each) <= covered and not recording.is_modelled
        unreached = each.case.moves if is_fatal or is_redundant else [move for left in pending for move in left.moves]
        sessions[each.case.session] = _unsent(sessions[each.case.session], {move.leg for move in unreached})
    revised = Recording(sessions, recording.side, recording.datagrams)
    before, left = sum(map(len, recording.clean)), sum(map(len, revised.clean))
    if not left:
        raise JobError("the client asks for nothing that the recording answers; record this very command")
    changes = []
    if left < before and not revised.is_modelled:
        changes.append(f"the client never asks for {before - left} of the {before} recorded answers")
    failures = [(each.case, each.failure) for each in by_session if each.failure]
    return Calibration(replace(profile, recording=revised), changes, failures=failures)


def _answers_taken(recording: Recording, dry_run: ClientDryRun) -> set[bytes]:
    taken = set(dry_run.case.moves).difference(*(answer.moves for answer in dry_run.run.progress.pending))
    return {recording.flat_legs[move.session][move.leg].recorded for move in taken}


def _unsent(session: Session, legs: set[int]) -> Session:
    marked = (replace(leg, send=False) if number in legs else leg for number, leg in enumerate(session.legs))
    return replace(session, legs=tuple(marked))


def _why_it_never_asked(context: ClientContext, dry_run: ClientDryRun) -> str:
    ending = f"ended with {dry_run.exit_status}" if dry_run.exit_status else "went idle"
    if context.tls_problem:
        remedy = context.transport.handshake_remedy(listening=True)
        problem = f"{ending}, and {context.tls_problem}; {remedy}"
    elif dry_run.run.scripts:
        problem = f"connected, but {ending} without a request; if it is only slow, raise --timeout"
    else:
        problem = f"{ending} without reaching {context.transport}; check its command"
    return f"the client {problem}{last_words(dry_run.output)}"
