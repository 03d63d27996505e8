"""When a clean session diverges, looks for the echoes that would repair it, and for those that break it."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from fuzzproto.calibrate.dry_run import DryRunResult, divergences, dry_run, has_died, slowest_wait
from fuzzproto.execute.servers.context import PlayOptions, ServerContext
from fuzzproto.infer.echo_tokens import add_echoes
from fuzzproto.infer.echoes import RepeatedValue
from fuzzproto.infer.live_echoes import changed_ranges, uses_of
from fuzzproto.infer.revise import with_tokens
from fuzzproto.replay.recording import Recording
from fuzzproto.session.model import Echo, Leg, Session, leaves, underived
from fuzzproto.session.text import quoted
from fuzzproto.transport.player_connection import Timing

_SECONDS = 5.0  # after which no further revision is tried
_MOST_ROUNDS = 6
_MOST_TRIALS = 6  # in a round


class EchoRepair(NamedTuple):
    recording: Recording
    result: DryRunResult  # of the session as it is now
    changes: list[str]


def repair_echoes(
    context: ServerContext, recording: Recording, session: int, first: DryRunResult, timing: Timing
) -> EchoRepair:
    """Keeps each revision with which fewer replies diverge."""
    deadline = time.monotonic() + _SECONDS
    changes: list[str] = []
    if not first.answered or has_died(context, first) or not divergences(recording.replies[session], first):
        return EchoRepair(recording, first, changes)
    brisk = replace(timing, reply=context.settings.timeout or max(0.2, 10 * slowest_wait([first])))

    def play(candidate: Recording) -> tuple[list[DryRunResult], int]:
        results = [dry_run(context, candidate, session, PlayOptions(brisk, thorough=True)) for _ in range(2)]
        return results, len(divergences(candidate.replies[session], results[0], results))

    results, fewest = play(recording)
    for _ in range(_MOST_ROUNDS):
        for legs, change in islice(_revisions(recording, session, results), _MOST_TRIALS if fewest else 0):
            if time.monotonic() > deadline:
                return EchoRepair(recording, first, changes)
            candidate = recording.with_legs(session, legs)
            trial, left = play(candidate)
            if left < fewest:
                recording, results, fewest, first = candidate, trial, left, trial[0]
                changes.append(change)
                break
        else:
            break
    return EchoRepair(recording, first, changes)


def _revisions(
    recording: Recording, number: int, results: Sequence[DryRunResult]
) -> Iterator[tuple[tuple[Leg, ...], str]]:
    session = recording.sessions[number]
    values = [uses for uses in _changing_values(recording, number, results) if add_echoes(session.legs, uses)]
    choices = [[uses] for uses in values]
    if len(values) > 1:  # all at once first, since a request may need two of them before it gets any further
        choices.insert(0, values)
    for chosen in choices:
        if legs := add_echoes(session.legs, [use for uses in chosen for use in uses]):
            yield legs, "; ".join(_describe(session, uses) for uses in chosen)
    ours = (session.legs[leg] for leg in session.sent_by(recording.side))
    for echo in dict.fromkeys(leaf.rule for leg in ours for leaf in leaves(leg.tokens) if isinstance(leaf.rule, Echo)):
        yield _without(session, echo), f"token {echo.token} of leg {echo.leg + 1} is not to be echoed"


def _without(session: Session, echo: Echo) -> tuple[Leg, ...]:
    return tuple(
        with_tokens(leg, lambda token: underived(token) if token.rule == echo and not token.frozen else token)
        for leg in session.legs
    )


def _changing_values(
    recording: Recording, session: int, results: Sequence[DryRunResult]
) -> Iterator[list[RepeatedValue]]:
    """For each value that is new in every reply, the places in which the recording repeats it."""
    messages = [flat.recorded for flat in recording.flat_legs[session]]
    for asked, reply in recording.replies[session].items():
        later = [move.leg for move in recording.clean[session] if move.leg > asked]
        for start, end in changed_ranges(reply.example, [result.answer(asked) for result in results]):
            for source, _ in reply.legs:  # a reply may consist of several legs
                if 0 <= start < len(messages[source]):
                    yield from filter(None, uses_of(messages, source, start, min(end, len(messages[source])), later))
                start, end = start - len(messages[source]), end - len(messages[source])


def _describe(session: Session, uses: Sequence[RepeatedValue]) -> str:
    source = uses[0].source
    value = quoted(session.legs[source].data[slice(*uses[0].origin)], 24)
    legs = ", ".join(dict.fromkeys(str(use.leg + 1) for use in uses))
    return f"{value} in leg {source + 1} changes, and is echoed in leg {legs}"
