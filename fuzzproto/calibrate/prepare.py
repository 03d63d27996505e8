"""Sets up the target in either role, calibrates it, and makes its executor and oracles."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import NamedTuple

from fuzzproto.calibrate.alternatives import with_alternatives
from fuzzproto.calibrate.client import calibrate_client, external_client_profile
from fuzzproto.calibrate.experiments.run import validate_inference
from fuzzproto.calibrate.result import Calibration
from fuzzproto.calibrate.server import calibrate_server
from fuzzproto.errors import JobError
from fuzzproto.execute.clients.context import ClientContext
from fuzzproto.execute.clients.external import ExternalClientExecutor
from fuzzproto.execute.clients.spawned import SpawnedClientExecutor
from fuzzproto.execute.context import TargetContext
from fuzzproto.execute.executor import Executor
from fuzzproto.execute.profile import Profile
from fuzzproto.execute.servers.comparing import ComparingExecutor
from fuzzproto.execute.servers.context import ServerContext
from fuzzproto.execute.servers.executor import ServerExecutor
from fuzzproto.execute.target_config import TargetConfig
from fuzzproto.oracles.registry import Oracles
from fuzzproto.replay.recording import Recording
from fuzzproto.session.model import Session, Side


class PreparedTarget(NamedTuple):
    context: TargetContext
    executor: Executor
    oracles: Oracles
    calibration: Calibration


@contextmanager
def prepared_target(
    sessions: Sequence[Session],
    config: TargetConfig,
    note: Callable[[str], None],
    out_of_time: Callable[[], bool],
    revise: bool = False,
) -> Iterator[PreparedTarget]:
    """Only with `revise` may the sessions change, since stored cases refer to them."""

    def prepare(config: TargetConfig, resources: ExitStack) -> PreparedTarget:
        recording = Recording(sessions, config.side, config.transport.datagrams)
        context: TargetContext
        executor: Executor
        if config.side is Side.CLIENT:
            context = ServerContext(config, sessions, note, resources)
            is_inferred = revise and not recording.is_modelled
            calibration = calibrate_server(context, recording, is_inferred)
            if is_inferred:
                calibration = validate_inference(context, calibration, out_of_time)
            if config.compared:
                second, compared = _second_program(calibration.profile.recording.sessions, config.compared, resources)
                calibration = calibration._replace(profile=replace(calibration.profile, compared=compared))
                executor = ComparingExecutor(context, calibration.profile, second, out_of_time)
            else:
                executor = ServerExecutor(context, calibration.profile, out_of_time)
        elif config.settings.command:
            context = ClientContext(config, sessions, note, resources)
            calibration = calibrate_client(context, recording, revise)
            executor = SpawnedClientExecutor(context, calibration.profile, out_of_time)
        else:
            context = ClientContext(config, sessions, note, resources)
            calibration = Calibration(external_client_profile(context, recording))
            executor = ExternalClientExecutor(context, calibration.profile, out_of_time)
        return PreparedTarget(context, executor, Oracles(config.settings, calibration.profile), calibration)

    with ExitStack() as resources:
        target = with_alternatives(prepare, sessions, config, note, resources)
        for warning in target.oracles.warnings():
            note(warning)
        yield target


def _second_program(
    sessions: Sequence[Session], config: TargetConfig, resources: ExitStack
) -> tuple[ServerContext, Profile]:
    """That its replies differ from the recorded ones is to be expected, so its notes are dropped."""

    def prepare(config: TargetConfig, resources: ExitStack) -> tuple[ServerContext, Profile]:
        context = ServerContext(config, sessions, lambda _: None, resources)
        recording = Recording(sessions, config.side, config.transport.datagrams)
        return context, calibrate_server(context, recording, revise=False).profile

    try:
        return with_alternatives(prepare, sessions, config, lambda _: None, resources)
    except JobError as error:
        problem = str(error).replace("command after --", "command in --compare")
        raise JobError(f"with the second program, of --compare: {problem}") from None
