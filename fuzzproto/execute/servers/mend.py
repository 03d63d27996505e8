"""When a clean session diverges, looks for the echoes that would mend it, and for those that break it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from fuzzproto.execute.servers.harness import Harness
from fuzzproto.execute.servers.rehearsal import Take, divergences, rehearse
from fuzzproto.infer.echo_tokens import add_echoes
from fuzzproto.infer.echoes import RepeatedValue
from fuzzproto.infer.live_echoes import changed_ranges, uses_of
from fuzzproto.infer.revise import underived, with_tokens
from fuzzproto.replay.link import Timing
from fuzzproto.session.model import Echo, Leg, Session, leaves
from fuzzproto.session.text import quoted

_MOST_ROUNDS = 6
_MOST_TRIALS = 6  # in a round


def mend(harness: Harness, session: int, first: Take, timing: Timing) -> tuple[Take, list[str]]:
    """Revises the recording where that gets it further. Returns a take of the result, and what was learned."""
    recording = harness.recording
    learned: list[str] = []
    if not first.answered or first.exit_status or not divergences(recording.replies[session], first, []):
        return first, learned
    brisk = replace(timing, reply=harness.settings.timeout or max(0.2, 10 * max(first.waits.values(), default=0)))

    def play() -> tuple[list[Take], int]:
        takes = [rehearse(harness, session, brisk) for _ in range(2)]
        return takes, len(divergences(recording.replies[session], takes[0], takes))

    takes, fewest = play()
    for _ in range(_MOST_ROUNDS):
        best = recording.sessions[session]
        for legs, lesson in islice(_revisions(harness, session, best, takes), _MOST_TRIALS if fewest else 0):
            recording.revise(session, replace(best, legs=legs))
            trial, left = play()
            if left < fewest:
                takes, fewest, first = trial, left, trial[0]
                learned.append(lesson)
                break
            recording.revise(session, best)
        else:
            break
    return first, learned


def _revisions(
    harness: Harness, number: int, session: Session, takes: Sequence[Take]
) -> Iterator[tuple[tuple[Leg, ...], str]]:
    values = [uses for uses in _fresh_values(harness, number, takes) if add_echoes(session.legs, uses)]
    # All at once first, since a request may need two of them before it gets any further.
    for chosen in [values] * (len(values) > 1) + [[uses] for uses in values]:
        if legs := add_echoes(session.legs, [use for uses in chosen for use in uses]):
            yield legs, "; ".join(_describe(session, uses) for uses in chosen)
    ours = (session.legs[leg] for leg in session.sent_by(harness.recording.side))
    for echo in dict.fromkeys(leaf.rule for leg in ours for leaf in leaves(leg.tokens) if isinstance(leaf.rule, Echo)):
        yield _without(session, echo), f"token {echo.token} of leg {echo.leg + 1} is not to be echoed"


def _without(session: Session, echo: Echo) -> tuple[Leg, ...]:
    return tuple(
        with_tokens(leg, lambda token: underived(token) if token.rule == echo and not token.frozen else token)
        for leg in session.legs
    )


def _fresh_values(harness: Harness, session: int, takes: Sequence[Take]) -> Iterator[list[RepeatedValue]]:
    recording = harness.recording
    messages = [flat.recorded for flat in recording.flat_legs[session]]
    for asked, reply in recording.replies[session].items():
        later = [move.leg for move in recording.clean[session] if move.leg > asked]
        for start, end in changed_ranges(reply.example, [take.answer(asked) for take in takes]):
            for source, _ in reply.legs:  # a reply may consist of several legs
                if 0 <= start < len(messages[source]):
                    yield from filter(None, uses_of(messages, source, start, min(end, len(messages[source])), later))
                start, end = start - len(messages[source]), end - len(messages[source])


def _describe(session: Session, uses: Sequence[RepeatedValue]) -> str:
    source = uses[0].source
    value = quoted(session.legs[source].data[slice(*uses[0].origin)], 24)
    legs = ", ".join(dict.fromkeys(str(use.leg + 1) for use in uses))
    return f"{value} in leg {source + 1} changes, and is echoed in leg {legs}"
