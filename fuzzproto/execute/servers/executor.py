"""Plays a case against a server, and then finds out what state the server is in."""

import time
from collections.abc import Callable, Sequence
from itertools import takewhile

from fuzzproto.execute.executor import PLAIN, Executor, RunOptions
from fuzzproto.execute.observation import CoverageSample, Observation, Stall, StallKind, TargetState
from fuzzproto.execute.profile import Profile
from fuzzproto.execute.resources import ResourceMonitor
from fuzzproto.execute.servers.context import ServerContext
from fuzzproto.execute.servers.liveness import Liveness
from fuzzproto.execute.servers.resync import Resynchronizer
from fuzzproto.execute.servers.shortcuts import ShortcutPlayer
from fuzzproto.process.footprint import Footprint, footprint_of
from fuzzproto.process.target import Stack, Usage
from fuzzproto.replay.phases import SplitCase
from fuzzproto.replay.player import GREETING, Exchange, Outcome, Player
from fuzzproto.replay.recording import Recording, RenderListener
from fuzzproto.replay.series import Shortcut
from fuzzproto.replay.transcript import TranscriptWriter
from fuzzproto.session.case import Case
from fuzzproto.transport.driver import DriverReport
from fuzzproto.transport.player_connection import Timing

_MOST_MUTE_CASES = 16  # in a row without a usual first answer, before an idle target is asked for one
_USUAL_TOKEN, _BULKY = 64, 1024  # bytes
_ALIVE, _NO_COVERAGE = TargetState(), CoverageSample()
_SUCCEEDED, _REJECTED, _REFUSED = Outcome.SUCCEEDED, Outcome.REJECTED, Outcome.REFUSED  # quicker to look up


