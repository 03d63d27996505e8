"""When a clean session diverges, looks for the echoes that would repair it, and for those that break it."""

import time
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, takewhile
from typing import NamedTuple

from fuzzproto.calibrate.dry_run import DryRunResult, divergences, dry_run, has_died, slowest_wait
from fuzzproto.execute.servers.context import PlayOptions, ServerContext
from fuzzproto.infer.checksums import possible_checksums
from fuzzproto.infer.echo_tokens import force_echoes
from fuzzproto.infer.echoes import RepeatedValue
from fuzzproto.infer.live_echoes import ChangingValue, changed_ranges, changing_values
from fuzzproto.infer.revise import with_tokens
from fuzzproto.infer.rivals.revision import revised
from fuzzproto.replay.player import GREETING
from fuzzproto.replay.recording import Recording
from fuzzproto.session.make_locator import plain_locator_of
from fuzzproto.session.model import Echo, Kind, Leg, Session, Token, joined, leaves, underived
from fuzzproto.session.render import FlatMessage
from fuzzproto.session.text import quoted
from fuzzproto.transport.player_connection import Timing

_SECONDS = 5.0  # after which no further revision is tried
_MOST_CHECKSUMS = 3
_MOST_ROUNDS = 12
_MOST_TRIALS = 16  # in a round
_MOST_AT_ONCE = 16  # values; a long reply whose order changes has thousands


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

    # Waiting for the target to become idle is far quicker than a timeout, if it gives the same answers.
    options = PlayOptions(brisk, idle_means_silence=context.local_process is not None, thorough=True)
    if options.idle_means_silence and dry_run(context, recording, session, options).answered != first.answered:
        options = PlayOptions(brisk, thorough=True)

    def play(candidate: Recording) -> tuple[list[DryRunResult], int]:
        results = [dry_run(context, candidate, session, options) for _ in range(2)]
        return results, max(len(divergences(candidate.replies[session], result, results)) for result in results)

    results, fewest = play(recording)
    if not all(divergences(recording.replies[session], result) for result in results):
        results, fewest = play(recording)  # a counting target has just passed the handle that the recording has
    for _ in range(_MOST_ROUNDS):
        revisions = islice(_revisions(recording, session, results, deadline), _MOST_TRIALS if fewest else 0)
        for legs, change in takewhile(lambda _: time.monotonic() < deadline, revisions):
            candidate = recording.with_legs(session, legs)
            trial, left = play(candidate)
            if left < fewest:
                recording, results, fewest = candidate, trial, left
                changes.append(change)
                break
        else:
            break
    if changes:
        first = dry_run(context, recording, session, PlayOptions(brisk, thorough=True))
    return EchoRepair(recording, first, changes)


def _revisions(
    recording: Recording, number: int, results: Sequence[DryRunResult], deadline: float
) -> Iterator[tuple[tuple[Leg, ...], str]]:
    """Likeliest first. The legs that the target already accepts stay as they are."""
    session, flats = recording.sessions[number], recording.flat_legs[number]
    diverging = {each.leg for result in results for each in divergences(recording.replies[number], result, results)}
    answered = (asked for asked, reply in recording.replies[number].items() if reply.first_leg < min(diverging))
    accepted = max(answered, default=GREETING)
    values = list(_changing_values(recording, number, results))
    choices = [[value.uses] for value in values]
    if len(likely := [value.uses for value in values if value.is_likely]) > 1:
        choices.insert(0, likely[:_MOST_AT_ONCE])  # a request may need two of them before it gets any further
    choices += [[[rival]] for value in values for rival in value.rivals if accepted < rival.leg < min(diverging)]
    for chosen in takewhile(lambda _: time.monotonic() < deadline, choices):
        uses = [use for uses in chosen for use in uses if use.leg > accepted]
        legs = force_echoes(_without_uses(session.legs, flats, uses), uses) if uses else None
        if legs and legs != session.legs:
            yield legs, "; ".join(_describe(flats, uses) for uses in chosen)
    yield from _with_checksum(recording, number, accepted)
    ours = (session.legs[leg] for leg in session.sent_by(recording.side))
    for echo in dict.fromkeys(leaf.rule for leg in ours for leaf in leaves(leg.tokens) if isinstance(leaf.rule, Echo)):
        yield _without(session, echo), f"token {echo.token} of leg {echo.leg + 1} is not to be echoed"


def _with_checksum(recording: Recording, number: int, accepted: int) -> Iterator[tuple[tuple[Leg, ...], str]]:
    """A fresh echo spoils a checksum that the recording was too short to prove."""
    legs, flats = recording.sessions[number].legs, recording.flat_legs[number]
    echoing = [move.leg for move in recording.clean[number] if move.leg > accepted and flats[move.leg].echoes]
    if not echoing or any(leaf.kind is Kind.CHECKSUM for leaf in flats[echoing[0]].leaves):
        return
    first = echoing[0]
    for field in islice(possible_checksums(flats[first].recorded, [flat.recorded for flat in flats]), _MOST_CHECKSUMS):
        if leg := revised(legs[first], [field]):
            yield (*legs[:first], leg, *legs[first + 1 :]), f"leg {first + 1} has a checksum that inference had missed"


def _without_uses(legs: Sequence[Leg], flats: Sequence[FlatMessage], uses: Sequence[RepeatedValue]) -> list[Leg]:
    """Takes away the echoes of these values that these legs have so far."""
    changed = list(legs)
    for use in uses:
        tokens = {flats[use.source].token_at(at).id for at in range(*use.origin)}
        old = {Echo(use.source, token) for token in tokens}
        changed[use.leg] = with_tokens(changed[use.leg], partial(_underived_if_among, old))
    return changed


def _underived_if_among(echoes: Container[Echo], token: Token) -> Token:
    return underived(token) if isinstance(token.rule, Echo) and token.rule in echoes and not token.frozen else token


def _without(session: Session, echo: Echo) -> tuple[Leg, ...]:
    return tuple(with_tokens(leg, partial(_underived_if_among, [echo])) for leg in session.legs)


def _changing_values(recording: Recording, session: int, results: Sequence[DryRunResult]) -> Iterator[ChangingValue]:
    flats = recording.flat_legs[session]
    for asked, reply in recording.replies[session].items():
        later = [move.leg for move in recording.clean[session] if move.leg > asked]
        live = [result.answer(asked) for result in results]
        changed = changed_ranges(reply.example, live)
        for source, flat in reply.legs if changed else ():  # a reply may consist of several legs
            for layer in flat.layers.values():
                own = changed
                if layer.start:
                    locator = plain_locator_of(flat, layer.holder)
                    plain = [locator.find(each) or b"" for each in live]
                    own = changed_ranges(joined(flat.tokens[layer.holder].children), plain)
                yield from changing_values(flats, source, layer, own, later)
            size = len(flat.recorded)
            changed = [(max(0, start - size), end - size) for start, end in changed if end > size]
            live = [each[size:] for each in live]


def _describe(flats: Sequence[FlatMessage], uses: Sequence[RepeatedValue]) -> str:
    source = uses[0].source
    value = quoted(flats[source].expanded[slice(*uses[0].origin)], 24)
    legs = ", ".join(dict.fromkeys(str(use.leg + 1) for use in uses))
    return f"{value} in leg {source + 1} changes, and is echoed in leg {legs}"
