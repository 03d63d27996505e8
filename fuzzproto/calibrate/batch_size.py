"""Finds out how many cases a server takes at once, which saves most of the switching between processes."""

from collections.abc import Iterable, Sequence

from fuzzproto.execute.executor import Executor
from fuzzproto.execute.observation import Observation
from fuzzproto.execute.profile import Profile
from fuzzproto.execute.target_config import TargetConfig
from fuzzproto.oracles.registry import Oracles
from fuzzproto.replay.phases import Phases
from fuzzproto.replay.player import GREETING, Outcome
from fuzzproto.replay.recording import Recording
from fuzzproto.session.case import Case, Delivery, clean_case
from fuzzproto.session.model import needs_plugin

_SIZES = (48, 16, 4)


def allows_shortcuts(target: TargetConfig, profile: Profile) -> bool:
    """Otherwise each case is played whole, alone, and on a connection of its own."""
    settings = target.settings
    if settings.rate or settings.source or settings.health or settings.log or settings.transcripts or settings.compare:
        return False
    return not (settings.timeout or target.transport.is_exclusive or profile.one_shot)


def allows_batches(target: TargetConfig, profile: Profile) -> bool:
    is_delayed = any(reply.is_delayed for replies in profile.recording.replies for reply in replies.values())
    is_prompt = profile.idle_means_silence and not is_delayed
    return allows_shortcuts(target, profile) and is_prompt and target.transport.takes_batches


def gains_more_by_reuse(target: TargetConfig, recording: Recording, phases: Iterable[Phases]) -> bool:
    """Whether a connection can be kept that is costly to open. The cases of a batch would each need a new one."""
    is_greeted = any(GREETING in replies for replies in recording.replies)
    has_handshake = is_greeted or target.transport.is_encrypted or needs_plugin(recording.sessions)
    return not recording.datagrams and any(each.starts and (has_handshake or each.login) for each in phases)


def largest_batch(executor: Executor, oracles: Oracles) -> int:
    """How many conversations the target holds at once, without one waiting for another or disturbing it."""
    clean = [clean_case(session, moves) for session, moves in enumerate(executor.profile.recording.clean)]
    unfinished = clean[0].with_moves((clean[0].moves[0]._replace(delivery=Delivery.UNFINISHED, cuts=(1,)),))
    for size in _SIZES:
        behind_unfinished = [*[unfinished] * (size - 1), clean[0]]
        all_clean = [clean[number % len(clean)] for number in range(size)]
        if _serves(executor, oracles, behind_unfinished) and _serves(executor, oracles, all_clean):
            return size
    return 1


def _serves(executor: Executor, oracles: Oracles, batch: Sequence[Case]) -> bool:
    observations = executor.run_batch(batch)
    if any(map(oracles.judge, batch, observations)):  # the run will find it again, with a case to blame
        executor.recover()
        return False
    return all(_went_as_usual(each) and not each.target.was_overloaded for each in observations)


def _went_as_usual(observation: Observation) -> bool:
    """Which may be a refusal, at a leg that the target never accepts."""
    is_whole = observation.outcome in (Outcome.SUCCEEDED, Outcome.REJECTED, Outcome.UNREACHED)
    return is_whole and all(exchange.outcome is Outcome.SUCCEEDED for exchange in observation.exchanges)
