"""How the target behaves on the clean sessions. Calibration makes it, and nothing changes it afterwards."""

from collections.abc import Iterable, Set
from dataclasses import dataclass

from fuzzproto.config.settings import Settings
from fuzzproto.execute.error_reports import ErrorReport
from fuzzproto.process.sandbox.markers import Marker
from fuzzproto.process.target import ExitStatus, Usage
from fuzzproto.replay.player import Exchange
from fuzzproto.replay.reach import Reach
from fuzzproto.replay.recording import Recording
from fuzzproto.replay.requests import RequestKey
from fuzzproto.session.case import Case, Move
from fuzzproto.transport.player_connection import Timing

LEAST_STALL = 0.25  # seconds
LEAST_PATIENCE = 3.0
_DEFAULT_MEMORY_LIMIT, _DEFAULT_CPU_LIMIT = 200, 1.0  # MiB and seconds, for one case
_PER_LINE = 30e-6  # seconds, in which a server in a slow language turns a request down


@dataclass(frozen=True, slots=True)
class Profile:
    recording: Recording  # with the replies that the live target gives
    timing: Timing  # for a client: `reply` is how long it may be idle, and `stall` how long it may be busy
    patience: float  # how long a target may take before it counts as hung
    silence: str = ""  # how an unanswered leg is recognised, in words
    usual_usage: Usage = Usage()  # noqa: RUF009  # the most that a clean session has cost it
    usual_reports: Set[ErrorReport] = frozenset()
    usual_defects: Set[tuple[int, int, str]] = frozenset()  # that plugins see in the clean replies, by session and leg
    one_shot: bool = False  # it exits after each conversation
    exits_freely: bool = False  # any exit status is its way to answer, and only a fault is a crash

    # Of a server.
    probe: Case = Case(((),), 0, 0, "health-check")  # noqa: RUF009  # the fewest moves that get an answer
    answers: bool = True  # False for a protocol that only listens
    settles: bool = True  # it becomes idle after a conversation
    idle_means_silence: bool = False  # it is never idle while it owes a reply
    tells_clients_apart: bool = True  # unlike a serial line, where all cases are one conversation
    slowest_reply: float = 0.0
    reach: Reach = Reach()  # noqa: RUF009
    compared: "Profile | None" = None  # of the second program
    useless_markers: Set[Marker] = frozenset()  # of the sandbox: it opens them unasked, or we cannot watch them

    # Of a client that we start.
    logs_tracebacks: bool = False  # a traceback that it has caught is how it turns a bad answer down
    may_reconnect: bool = False  # once the case is through
    rare_pause: float = 0.0  # how long it may now and then be idle in a clean conversation
    good_exit: int = 0
    unasked: Set[RequestKey] = frozenset()  # recorded requests that it does not make

    def allowance(self, case: Case) -> float:
        """How much longer the target may rightly need for a case of many legs, or of many lines."""
        moves = (move for moves in case.connections for move in moves)
        return sum(move.times * (self.slowest_reply + _PER_LINE * self._added_lines(move)) for move in moves)

    def _added_lines(self, move: Move) -> int:
        """Where a message ends with a line, the target may take each of these for a request."""
        flat = self.recording.flat_legs[move.session][move.leg]
        if not flat.recorded.endswith(b"\n"):
            return 0
        values = {edit.token: flat.data(edit.token) for edit in move.edits}
        for token, change in move.edits:
            values[token] = change.apply(values[token], None)
        return sum(value.count(b"\n") for value in values.values())

    def is_normal_exit(self, status: ExitStatus, case: Case) -> bool:
        if self.exits_freely:
            return not status.is_fault
        is_giving_up = case.fault is not None and status.code >= 0  # which is one way to handle a failed call
        return is_giving_up or status.ends_loop or (self.one_shot and status.code == 0)

    def usage_limit(self, settings: Settings) -> Usage:
        """The most that one case may cost."""
        memory = round((settings.memory_limit or _DEFAULT_MEMORY_LIMIT) * 2**20)
        cpu = settings.cpu_limit or _DEFAULT_CPU_LIMIT
        return Usage(max(memory, 2 * self.usual_usage.memory), max(cpu, 4 * self.usual_usage.cpu))


def defects_in(exchanges: Iterable[Exchange]) -> set[tuple[int, int, str]]:
    return {
        (each.session, each.leg, each.verdict.defect[0]) for each in exchanges if each.verdict and each.verdict.defect
    }
