"""Learns from the clean sessions what a server answers, how fast, and how to tell that it has nothing to say."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from fuzzproto.calibrate.declined_tls import without_declined_tls
from fuzzproto.calibrate.diagnosis import Diagnosis, silence_error
from fuzzproto.calibrate.dry_run import DryRunResult, cautious_timing, divergences, dry_run, has_died, slowest_wait
from fuzzproto.calibrate.echoes import EchoRepair, repair_echoes
from fuzzproto.calibrate.reach import SessionReach, reach_of, session_reach
from fuzzproto.calibrate.result import Calibration
from fuzzproto.calibrate.timers import learn_timers
from fuzzproto.errors import JobError, NoAnswer
from fuzzproto.execute.context import LONGEST_OUTAGE
from fuzzproto.execute.error_reports import own_error_reports
from fuzzproto.execute.profile import LEAST_PATIENCE, LEAST_STALL, Profile, defects_in
from fuzzproto.execute.servers.context import PlayOptions, ServerContext
from fuzzproto.process.server import last_words
from fuzzproto.process.target import Usage
from fuzzproto.replay.player import GREETING, Outcome
from fuzzproto.replay.recording import Recording
from fuzzproto.replay.reply import Reply
from fuzzproto.session.case import Case, clean_case
from fuzzproto.session.text import counted
from fuzzproto.transport.player_connection import Timing

_CAREFUL_SECONDS = 4.0  # after this, each remaining session is played once, and briskly
_MOST_SECONDS = 10.0  # and after this, the remaining sessions are taken to go as recorded
_REPEATS = 4
_MUTE_SESSIONS = 3  # before the target counts as never answering
_WARNINGS_SHOWN = 3
_SLACK = 4  # a reply may take this many times as long as its slowest clean one
_LEAST_TIMEOUT = 0.005
_MOST_DELAYED, _DELAYED_AT_MOST_ONE_IN = 2, 4  # replies of a session


def calibrate_server(context: ServerContext, recording: Recording, revise: bool) -> Calibration:
    """The profile's recording has the live target's replies. With `revise`, sessions that diverge are repaired too."""
    _bring_up(context, recording)
    learn_timers(context, recording)
    calibrator = _ServerCalibrator(context, recording, revise)
    deadline = time.monotonic() + _MOST_SECONDS
    for session in range(len(recording.sessions)):
        if session >= _MUTE_SESSIONS and time.monotonic() > deadline:
            calibrator.assume_recorded(range(session, len(recording.sessions)))
            break
        calibrator.learn(session)
    return calibrator.conclude()


class _ServerCalibrator:
    def __init__(self, context: ServerContext, recording: Recording, revise: bool) -> None:
        self._context, self._recording, self._revise = context, recording, revise
        self._timeout = context.settings.timeout
        self._hurry_at = time.monotonic() + _CAREFUL_SECONDS
        self._expects_answers = any(recording.replies)
        self._has_answered = False
        is_near = context.local_process is not None and not context.transport.byte_time
        self._idle_means_silence = is_near and self._timeout is None
        self._results: list[DryRunResult] = []
        self._divergences: list[str] = []
        self._changes: list[str] = []
        self._diagnosis = Diagnosis(context)
        self._reaches: list[SessionReach] = []

    def learn(self, session: int) -> None:
        is_hurried = self._has_answered and time.monotonic() > self._hurry_at
        timing = cautious_timing(self._timeout)
        if is_hurried:
            brisk = self._timeout or max(0.05, 10 * slowest_wait(self._results[:50]))
            timing = replace(timing, reply=brisk, pause=0.002)
        first = self._dry_run(session, timing)
        is_last_chance = session + 1 >= min(_MUTE_SESSIONS, len(self._recording.sessions))
        is_explained = any(exchange.verdict for exchange in first.exchanges.values())
        is_mute = self._expects_answers and is_last_chance and not first.answered and not is_explained
        if not self._has_answered and (is_mute or (first.failed_to_open and self._context.transport.is_encrypted)):
            raise silence_error(self._context, self._recording, session, first)
        if self._revise:
            self._recording, first = without_declined_tls(self._context, self._recording, session, first, timing)
        if self._revise and not is_hurried:
            self._recording, first, changes = self._repaired(session, first, timing)
            label = f"session {session + 1}: " if len(self._recording.sessions) > 1 else ""
            self._changes += [label + change for change in changes]
        recorded = self._recording.replies[session]
        self._expect(session, recorded, [first])
        later = []
        if first.answered and not is_hurried:  # what is left to wait for has come once, so these are quick
            later = [self._dry_run(session, timing, thorough=repeat == 0) for repeat in range(_REPEATS)]
        self._diagnosis.learn(session, recorded, first)
        self._reaches.append(session_reach(self._recording, session, recorded, [first, *later]))
        self._note_divergence(session, recorded, first, later)
        if later:  # the first dry run may have changed the target for good
            self._expect(session, recorded, later)
        self._results += [first, *later]
        self._has_answered = self._has_answered or bool(first.answered)
        if self._idle_means_silence:
            self._idle_means_silence = first.settled and self._answers_before_idle(session, timing, len(later) or 1)

    def assume_recorded(self, sessions: range) -> None:
        timeout = self._timeout or max(_LEAST_TIMEOUT, _SLACK * slowest_wait(self._results))
        for session in sessions:
            replies = {leg: replace(reply, timeout=timeout) for leg, reply in self._recording.replies[session].items()}
            self._recording = self._recording.with_replies(session, replies)
        self._context.note(
            f"there was no time to replay {counted(len(sessions), 'session')}, from number {sessions.start + 1} on, "
            "before the first case; they are compared with their recorded replies"
        )

    def conclude(self) -> Calibration:
        context = self._context
        for divergence in self._divergences[:_WARNINGS_SHOWN]:
            context.note(f"the replay diverges at {divergence}")
        if (more := len(self._divergences) - _WARNINGS_SHOWN) > 0:
            context.note(f"{more} more sessions diverge; 'fuzzproto replay' shows where")
        usual = dict.fromkeys(own_error_reports(context.output.take().new, context.settings.log_pattern))
        for report in usual:
            context.note(
                f"the target complains on the recorded conversation too ({report.what}), so that is no finding"
            )
        if context.process and context.process.exit_status():
            context.launch()
        return Calibration(replace(self._profile(), usual_reports=frozenset(usual)), self._changes)

    def _dry_run(self, session: int, timing: Timing, thorough: bool = True) -> DryRunResult:
        context = self._context
        result = dry_run(context, self._recording, session, PlayOptions(timing, thorough=thorough))
        if has_died(context, result):
            is_by_handshake = context.transport.is_encrypted and result.failed_to_open
            raise (NoAnswer if is_by_handshake else JobError)(
                f"the target died with {result.exit_status} on the recorded conversation, before any fuzzing; "
                f"fix that first, or mark the leg 'send: false' in a session file{last_words(context.output.recent())}"
            )
        return result

    def _repaired(self, session: int, first: DryRunResult, timing: Timing) -> EchoRepair:
        """A fresh target often issues the very handle that it did in the recording, so only a second run diverges."""
        context, recording = self._context, self._recording
        if not first.answered or divergences(recording.replies[session], first):
            return repair_echoes(context, recording, session, first, timing)
        second = self._dry_run(session, replace(timing, reply=max(0.2, 10 * slowest_wait([first]))), thorough=False)
        repair = repair_echoes(context, recording, session, second, timing)
        return repair if repair.changes else repair._replace(result=first)

    def _expect(self, session: int, recorded: Mapping[int, Reply], results: Sequence[DryRunResult]) -> None:
        """Puts the live replies in the place of the recorded ones."""
        replies = {}
        for leg in sorted(results[0].answered):
            reply = recorded[leg].like([result.answer(leg) for result in results if result.answer(leg)])
            slowest = max(result.waits.get(leg, 0.0) for result in results)
            replies[leg] = replace(
                reply,
                packets=results[0].exchanges[leg].packets if reply.packets else 0,
                timeout=self._timeout or max(_LEAST_TIMEOUT, _SLACK * slowest),
            )
        self._recording = self._recording.with_replies(session, replies)

    def _note_divergence(
        self, session: int, recorded: Mapping[int, Reply], first: DryRunResult, later: Sequence[DryRunResult]
    ) -> None:
        recording = self._recording
        found = divergences(recorded, first, later) or divergences(recorded, later[-1] if later else first, later)
        # A model only guesses at what the replies say.
        if divergence := next((each for each in found if each.is_certain or not recording.is_modelled), None):
            cause = self._diagnosis.cause(recording, session, recorded, [first, *later])
            leg = recording.name(session, divergence.leg)
            self._divergences.append(f"{leg}: {divergence.problem}" + (f". Likely cause: {cause}" if cause else ""))

    def _answers_before_idle(self, session: int, timing: Timing, times: int) -> bool:
        """Most replies must. The greeting, the farewell and a few others may come from a timer, and are marked so."""
        options, passed = PlayOptions(timing, idle_means_silence=True), 0
        room = min(_MOST_DELAYED, len(self._recording.replies[session]) // _DELAYED_AT_MOST_ONE_IN)
        while passed < times:
            replies = dict(self._recording.replies[session])
            answered = dry_run(self._context, self._recording, session, options).answered
            if (missed := min(replies.keys() - answered, default=None)) is None:
                passed += 1
                continue
            reply = replies.pop(missed)
            is_farewell = bool(replies.keys() - {GREETING}) and self._is_farewell(session, missed, timing)
            room -= not (is_farewell or (missed == GREETING and replies))
            if reply.is_delayed or room < 0:
                return False
            without = self._recording.with_replies(session, replies)
            if is_farewell and self._seconds_between(without, session, options) < reply.timeout / _SLACK / 2:
                self._recording = without  # the server only waits for us to hang up, and each case would wait too
            else:
                delayed = {**self._recording.replies[session], missed: replace(reply, is_delayed=True)}
                self._recording = self._recording.with_replies(session, delayed)
        return True

    def _is_farewell(self, session: int, leg: int, timing: Timing) -> bool:
        """Whether it is the last of several legs, and the server hangs up after its reply."""
        moves = self._recording.clean[session]
        if leg != moves[-1].leg or len(moves) < _DELAYED_AT_MOST_ONE_IN:
            return False
        player, _ = self._context.play(self._recording, clean_case(session, moves + moves[-1:]), PlayOptions(timing))
        return bool(player.exchanges) and player.exchanges[-1].outcome in (Outcome.CLOSED, Outcome.RESET)

    def _seconds_between(self, recording: Recording, session: int, options: PlayOptions) -> float:
        """From the end of one conversation to that of the next."""
        dry_run(self._context, recording, session, options)
        started = time.monotonic()
        dry_run(self._context, recording, session, options)
        return time.monotonic() - started

    def _profile(self) -> Profile:
        recording, results, transport = self._recording, self._results, self._context.transport
        slowest, markers = slowest_wait(results), self._context.markers
        waits = sorted(wait for result in results for wait in result.waits.values()) or [0.0]
        sizes = (len(exchange.received) for result in results for exchange in result.exchanges.values())
        on_the_line = max(sizes, default=0) * transport.byte_time
        stall = max(LEAST_STALL, 2 * _SLACK * slowest, _SLACK * on_the_line, self._timeout or 0.0)
        one_shot = transport.process_per_connection or any(result.exit_status for result in results)
        if self._idle_means_silence:
            timing, silence = Timing(stall, stall, stall), "a leg counts as unanswered once the target is idle"
        else:
            timing = Timing(0.0, max(0.002, min(0.05, 2 * waits[len(waits) // 2])), stall)
            longest = max((reply.timeout for replies in recording.replies for reply in replies.values()), default=0)
            silence = f"waiting up to {longest * 1000:.0f} ms for a reply" if longest else "no replies expected"
        return Profile(
            recording,
            timing,
            patience=max(LEAST_PATIENCE, 4 * stall),
            silence=silence,
            usual_usage=Usage(max(each.usage.memory for each in results), max(each.usage.cpu for each in results)),
            usual_defects=defects_in(each for result in results for each in result.exchanges.values()),
            useless_markers=markers.unwatched | markers.take() if markers else frozenset(),
            tells_clients_apart=not transport.is_exclusive,
            one_shot=one_shot,
            exits_freely=transport.process_per_connection,
            probe=_shortest_probe(recording),
            answers=any(recording.replies),
            settles=one_shot or all(result.settled for result in results[-_REPEATS:]),
            idle_means_silence=self._idle_means_silence,
            slowest_reply=slowest,
            reach=reach_of(self._reaches),
        )


def _bring_up(context: ServerContext, recording: Recording) -> None:
    """A device may still be down from an earlier run."""
    deadline, has_restarted = time.monotonic() + LONGEST_OUTAGE, False
    options = PlayOptions(cautious_timing(context.settings.timeout))
    while context.settings.restart and time.monotonic() < deadline:
        player, _ = context.play(recording, clean_case(0, recording.clean[0]), options)
        has_spoken = any(exchange.received for exchange in player.exchanges)
        if has_spoken or player.outcome not in (Outcome.REFUSED, Outcome.UNANSWERED):
            break
        if not has_restarted:
            context.note(f"{context.transport} does not answer; restarting it")
            context.run_restart_command()
            has_restarted = True
        time.sleep(0.1)
    context.output.skip()
    problem, output = context.run_health_command()
    if problem:
        raise JobError(f"the health check {problem} before any fuzzing; check --health{last_words(output)}")


def _shortest_probe(recording: Recording) -> Case:
    """The fewest moves that get an answer to one of them."""
    probes = []
    for session, replies in enumerate(recording.replies):
        if replies:
            first_answered = min(replies.keys() - {GREETING}, default=GREETING)
            probes.append((session, tuple(move for move in recording.clean[session] if move.leg <= first_answered)))
    session, moves = min(probes, key=lambda probe: len(probe[1]) or math.inf, default=(0, recording.clean[0]))
    return Case((moves,), session, recording.clean[session][0].leg, "health-check")
