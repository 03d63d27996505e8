"""Starts the client once for each case, and observes how it ends."""

import time
from collections.abc import Callable

from fuzzproto.execute.clients.client_run import ClientRun, ClientTimeouts
from fuzzproto.execute.clients.context import ClientContext
from fuzzproto.execute.executor import PLAIN, Executor, RunOptions
from fuzzproto.execute.observation import Observation, Stall, StallKind, TargetState
from fuzzproto.execute.profile import Profile
from fuzzproto.execute.resources import ResourceMonitor
from fuzzproto.process.target import ExitStatus, Stack
from fuzzproto.replay.player import Outcome
from fuzzproto.replay.recording import RenderListener
from fuzzproto.replay.transcript import TranscriptWriter
from fuzzproto.session.case import Case
from fuzzproto.session.model import Side

_LAST_WAIT = 0.01  # a wrapper such as `timeout` looks idle while its child's death is on the way to it
_MOST_VAIN_WAITS = 3  # for a rare pause to end; after these, the client is taken to have stopped asking


class SpawnedClientExecutor(Executor):
    history_size = 16  # each case meets a new process, so only its files remember

    def __init__(self, context: ClientContext, profile: Profile, out_of_time: Callable[[], bool]) -> None:
        super().__init__(profile)
        assert context.process
        self._context, self._client, self._out_of_time = context, context.process, out_of_time
        self._responder = context.responder(profile)
        self._resources = ResourceMonitor(context, profile, out_of_time)
        self._hold = False
        self._vain_waits = 0

    @property
    def _timeouts(self) -> ClientTimeouts:
        profile, idle = self.profile, self.profile.timing.reply
        clean_idle = max(idle, profile.rare_pause) if self._vain_waits < _MOST_VAIN_WAITS else idle
        return ClientTimeouts(profile.patience, idle, clean_idle, profile.timing.stall, profile.may_reconnect)

    def run(self, case: Case, options: RunOptions = PLAIN) -> Observation:
        observation, _ = self.run_in_detail(case, options)
        return observation

    def run_in_detail(self, case: Case, options: RunOptions = PLAIN) -> tuple[Observation, ClientRun]:
        """Calibration also needs to know which answers the client took, and how long it paused."""
        context, client, profile = self._context, self._client, self.profile
        began, started = time.time(), time.monotonic()
        is_short = case.leg in self._hanging_legs if options.short_timeout is None else options.short_timeout
        run = ClientRun(context, self._responder, case, TranscriptWriter(Side.SERVER) if options.transcript else None)
        self._resources.reset()
        stall = run.run(self._timeouts, self._hold, lambda: self._resources.wait_until_idle(case, is_short))
        stall = stall or self._await_exit(run, is_short)
        status = client.exit_status(_LAST_WAIT if profile.one_shot else 0)
        if not status and run.progress.is_before_mutation:
            self._vain_waits += 1
        coverage = context.observers.end()
        if not stall and (not status or profile.is_normal_exit(status, case)):  # or else the debugger may need it
            client.stop()
        state = TargetState(status, context.output.take(), self._resources.read(), stall)
        outcome = self._outcome(run, status)
        missing = self._missing_evidence(run, state) if outcome is Outcome.SUCCEEDED else ""
        observation = Observation(
            Outcome.UNPROVEN if missing else outcome,
            run.exchanges,
            state,
            coverage,
            began,
            time.monotonic() - started,
            transcript=run.transcript.transcript if run.transcript else (),
            missing_evidence=missing,
        )
        return observation, run

    def recover(self, hold: bool = False) -> None:
        self._client.stop()
        self._hold = hold

    def stack(self) -> Stack:
        return self._client.stack()

    def run_untraced(self, case: Case, variables: dict[str, str], patience: float, on_render: RenderListener) -> None:
        with self._client.untraced(variables, idle_after=0):
            run = ClientRun(self._context, self._responder, case, on_render=on_render)
            run.run(self._timeouts._replace(busy=patience), self._hold, lambda: None)
            self._client.settle(patience)

    def _await_exit(self, run: ClientRun, short_timeout: bool) -> Stall | None:
        """Sees a client that usually exits, and now waits for ever although we have hung up."""
        client, profile, transport = self._client, self.profile, self._context.transport
        sees_hang_up = transport.has_connections and not transport.datagrams
        if client.exit_status() or not profile.one_shot or not sees_hang_up or not run.scripts:
            return None
        deadline = time.monotonic() + (profile.timing.stall if short_timeout else profile.patience)
        while client.waits_for_ever() and not client.exit_status(0.02) and not self._out_of_time():
            if time.monotonic() > deadline:
                return Stall(StallKind.NO_EXIT, is_provisional=short_timeout)
        return None

    def _outcome(self, run: ClientRun, status: ExitStatus | None) -> Outcome:
        """The exit status has the last word, where there is one to go by."""
        on_the_wire = run.progress.outcome
        if not run.scripts:
            return Outcome.REFUSED
        if status and status.code != self.profile.good_exit:
            return Outcome.REJECTED
        if not self.profile.one_shot:
            return on_the_wire
        if status:
            return Outcome.SUCCEEDED
        return Outcome.REJECTED if on_the_wire is Outcome.REJECTED else Outcome.UNANSWERED

    def _missing_evidence(self, run: ClientRun, state: TargetState) -> str:
        evidence = self._context.evidence
        if not evidence.is_wanted or state.stall:
            return ""
        return evidence.lacking(run.ids, state.output.recent) or evidence.check(run.ids[0])