class ServerExecutor(Executor):
    def __init__(
        self, context: ServerContext, profile: Profile, out_of_time: Callable[[], bool], thorough: bool = False
    ) -> None:
        """For `thorough`, see `Player`."""
        super().__init__(profile)
        self._context, self._process, self._thorough = context, context.process, thorough
        self.sees_process = self._process is not None
        self._liveness = Liveness(context, profile, out_of_time)
        self._resources = ResourceMonitor(context, profile, out_of_time) if self._process else None
        self._resync = None if context.transport.has_connections else Resynchronizer(context, profile)
        self._shortcuts = ShortcutPlayer(context, profile)
        self._last_case = profile.probe
        self._mute_cases = 0
        self._has_noted_leak = False
        self._fresh: bool | None = None  # if no case has met this target yet, whether it is held for a debugger

    @property
    def connections(self) -> int:
        return self._context.connections if self._process else 0

    def run(self, case: Case, options: RunOptions = PLAIN) -> Observation:
        context, profile = self._context, self.profile
        self.disconnect()
        began, started = self._begin(case)
        writer = TranscriptWriter(profile.recording.side) if options.transcript else None
        players = context.players_for(profile.recording, case, self._thorough, writer)
        is_starting = not context.connections and _opens_unchanged(case, profile.recording)
        report = context.drive(players, profile.timing, profile.idle_means_silence, is_starting)
        state, coverage = self._inspect(case, players[0], report, started, options.short_timeout)
        if players[0].outcome is _REJECTED:
            self._shortcuts.experience.note_fresh(_before_mutation(case, players[0].exchanges, profile.recording))
        return _observation(case, players, profile, state, coverage, began, time.monotonic() - started, writer)

    def run_short(self, split: SplitCase, has_sibling: bool, goes_on: bool) -> Observation:
        case, profile, shortcuts = split.case, self.profile, self._shortcuts
        if self._context.needs_launch or not self._context.connections:  # a fresh target needs more patience
            return self.run(case)
        if (lead_in := shortcuts.lead_in(split)) is None:
            self.disconnect()
        began, started = self._begin(case)
        (player, _, series), report = shortcuts.play(split, lead_in, has_sibling, goes_on)
        state, coverage = self._inspect(case, player, report, started, None, is_served=shortcuts.is_connected)
        may_be_stale = not profile.idle_means_silence or profile.recording.uses_channels
        shortcut, checks = series.conclude(player.exchanges, may_be_stale)
        observation = _observation(
            case, (player,), profile, state, coverage, began, time.monotonic() - started, None, shortcut
        )
        if profile.idle_means_silence:
            shortcuts.check_connection()
        return observation._replace(other_replies=[each.received for each in checks]) if checks else observation

    def run_batch(self, cases: Sequence[Case], options: RunOptions = PLAIN) -> list[Observation]:
        """Each case has one connection, and no call that is to fail. No transcripts are kept."""
        return self.run_short_batch(cases, [None] * len(cases), goes_on=True)

    def run_short_batch(
        self, cases: Sequence[Case], splits: Sequence[SplitCase | None], goes_on: bool
    ) -> list[Observation]:
        context, profile = self._context, self.profile
        self.disconnect()
        began, started = self._begin(cases[0])
        conversations = [split and self._shortcuts.begin(split, goes_on) for split in splits]
        players = [
            conversation.player if conversation else context.players_for(profile.recording, case)[0]
            for case, conversation in zip(cases, conversations, strict=True)
        ]
        for wave in _waves(cases, players) if profile.recording.datagrams else [players]:
            report = context.drive(wave, profile.timing, profile.idle_means_silence)
            if report.stalled:
                break
        outcomes = [player.outcome for player in players]
        # One refusal is reason for a probe. Otherwise, one success shows that the server is alive.
        telling = next((outcome for outcome in (_REFUSED, _SUCCEEDED) if outcome in outcomes), outcomes[0])
        state, coverage = self._inspect(cases[0], players[outcomes.index(telling)], report, started, short_timeout=True)
        is_overloaded = report.stalled or telling is _REFUSED
        if state.stall and state.stall.is_provisional and self._process and self._process.settle(profile.timing.stall):
            state, is_overloaded = self.probe().target, True  # it is not just working the batch off, so be patient
        if is_overloaded:
            state = state._replace(was_overloaded=True)
        seconds = (time.monotonic() - started) / len(cases)
        shortcuts = [each and each.series.conclude(each.player.exchanges, False)[0] for each in conversations]
        return [
            _observation(case, (player,), profile, state, coverage, began, seconds, None, shortcut, is_batched=True)
            for case, player, shortcut in zip(cases, players, shortcuts, strict=True)
        ]

    def disconnect(self) -> None:
        """What the target does about that must not count toward the next case."""
        if self._shortcuts.is_connected:
            self._shortcuts.disconnect()
            if self._process and self.profile.settles:
                self._process.settle(self.profile.timing.stall)

    def observe(self, wait: float) -> Observation:
        self.disconnect()
        if self._process:
            self._process.exit_status(wait)
        elif self._context.settings.log:
            time.sleep(wait)
        return Observation(_SUCCEEDED, target=self._state(_ALIVE, self._resources.read() if self._resources else None))

    def probe(self, options: RunOptions = PLAIN) -> Observation:
        if not self.profile.one_shot:
            self._launch_if_needed()
        writer = TranscriptWriter(self.profile.recording.side) if options.transcript else None
        state = self._state(self._check_liveness(bool(options.short_timeout), 0, writer), None)
        state = self._with_health_check(state, now=True)
        return Observation(_SUCCEEDED, target=state, transcript=writer.transcript if writer else ())

    def recover(self, hold: bool = False) -> None:
        if self._fresh is not None and (self._fresh == hold or not self._process):
            return
        started, self._mute_cases = time.monotonic(), 0
        self._shortcuts.disconnect()
        if self._process:
            self._launch(hold, keep_output=False)
        else:
            self._liveness.wait_for_return()
        self._fresh, self._last_case = hold, self.profile.probe
        self.restart_seconds = max(self.restart_seconds / 2, time.monotonic() - started)

    def stack(self) -> Stack:
        return self._process.stack() if self._process else ()

    def footprint(self) -> Footprint:
        process = self._context.local_process
        return footprint_of(process.supervisor) if process else Footprint()

    def run_untraced(self, case: Case, variables: dict[str, str], patience: float, on_render: RenderListener) -> None:
        context, profile, process = self._context, self.profile, self._context.local_process
        assert process
        self._fresh = None
        timeouts = [reply.timeout for replies in profile.recording.replies for reply in replies.values()]
        with process.untraced(variables, 0 if profile.idle_means_silence else max([profile.timing.reply, *timeouts])):
            context.launch()
            players = context.players_for(profile.recording, case, on_render=on_render)
            context.drive(players, Timing(patience, patience, patience), idle_means_silence=True)
            process.settle(patience)

    def _begin(self, case: Case) -> tuple[float, float]:
        """Returns the time by the wall clock, and by the monotonic one."""
        began = time.time()
        self._launch_if_needed()
        self._fresh, self._last_case = None, case
        self._context.observers.begin()
        self._context.observers.arm(case)
        return began, time.monotonic()

    def _launch_if_needed(self) -> None:
        """Only now, so that a failure that shows late is still there to be seen."""
        if self._context.needs_launch:
            self._launch(None, keep_output=not self._context.transport.process_per_connection)

    def _launch(self, hold: bool | None, keep_output: bool) -> None:
        assert self._resources
        self._shortcuts.disconnect()
        self._context.launch(hold, keep_output)
        self._resources.reset()

    def _inspect(
        self,
        case: Case,
        player: Player,
        report: DriverReport,
        started: float,
        short_timeout: bool | None,
        is_served: bool = False,
    ) -> tuple[TargetState, CoverageSample]:
        """Waits for the target to become idle, and probes it if the conversation leaves a doubt."""
        process, resources, profile = self._process, self._resources, self.profile
        liveness, coverage, usage = _ALIVE, _NO_COVERAGE, None
        if process and resources:
            self._mute_cases = 0 if is_served or player.first_answer is _SUCCEEDED else self._mute_cases + 1
            is_busy = profile.settles and not process.settle(profile.timing.stall)
            coverage = self._context.observers.end()
            if is_busy:
                leg = case.leg if player.stalled_at is None else player.stalled_at
                is_short = leg in self._hanging_legs if short_timeout is None else short_timeout
                liveness = TargetState(stall=resources.wait_until_idle(case, is_short))
            is_doubtful = is_busy or report.stalled or player.outcome is _REFUSED
            is_doubtful = is_doubtful or self._mute_cases >= _MOST_MUTE_CASES
        else:
            is_doubtful = not (is_served or player.responsive)
        if self._resync and profile.answers and not liveness.stall:
            is_doubtful, self._mute_cases = not self._resync.after(case, player), 0
        if is_doubtful and not liveness.stall:
            is_short = bool(self._hanging_legs) if short_timeout is None else short_timeout
            liveness = self._check_liveness(is_short, profile.allowance(case))
        if resources and (usage := resources.read(started)) and resources.is_leaking:
            self._restart_for_leak(resources.growth)
        return self._with_health_check(self._state(liveness, usage)), coverage

    def _check_liveness(
        self, short_timeout: bool, allowance: float, transcript: TranscriptWriter | None = None
    ) -> TargetState:
        """Patient enough that neither a slow answer nor load on the machine passes for a hang."""
        profile, process = self.profile, self._process
        patience = (2 * profile.timing.stall if short_timeout else profile.patience) + allowance
        stalled = TargetState(stall=Stall(StallKind.NO_ANSWER, is_provisional=short_timeout), lag=self._mute_cases)
        self._mute_cases = 0
        self._shortcuts.disconnect()  # the server may take only one client at a time
        if process and process.exit_status():
            return _ALIVE
        if process and profile.one_shot:  # a probe would race with its exit
            if not process.settle(patience):
                return stalled
            self._context.retire_process()
            return _ALIVE
        outcome = self._liveness.probe(patience, transcript=transcript)
        if outcome is _REFUSED and not process:
            return TargetState(stopped_listening=True)
        if outcome is _REFUSED and process:
            outcome = self._liveness.await_listening(patience)
        if outcome in (_SUCCEEDED, Outcome.CLOSED) or (process and process.exit_status()):
            return _ALIVE
        if outcome is Outcome.UNANSWERED and self._liveness.answers_other_ids(profile.timing.stall):
            self._context.retire_process()  # or it would ignore all further cases too
            return _ALIVE
        return _ALIVE if self._resync and self._resync.restart_if_reading() else stalled

    def _state(self, liveness: TargetState, usage: Usage | None) -> TargetState:
        """Adds the exit status, the output and the usage to what is known of the target's liveness."""
        process = self._process
        status = process.exit_status() if process else None
        output = self._context.output.take()
        if process and output.has_report:  # it may have died while we waited for the end of its report
            status = process.exit_status()
        if status and self.profile.is_normal_exit(status, self._last_case):
            self._context.retire_process()
        markers = self._context.markers.take() if self._context.markers else _ALIVE.markers
        stall, stopped_listening, lag = liveness.stall, liveness.stopped_listening, liveness.lag
        return TargetState(status, output, usage, stall, stopped_listening, None, lag, False, markers)

    def _with_health_check(self, state: TargetState, now: bool = False) -> TargetState:
        if not self._context.settings.health or state.exit_status or state.stall or state.stopped_listening:
            return state
        failed = self._liveness.run_health_check(now)
        return state._replace(failed_health_check=failed.output, lag=failed.lag) if failed else state

    def _restart_for_leak(self, growth: int) -> None:
        """A slow leak has no case to blame, but must not take the machine down."""
        if not self._has_noted_leak:
            self._context.note(f"the target has grown by {growth >> 20:,} MiB and may leak; it is restarted each time")
        self._has_noted_leak = True
        self._context.retire_process()


