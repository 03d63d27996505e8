"""Progress while fuzzing: a live table on a terminal, and plain lines anywhere else."""

import time
from collections import Counter, deque
from contextlib import ExitStack
from pathlib import Path

from rich.console import Group, RenderableType
from rich.live import Live
from rich.text import Text

from fuzzproto.cli.console import console, say, warn
from fuzzproto.config.settings import Settings
from fuzzproto.config.values import FeedbackKind
from fuzzproto.engine.messages import Started
from fuzzproto.mutate.grammar.marks import grammar_marks
from fuzzproto.report import tables
from fuzzproto.report.coverage_summary import describe_coverage, describe_sink_field, describe_solver, describe_trend
from fuzzproto.report.run_text import leg_table, news_text, state_table
from fuzzproto.session.model import FIRST_UNNAMED_ID, Calculated, Session, Side, Token, walk
from fuzzproto.session.text import counted, duration, per_second
from fuzzproto.store.folder import PAGE
from fuzzproto.store.records import Run
from fuzzproto.triage.finding import FindingRecord, Merged

_REDRAW_SECONDS = 0.5
_LINE_SECONDS = 5.0
_MOST_SHOWN = 10
_FEEDBACK = {
    FeedbackKind.EDGES: "edges that the target counts, and states from replies",
    FeedbackKind.BLOCKS: "blocks from breakpoints, and states from replies",
    FeedbackKind.REPLIES: "states from replies",
    FeedbackKind.NONE: "none",
}


def _grammar_marks(sessions: list[Session], side: Side) -> str:
    marks = []
    for session, leg, token, _ in grammar_marks(sessions, side):
        name = f"leg {session + 1}.{leg + 1}" if len(sessions) > 1 else f"leg {leg + 1}"
        if token >= FIRST_UNNAMED_ID:
            marks.append(f"a token of {name}")
        else:
            marks.append(f"{name} token {token}" if token >= 0 else name)
    return ", ".join(marks if len(marks) <= _MOST_SHOWN else [*marks[:_MOST_SHOWN], "..."])


def _feedback(start: Started) -> str:
    words = f", with {start.words:,} words and numbers from the program" if start.words else ""
    forks = " It is started by its fork server." if start.has_fork_server else ""
    return f"Feedback: {_FEEDBACK[start.feedback]}{words}.{forks}"


def _sort_of(derived: Token) -> str:
    if derived.encoding:
        return "encoded group"
    return "computed value" if isinstance(derived.rule, Calculated) else derived.kind


class Display:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._console = console(stderr=True)
        self._live = Live(console=self._console, auto_refresh=False, transient=True)
        self._web = ExitStack()
        self._recent: deque[tuple[float, int]] = deque(maxlen=6)
        self._opened, self._next_sign = time.monotonic(), _LINE_SECONDS

    def __enter__(self) -> "Display":
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()
        self._web.close()

    def note(self, text: str) -> None:
        warn(text)

    def waiting(self) -> None:
        if (waited := time.monotonic() - self._opened) >= self._next_sign:
            say(f"{duration(waited)}: starting the target, and replaying the recording against it.")
            self._next_sign = waited + _LINE_SECONDS

    def started(self, run: Run, start: Started) -> None:
        self._run, self._began = run, time.monotonic()
        self._total = min(filter(None, (start.cases, self._settings.cases)), default=None)
        self._recent.append((self._began, run.cases))
        self._sink_fields_told = len(run.sink_fields)
        if run.cases:
            say(f"Resuming after {counted(run.cases, 'case')} and {counted(len(run.findings), 'finding')}.")
        else:
            self._tell_calibration(start)
        legs = counted(len(tables.by_leg(run)), "leg")
        doing, sessions = "Fuzzing" if run.side is Side.CLIENT else "Serving on", counted(len(run.sessions), "session")
        say(f"{doing} {start.target} with {legs} of {sessions}, seed {run.setup.seed}; {start.silence}.")
        say(_feedback(start))
        if self._settings.web:
            from fuzzproto.cli.browser import served_during_run

            url = self._web.enter_context(served_during_run(Path(run.folder), self._settings))
            say(f"Follow it at {url} in a browser. Ctrl-C stops it.")
        else:
            say(f"Follow it in {Path(run.folder, PAGE)}. Ctrl-C stops it.")
        if self._console.is_interactive:
            self._live.start()

    def _tell_calibration(self, start: Started) -> None:
        sent = (start.sessions[session].legs[leg] for session, leg in start.legs)
        if kinds := Counter(_sort_of(leaf) for leg in sent for leaf in walk(leg.tokens) if leaf.rule or leaf.encoding):
            listed = ", ".join(counted(number, kind) for kind, number in kinds.most_common())
            listed = listed.replace("echos", "echoes").replace("addresss", "addresses")
            seen = f" The target was seen to check {start.confirmed} of them." if start.confirmed else ""
            say(f"Repairing {listed}.{seen}")
        if start.rules:
            where = _grammar_marks(start.sessions, self._run.side)
            say(f"Generating from {counted(len(start.rules), 'rule')} in {where}.")
        for change in start.learned[:_MOST_SHOWN]:
            say(f"Learned: {change}.")
        if len(start.learned) > _MOST_SHOWN:
            say(f"Learned {len(start.learned) - _MOST_SHOWN} more such things.")

    def found(self, news: FindingRecord | Merged) -> None:
        say(news_text(news))

    def tick(self) -> None:
        now, run = time.monotonic(), self._run
        for sink_field in run.sink_fields[self._sink_fields_told : _MOST_SHOWN]:
            say(f"Dangerous call: {describe_sink_field(sink_field, run)}.")
        self._sink_fields_told = len(run.sink_fields)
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
            say(f"{self._status(now)} ({outcomes})" + (f"; {guidance}" if guidance else ""))

    def _status(self, now: float) -> str:
        (then, before), cases = self._recent[0], self._run.cases
        rate, elapsed = (cases - before) / (now - then), now - self._began
        ends = [self._settings.time - elapsed] if self._settings.time else []
        ends += [(self._total - cases) / rate] if self._total and rate else []
        left = "" if not ends else f", {duration(min(ends))} left" if min(ends) > 0 else ", finishing the findings"
        findings = counted(len(self._run.findings), "finding")
        return f"{duration(elapsed)}{left}: {counted(cases, 'case')}, {per_second(rate)} cases/s, {findings}"
