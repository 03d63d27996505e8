"""Learns from the clean sessions what the client asks for, how long it rests, and whether it exits."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from fuzzproto.errors import JobError
from fuzzproto.execute.calibration import LEAST_PATIENCE, LEAST_STALL, Lessons
from fuzzproto.execute.clients.errand import Errand
from fuzzproto.execute.clients.runner import ClientCalibration, ClientRunner
from fuzzproto.execute.clients.stand import Stand
from fuzzproto.execute.executor import Result
from fuzzproto.process.server import last_words
from fuzzproto.process.target import ExitStatus
from fuzzproto.replay.link import Timing
from fuzzproto.replay.player import Outcome
from fuzzproto.session.model import Session

_START_UP = 30.0
_FIRST_REST = 1.5
_LATER_REST = 0.05
_LONG_REST = 0.5
_SLACK = 3
_CAREFUL_SECONDS = 4.0  # after this, the remaining sessions are not waited for long
_REPEATS = 2
_MOST_SESSIONS = 200


class Trial(NamedTuple):
    """One run of the client against a clean session."""

    errand: Errand
    result: Result
    exit_status: ExitStatus | None
    output: str
    lacked: str


def first_trial(stand: Stand, session: int = 0) -> Trial:
    rest = stand.settings.timeout or _FIRST_REST
    trial = _trial(stand, ClientCalibration(Timing(rest, 0, _START_UP), _START_UP, "", is_tentative=True), session)
    if not any(script.has_begun for script in trial.errand.scripts):
        raise JobError(_why_it_never_asked(stand, trial))
    return trial


def calibrate_client(stand: Stand, revise: bool) -> tuple[ClientCalibration, Lessons]:
    """With `revise`, what the client never asks for is marked as not to be sent."""
    playable = [number for number, moves in enumerate(stand.recording.clean) if moves][:_MOST_SESSIONS]
    first = first_trial(stand, playable[0])
    if (failure := first.result.failure) and failure.kind.is_fatal:
        raise JobError(
            f"the client failed on the clean conversation, before any fuzzing ({failure.what}); "
            f"fix that first{last_words(first.output)}"
        )
    for complaint in stand.journal.excuse(first.output):
        stand.note(f"the client complains on the clean conversation too ({complaint.what}), so that is no finding")
    known = _conclude(stand, [first])
    wary = replace(known, timing=replace(known.timing, reply=max(known.timing.reply, _LATER_REST)))
    repeats = [_trial(stand, wary, playable[0]) for _ in range(_REPEATS)]
    trials, is_modelled = repeats[-1:], stand.recording.is_modelled
    hurry_at = time.monotonic() + _CAREFUL_SECONDS * (not is_modelled)
    patient = replace(known, timing=replace(known.timing, reply=stand.settings.timeout or _FIRST_REST))
    trials += [_trial(stand, patient if time.monotonic() < hurry_at else wary, session) for session in playable[1:]]
    for trial in trials:
        stand.machine.unasked.update(turn.cue for turn in trial.errand.serving.pending if turn.cue)
    known = _conclude(stand, [first, *repeats, *trials * (not is_modelled)])
    _warn(stand, known, repeats[-1])
    for trial in (trial for trial in trials if trial.lacked):
        stand.note(
            f"even without a mutation, session {trial.errand.serving.case.session + 1} is unproven: {trial.lacked}"
        )
    lessons = Lessons()
    if revise:
        lessons.failures += [(each.result.failure, each.errand.serving.case) for each in trials if each.result.failure]
        _leave_out_the_unreached(stand, trials, lessons)
    return known, lessons


def _trial(stand: Stand, known: ClientCalibration, session: int) -> Trial:
    runner, errand = ClientRunner(stand, known, lambda: False), Errand(stand, stand.machine.clean_case(session))
    result, exit_status = runner.send(errand)
    output = result.failure.output if result.failure else stand.journal.tail()
    return Trial(errand, result, exit_status, output, runner.lacked)


def _conclude(stand: Stand, trials: Sequence[Trial]) -> ClientCalibration:
    assert stand.client
    errands, exit_status = [trial.errand for trial in trials], trials[0].exit_status
    rest = stand.settings.timeout or _SLACK * max(
        trial.errand.longest_rest(bool(trial.exit_status and exit_status)) for trial in trials
    )
    stall = max(LEAST_STALL, 2 * _SLACK * max(errand.longest_work for errand in errands))
    waiting = f"has been idle for {rest * 1000:.0f} ms" if rest >= 0.001 else "is idle"
    return ClientCalibration(
        timing=Timing(rest, 0, stall),
        patience=max(LEAST_PATIENCE, 4 * stall, 2 * _SLACK * max(errand.start_up for errand in errands)),
        silence=f"the client {'is judged by its exit, and ' * bool(exit_status)}is stopped once it {waiting}",
        one_shot=bool(exit_status),
        good_exit=exit_status.code if exit_status and not stand.machine.recording.is_modelled else 0,
        usual=stand.client.whole_usage(),
    )


def _warn(stand: Stand, known: ClientCalibration, trial: Trial) -> None:
    if trial.lacked:
        raise JobError(
            f"the clean conversation went through, but {trial.lacked}; check that option{last_words(trial.output)}"
        )
    if trial.exit_status and trial.exit_status.code:
        ending, words = f"the client ends with {trial.exit_status} on the clean conversation", last_words(trial.output)
        if not known.good_exit and not any(script.is_understood for script in trial.errand.scripts):
            raise JobError(f"{ending}, and speaks another protocol; for TLS, give --listen tls://...{words}")
        stand.note(f"{ending}, {'so that counts as success' if known.good_exit else 'so it may take little'}{words}")
    if known.timing.reply > _LONG_REST and not stand.settings.timeout:
        stand.note(f"the client pauses, so a case can take {known.timing.reply:.1f} s; a lower --timeout goes faster")


def _leave_out_the_unreached(stand: Stand, trials: Sequence[Trial], lessons: Lessons) -> None:
    """Also the sessions on which the client fails as they are, since every case of those would."""
    sessions = list(stand.recording.sessions)
    whole = {answer for trial in trials if not trial.errand.serving.pending for answer in _answers(stand, trial)}
    for trial in trials:
        serving = trial.errand.serving
        unreached = [move for turn in serving.pending for move in turn.moves]
        is_fatal = trial.result.outcome in (Outcome.CRASHED, Outcome.HUNG)
        is_redundant = serving.pending and _answers(stand, trial) <= whole and not stand.recording.is_modelled
        moves = serving.case.moves if is_fatal or is_redundant else unreached
        sessions[serving.case.session] = _unsent(sessions[serving.case.session], {move.leg for move in moves})
    before = sum(map(len, stand.recording.clean))
    stand.take_sessions(sessions)
    if not (left := sum(map(len, stand.recording.clean))):
        raise JobError("the client asks for nothing that the recording answers; record this very command")
    if left < before and not stand.recording.is_modelled:
        lessons.changes.append(f"the client never asks for {before - left} of the {before} recorded answers")


def _answers(stand: Stand, trial: Trial) -> set[bytes]:
    """Those that the client took."""
    serving = trial.errand.serving
    taken = set(serving.case.moves).difference(*(turn.moves for turn in serving.pending))
    return {stand.recording.flat_legs[move.session][move.leg].recorded for move in taken}


def _unsent(session: Session, legs: set[int]) -> Session:
    marked = (replace(leg, send=False) if number in legs else leg for number, leg in enumerate(session.legs))
    return replace(session, legs=tuple(marked))


def _why_it_never_asked(stand: Stand, trial: Trial) -> str:
    ending = f"ended with {trial.exit_status}" if trial.exit_status else "went idle"
    if trouble := stand.host.trouble:
        problem = f"{ending}, and {trouble}; have it accept any certificate, or give one that it trusts with --cert"
    elif trial.errand.scripts:
        problem = f"connected, but {ending} without a request; if it is only slow, raise --timeout"
    else:
        problem = f"{ending} without reaching {stand.endpoint}; check its command"
    return f"the client {problem}{last_words(trial.output)}"
