"""The program under test with all that watches it: what servers and clients have in common."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from fuzzproto.config.values import split_command
from fuzzproto.errors import JobError
from fuzzproto.execute.instrumentation import Observers
from fuzzproto.execute.output import OutputMonitor
from fuzzproto.execute.target_config import TargetConfig
from fuzzproto.extend.pipeline import PluginPipeline
from fuzzproto.extend.secrets import hide_pre_shared_key
from fuzzproto.infer.layouts.digests import plugins_of
from fuzzproto.process.group_routes import route_groups_to_loopback
from fuzzproto.process.isolation import isolate
from fuzzproto.process.log import Log
from fuzzproto.process.server import last_words
from fuzzproto.process.supervisor_client import SupervisedProcess, require_linux
from fuzzproto.process.target import Target
from fuzzproto.process.user_commands import run_command
from fuzzproto.process.veth import connect_by_veth
from fuzzproto.replay.recording import plugin_seed
from fuzzproto.session.model import Session
from fuzzproto.transport.base import THEIR_VETH_END

LONGEST_OUTAGE = 300.0  # seconds that a target which we did not start may be away


class TargetContext:
    """`resources` is where it leaves what has to be closed."""

    process: Target | None  # None if the target is already running

    def __init__(
        self, config: TargetConfig, sessions: Sequence[Session], note: Callable[[str], None], resources: ExitStack
    ) -> None:
        self.config, self.settings, self.note = config, config.settings, note
        self.transport = config.transport
        self._plugins = plugins_of(config.extensions, config.model, sessions)
        self._next_turn = 0.0
        hide_pre_shared_key()
        if self.settings.command:
            require_linux()
        if self.settings.isolate:
            isolate(as_root=bool(self.transport.veth))
        if self.settings.isolate and self.transport.is_group:
            route_groups_to_loopback()
        self.observers = Observers(self.settings, config.counter_variables)
        self.process = self._open_process(THEIR_VETH_END if self.transport.veth else None, resources)
        if self.transport.veth and isinstance(self.process, SupervisedProcess):
            connect_by_veth(self.process.supervisor, self.transport.veth)
        log = resources.enter_context(Log(self.settings.log)) if self.settings.log else None
        if log and not log.exists and not self.process:
            note(f"{self.settings.log} does not exist; it is followed as soon as it does")
        self.output = OutputMonitor(self.process, log, self.settings.log_pattern, self.observers.probes.symbolizer)

    def _open_process(self, interface: str | None, resources: ExitStack) -> Target | None:
        raise NotImplementedError

    def new_pipeline(self, seed: int | None = None, connection: int = 0) -> PluginPipeline | None:
        """The plugins for a new connection, if there are any."""
        if not self._plugins:
            return None
        return PluginPipeline(self._plugins, self.config.side, self.transport.port or 0, plugin_seed(seed, connection))

    def pace(self) -> None:
        """Waits as long as --rate asks for."""
        if self.settings.rate:
            now = time.monotonic()
            time.sleep(max(0.0, self._next_turn - now))
            self._next_turn = max(now, self._next_turn) + 1 / self.settings.rate

    def run_restart_command(self) -> None:
        if command := split_command(self.settings.restart, "--restart"):
            problem, output = run_command(command, "--restart", LONGEST_OUTAGE)
            if problem:
                raise JobError(f"the restart command {problem}; check --restart{last_words(output)}")
