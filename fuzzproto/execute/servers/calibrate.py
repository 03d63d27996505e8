"""Learns from the clean sessions what the target answers, how fast, and how to tell that it has nothing to say."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace

from fuzzproto.errors import JobError
from fuzzproto.execute.calibration import LEAST_PATIENCE, LEAST_STALL, Calibration
from fuzzproto.execute.rig import LONGEST_OUTAGE
from fuzzproto.execute.servers.harness import Harness
from fuzzproto.execute.servers.mend import mend
from fuzzproto.execute.servers.rehearsal import (
    Take,
    cautious_timing,
    divergences,
    likely_cause,
    rehearse,
    silence_error,
)
from fuzzproto.process.server import last_words
from fuzzproto.process.target import Usage
from fuzzproto.replay.link import Timing
from fuzzproto.replay.player import GREETING, Outcome
from fuzzproto.replay.reply import Reply

_CAREFUL_SECONDS = 4.0  # after this, each remaining session is played once, and briskly
_REPEATS = 4
_MUTE_SESSIONS = 3  # before the target counts as never answering
_WARNINGS_SHOWN = 3
_SLACK = 4  # a reply may take this many times as long as its slowest clean one
_LEAST_TIMEOUT = 0.005


def calibrate(harness: Harness, revise: bool) -> Calibration:
    """Puts the live target's replies into the recording. With `revise` it also mends sessions that diverge."""
    recording, timeout = harness.recording, harness.settings.timeout
    hurry_at = time.monotonic() + _CAREFUL_SECONDS
    expected_answers = any(recording.replies)
    takes: list[Take] = []
    warnings: list[str] = []
    learned: list[str] = []
    watch = harness.program is not None and timeout is None
    _bring_up(harness)
    for session in range(len(recording.sessions)):
        answering = any(take.answered for take in takes)
        hurried = answering and time.monotonic() > hurry_at
        timing = cautious_timing(harness)
        if hurried:
            timing = replace(timing, reply=timeout or max(0.05, 10 * _slowest(takes[:50])), pause=0.002)
        first = _checked(harness, rehearse(harness, session, timing))
        if (
            expected_answers
            and not (answering or first.answered)
            and session + 1 >= min(_MUTE_SESSIONS, len(recording.sessions))
        ):
            raise silence_error(harness, session, first)
        if revise and not hurried:
            first, lessons = _mended(harness, session, first, timing)
            learned += [f"session {session + 1}: " * (len(recording.sessions) > 1) + lesson for lesson in lessons]
        recorded = recording.replies[session]
        _learn(harness, session, recorded, [first])
        # What is left to wait for has come once, so these are quick.
        turns = range(0 if hurried or not first.answered else _REPEATS)
        later = [_checked(harness, rehearse(harness, session, timing, thorough=not turn)) for turn in turns]
        diverged = divergences(recorded, first, later) or divergences(recorded, (later or [first])[-1], later)
        certain = [each for each in diverged if each.is_certain or not recording.is_modelled]  # a model only guesses
        for leg, problem, _ in certain[:1]:
            warnings.append(
                f"{recording.name(session, leg)}: {problem}. Likely cause: {likely_cause(harness, session, leg, later)}"
            )
        _learn(harness, session, recorded, later or [first])  # the first playing may have changed the target for good
        takes += [first, *later]
        watch = watch and first.settled and _answers_before_it_rests(harness, session, timing, len(later) or 1)
    _warn(harness, warnings)
    for complaint in harness.journal.excuse():
        harness.note(f"the target complains on the recorded conversation too ({complaint.what}), so that is no finding")
    if harness.process and harness.process.exit_status():
        harness.launch()
    return _conclude(harness, takes, watch, learned)


def _bring_up(harness: Harness) -> None:
    """A device may still be down from an earlier run."""
    deadline, restarted = time.monotonic() + LONGEST_OUTAGE, False
    while harness.settings.watch.restart and time.monotonic() < deadline:
        player, _ = harness.play(0, [harness.recording.clean[0]], cautious_timing(harness))
        if player.outcome not in (Outcome.REFUSED, Outcome.UNANSWERED) or any(
            item.received for item in player.exchanges
        ):
            break
        if not restarted:
            harness.note(f"{harness.endpoint} does not answer; restarting it")
            harness.restart_device()
            restarted = True
        time.sleep(0.1)
    harness.journal.skip()
    problem, output = harness.check_health()
    if problem:
        raise JobError(f"the health check {problem} before any fuzzing; check --health{last_words(output)}")


