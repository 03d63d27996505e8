"""Plays each case against the target, and then against the second program of --compare."""

from collections.abc import Callable

from fuzzproto.execute.executor import PLAIN, RunOptions
from fuzzproto.execute.observation import Observation
from fuzzproto.execute.profile import Profile
from fuzzproto.execute.servers.context import ServerContext
from fuzzproto.execute.servers.executor import ServerExecutor
from fuzzproto.replay.player import Outcome
from fuzzproto.session.case import Case


class ComparingExecutor(ServerExecutor):
    """Both are given time to say all that they have to say, or a late reply would pass for a difference."""

    def __init__(
        self, context: ServerContext, profile: Profile, second: ServerContext, out_of_time: Callable[[], bool]
    ) -> None:
        assert profile.compared
        super().__init__(context, profile, out_of_time, thorough=True)
        self._second = ServerExecutor(second, profile.compared, out_of_time, thorough=True)
        self._note, self._has_noted_failure = context.note, False

    def run(self, case: Case, options: RunOptions = PLAIN) -> Observation:
        observation = super().run(case, options)
        compared = self._second.run(case._replace(fault=None), RunOptions(short_timeout=True))
        state = compared.target
        has_died = state.exit_status and not self._second.profile.is_normal_exit(state.exit_status, case)
        if has_died or state.stall or state.stopped_listening:
            self._recover_second()
            return observation
        was_turned_away = Outcome.REFUSED in (observation.outcome, compared.outcome)
        return observation if was_turned_away or case.fault else observation._replace(compared=compared)

    def recover(self, hold: bool = False) -> None:
        super().recover(hold)
        self._second.recover()

    def _recover_second(self) -> None:
        if not self._has_noted_failure:
            self._note("the second program has crashed or hung; such cases are not compared. Fuzz it to find out why")
        self._has_noted_failure = True
        self._second.recover()