def _waves(cases: Sequence[Case], players: Sequence[Player]) -> list[Sequence[Player]]:
    """A case with large or many datagrams goes alone, since the target's queue would overflow and drop some."""
    small: list[Player] = []
    waves: list[Sequence[Player]] = []
    for case, player in zip(cases, players, strict=True):
        if _is_bulky(case):
            waves.append([player])
        else:
            small.append(player)
    return [small, *waves] if small else waves


def _is_bulky(case: Case) -> bool:
    for move in case.moves:
        if move.times > 1:
            return True
        for _, change in move.edits:
            if change.growth(_USUAL_TOKEN) > _BULKY:
                return True
    return False


def _opens_unchanged(case: Case, recording: Recording) -> bool:
    """Whether no leg is edited up to the first one that has a reply."""
    if GREETING in recording.replies[case.session]:
        return True
    telling = next((move for move in case.moves if move.edits or move.leg in recording.replies[move.session]), None)
    return telling is not None and not telling.edits


def _before_mutation(case: Case, exchanges: Sequence[Exchange], recording: Recording) -> Sequence[Exchange]:
    pairs = takewhile(lambda pair: pair[0] == pair[1], zip(case.moves, recording.clean[case.session], strict=False))
    legs = {GREETING, *(move.leg for move, _ in pairs)}
    replies = sum(leg in legs for leg in recording.replies[case.session])
    return exchanges[:replies]


def _observation(
    case: Case,
    players: Sequence[Player],
    profile: Profile,
    state: TargetState,
    coverage: CoverageSample,
    began: float,
    seconds: float,
    writer: TranscriptWriter | None,
    shortcut: Shortcut | None = None,
    is_batched: bool = False,
) -> Observation:
    main = players[0]
    others: Sequence[bytes] = ()
    if len(players) > 1 or main.unexpected:
        replies = [exchange.received for player in players[1:] for exchange in player.exchanges]
        others = [data for data in (*replies, *(player.unexpected for player in players)) if data]
    transcript = writer.transcript if writer else ()
    outcome = profile.reach.outcome(case, main.outcome, main.exchanges, profile.recording.clean)
    if shortcut and shortcut.is_void:
        outcome = Outcome.UNREACHED
    return Observation(
        outcome,
        main.exchanges,
        state,
        coverage,
        began,
        seconds,
        main.stalled_at,
        others,
        transcript,
        None,
        "",
        None,
        is_batched,
        shortcut,
    )