def _mended(harness: Harness, session: int, first: Take, timing: Timing) -> tuple[Take, list[str]]:
    """A fresh target often issues the very handle that it did in the recording, so only a second playing diverges."""
    if not first.answered or divergences(harness.recording.replies[session], first, []):
        return mend(harness, session, first, timing)
    second = rehearse(harness, session, replace(timing, reply=max(0.2, 10 * _slowest([first]))), thorough=False)
    take, lessons = mend(harness, session, _checked(harness, second), timing)
    return take if lessons else first, lessons


def _answers_before_it_rests(harness: Harness, session: int, timing: Timing, times: int) -> bool:
    expected = set(harness.recording.replies[session])
    return all(
        rehearse(harness, session, timing, watch=True, thorough=False).answered >= expected for _ in range(times)
    )


def _checked(harness: Harness, take: Take) -> Take:
    if take.exit_status and take.exit_status.code and harness.process:
        raise JobError(
            f"the target died with {take.exit_status} on the recorded conversation, before any fuzzing; "
            f"fix that first, or mark the leg 'send: false' in a session file{harness.last_words()}"
        )
    return take


def _slowest(takes: Sequence[Take]) -> float:
    return max((wait for take in takes for wait in take.waits.values()), default=0.0)


def _learn(harness: Harness, session: int, recorded: dict[int, Reply], takes: Sequence[Take]) -> None:
    replies = {}
    for leg in takes[0].answered:
        reply = recorded[leg].like([take.answer(leg) for take in takes if take.answer(leg)])
        slowest = max(take.waits.get(leg, 0.0) for take in takes)
        replies[leg] = replace(
            reply,
            packets=reply.packets and takes[0].exchanges[leg].packets,
            timeout=harness.settings.timeout or max(_LEAST_TIMEOUT, _SLACK * slowest),
        )
    harness.recording.replies[session] = replies


def _warn(harness: Harness, warnings: list[str]) -> None:
    for warning in warnings[:_WARNINGS_SHOWN]:
        harness.note(f"the replay diverges at {warning}. What follows is not tested in depth")
    if len(warnings) > _WARNINGS_SHOWN:
        harness.note(f"{len(warnings) - _WARNINGS_SHOWN} more sessions diverge; 'fuzzproto replay' shows where")


def _conclude(harness: Harness, takes: Sequence[Take], watch: bool, learned: list[str]) -> Calibration:
    recording, timeout = harness.recording, harness.settings.timeout or 0.0
    slowest = _slowest(takes)
    typical = sorted(wait for take in takes for wait in take.waits.values()) or [0.0]
    stall = max(LEAST_STALL, 2 * _SLACK * slowest, timeout)
    pause = max(0.002, min(0.05, 2 * typical[len(typical) // 2]))
    one_shot = any(take.exit_status for take in takes)
    probes = [
        (
            session,
            tuple(
                move
                for move in recording.clean[session]
                if move.leg <= min(replies.keys() - {GREETING}, default=GREETING)
            ),
        )
        for session, replies in enumerate(recording.replies)
        if replies
    ]
    longest = max((reply.timeout for replies in recording.replies for reply in replies.values()), default=0)
    waiting = f"waiting up to {longest * 1000:.0f} ms for a reply" if probes else "no replies expected"
    return Calibration(
        silence="a leg counts as unanswered once the target is idle" if watch else waiting,
        timing=Timing(stall, stall, stall) if watch else Timing(0.0, pause, stall),
        patience=max(LEAST_PATIENCE, 4 * stall),
        probe=min(probes, key=lambda probe: len(probe[1]) or math.inf, default=(0, recording.clean[0])),
        answers=bool(probes),
        settles=one_shot or all(take.settled for take in takes[-_REPEATS:]),
        watch=watch,
        usual=Usage(max(take.usage.memory for take in takes), max(take.usage.cpu for take in takes)),
        slowest=slowest,
        learned=learned,
        one_shot=one_shot,
    )
