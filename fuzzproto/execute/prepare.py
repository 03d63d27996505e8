"""Sets up the target in either role, and gets to know it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from fuzzproto.execute.calibration import Lessons
from fuzzproto.execute.clients.calibrate import calibrate_client
from fuzzproto.execute.clients.runner import ClientRunner
from fuzzproto.execute.clients.stand import open_stand
from fuzzproto.execute.clients.visitors import VisitorExecutor
from fuzzproto.execute.executor import Executor
from fuzzproto.execute.servers.calibrate import calibrate
from fuzzproto.execute.servers.executor import ServerExecutor
from fuzzproto.execute.servers.experiments import experiment
from fuzzproto.execute.servers.harness import open_harness
from fuzzproto.execute.settings import TargetSettings
from fuzzproto.session.model import Session, Side


class Prepared(NamedTuple):
    executor: Executor
    lessons: Lessons


@contextmanager
def prepared(
    sessions: Sequence[Session],
    settings: TargetSettings,
    note: Callable[[str], None],
    out_of_time: Callable[[], bool],
    revise: bool = False,
) -> Iterator[Prepared]:
    """Only with `revise` may the sessions change, since stored cases refer to them."""
    if settings.side is Side.CLIENT:
        with open_harness(sessions, settings, note) as harness:
            is_inferred = revise and not harness.recording.is_modelled
            executor = ServerExecutor(harness, calibrate(harness, is_inferred), out_of_time)
            yield Prepared(executor, experiment(executor) if is_inferred else Lessons())
        return
    with open_stand(sessions, settings, note) as stand:
        if stand.client:
            known, lessons = calibrate_client(stand, revise)
            yield Prepared(ClientRunner(stand, known, out_of_time), lessons)
        else:
            yield Prepared(VisitorExecutor(stand, out_of_time), Lessons())
