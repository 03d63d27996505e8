"""Progress while fuzzing: a live table on a terminal, and plain lines anywhere else."""

import time
from collections import Counter, deque
from pathlib import Path

from rich.console import Group, RenderableType
from rich.live import Live
from rich.text import Text

from fuzzproto.cli.console import console, say, warn
from fuzzproto.engine.fuzz import Started
from fuzzproto.engine.limits import Limits
from fuzzproto.execute.settings import Feedback
from fuzzproto.mutate.grammar.marks import grammar_marks
from fuzzproto.report import tables
from fuzzproto.report.coverage_summary import describe_coverage, describe_sink_field, describe_solver, describe_trend
from fuzzproto.report.run_text import leg_table, news_text, state_table
from fuzzproto.session.model import Calculated, Session, Side, Token, leaves
from fuzzproto.session.text import counted, duration
from fuzzproto.store.folder import PAGE
from fuzzproto.store.records import Finding, Merged, Run

_REDRAW_SECONDS = 0.5
_LINE_SECONDS = 5.0
_LESSONS_SHOWN = 10
_FEEDBACK = {
    Feedback.EDGES: "edges from AFL++'s map, and states from replies",
    Feedback.BLOCKS: "blocks from breakpoints, and states from replies",
    Feedback.REPLIES: "states from replies",
    Feedback.NONE: "none",
}


def _places(sessions: list[Session], side: Side) -> str:
    places = [
        f"leg {f'{session + 1}.' * (len(sessions) > 1)}{leg + 1}" + f" token {token}" * (token >= 0)
        for session, leg, token, _ in grammar_marks(sessions, side)
    ]
    return ", ".join(places[:_LESSONS_SHOWN] + ["..."] * (len(places) > _LESSONS_SHOWN))


def _feedback(start: Started) -> str:
    words = f", with {start.words:,} words and numbers from the program" * bool(start.words)
    forks = " It is started by its fork server." * start.forks
    return f"Feedback: {_FEEDBACK[start.feedback]}{words}.{forks}"


def _sort_of(derived: Token) -> str:
    return "computed value" if isinstance(derived.rule, Calculated) else derived.kind


class Display:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._console = console(stderr=True)
        self._live = Live(console=self._console, auto_refresh=False, transient=True)
        self._recent: deque[tuple[float, int]] = deque(maxlen=6)

    def __enter__(self) -> "Display":
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def note(self, text: str) -> None:
        warn(text)

    def started(self, run: Run, start: Started) -> None:
        self._run, self._began = run, time.monotonic()
        self._total = min(filter(None, (start.cases, self._limits.cases)), default=None)
        self._recent.append((self._began, run.cases))
        self._aims_told = len(run.sink_fields)
        if run.cases:
            say(f"Resuming after {counted(run.cases, 'case')} and {counted(len(run.findings), 'finding')}.")
        else:
            self._tell_lessons(start)
        legs = counted(len(tables.by_leg(run)), "leg")
        doing, sessions = "Fuzzing" if run.side is Side.CLIENT else "Serving on", counted(len(run.sessions), "session")
        say(f"{doing} {start.target} with {legs} of {sessions}, seed {run.setup.seed}; {start.silence}.")
        say(_feedback(start))
        say(f"Follow it in {Path(run.folder, PAGE)}. Ctrl-C stops it.")
        if self._console.is_interactive:
            self._live.start()

    def _tell_lessons(self, start: Started) -> None:
        sent = (start.sessions[session].legs[leg] for session, leg in start.legs)
        if kinds := Counter(_sort_of(leaf) for leg in sent for leaf in leaves(leg.tokens) if leaf.rule):
            listed = ", ".join(counted(number, kind).replace("echos", "echoes") for kind, number in kinds.most_common())
            seen = f" The target was seen to check {start.confirmed} of them." * bool(start.confirmed)
            say(f"Repairing {listed}.{seen}")
        if start.rules:
            say(f"Generating from {counted(len(start.rules), 'rule')} in {_places(start.sessions, self._run.side)}.")
        for lesson in start.learned[:_LESSONS_SHOWN]:
            say(f"Learned: {lesson}.")
        if len(start.learned) > _LESSONS_SHOWN:
            say(f"Learned {len(start.learned) - _LESSONS_SHOWN} more such things.")

    def found(self, news: Finding | Merged) -> None:
        say(news_text(news))

    def tick(self) -> None:
        now, run = time.monotonic(), self._run
        for aim in run.sink_fields[self._aims_told : _LESSONS_SHOWN]:
            say(f"Aiming: {describe_sink_field(aim, run)}.")
        self._aims_told = len(run.sink_fields)
        if now - self._recent[-1][0] < (_REDRAW_SECONDS if self._live.is_started else _LINE_SECONDS):
            return
        self._recent.append((now, run.cases))
        solving = describe_solver(run)
        guidance = "; ".join(
            filter(None, (describe_coverage(run), describe_trend(run), solving and f"solver: {solving}"))
        )
        if self._live.is_started:
            rows = max(3, min(20, (self._console.height - 14) // 2))
            states: list[RenderableType] = [state_table(run, rows), ""] if run.transitions else []
            status = Text(self._status(now), "bold"), Text(guidance)
            self._live.update(Group("", leg_table(run, rows), "", *states, *status), refresh=True)
        else:
            outcomes = ", ".join(f"{cases:,} {outcome}" for outcome, cases in tables.totals(run).most_common())
            say(f"{self._status(now)} ({outcomes})" + f"; {guidance}" * bool(guidance))

    def _status(self, now: float) -> str:
        (then, before), cases = self._recent[0], self._run.cases
        rate, elapsed = (cases - before) / (now - then), now - self._began
        ends = [self._limits.seconds - elapsed] if self._limits.seconds else []
        ends += [(self._total - cases) / rate] if self._total and rate else []
        left = "" if not ends else f", {duration(min(ends))} left" if min(ends) > 0 else ", finishing the findings"
        findings = counted(len(self._run.findings), "finding")
        return f"{duration(elapsed)}{left}: {counted(cases, 'case')}, {rate:,.0f} cases/s, {findings}"
