"""Several cases at once, each on a connection of its own, which saves most of the switching between processes."""

from collections.abc import Sequence

from fuzzproto.execute.servers.executor import ServerExecutor
from fuzzproto.replay.player import Outcome
from fuzzproto.session.case import Case, Delivery

_SIZES = (48, 16, 4)


def largest_crowd(executor: ServerExecutor) -> int:
    """How many conversations the target holds at once, without one waiting for another or disturbing it."""
    harness, settings = executor.harness, executor.harness.settings
    is_restrained = settings.rate or settings.dial.source or settings.watch.health or settings.watch.log
    if is_restrained or harness.endpoint.datagrams or not executor.known.watch or executor.known.one_shot:
        return 1
    clean = [Case((moves,), session, moves[0].leg, "clean") for session, moves in enumerate(harness.recording.clean)]
    return next((size for size in _SIZES if all(_serves(executor, crowd) for crowd in _trials(clean, size))), 1)


def _trials(clean: Sequence[Case], size: int) -> list[list[Case]]:
    first = clean[0].connections[0][0]
    stuck = clean[0]._replace(connections=((first._replace(delivery=Delivery.UNFINISHED, cuts=(1,)),),))
    return [[*[stuck] * (size - 1), clean[0]], [clean[number % len(clean)] for number in range(size)]]


def _serves(executor: ServerExecutor, crowd: Sequence[Case]) -> bool:
    players, failure = executor.run_together(crowd)
    if failure:  # the run will find it again, with a case to blame
        executor.recover()
    return {player.outcome for player in players} == {Outcome.SUCCEEDED}
