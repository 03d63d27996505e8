"""A run for the terminal. Text from the target is wrapped in `Text`, so that none of it is read as markup."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from fuzzproto.replay.player import Outcome
from fuzzproto.report import finding_text, tables, verdict
from fuzzproto.report.campaign import SummaryTable, comparison_summary, comparison_tables, engine_summary
from fuzzproto.report.comparison import Comparison
from fuzzproto.report.coverage_summary import (
    by_state,
    describe_coverage,
    describe_sink_field,
    describe_solver,
    describe_trend,
)
from fuzzproto.session.text import counted, harmless
from fuzzproto.store.folder import FINDINGS, PAGE
from fuzzproto.store.records import Run
from fuzzproto.triage.finding import FindingRecord, Merged

_FRAMES = 8
_ALARMING = (Outcome.HUNG, Outcome.CRASHED)


def _table() -> Table:
    return Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True, padding=(0, 0, 0, 1))


def outcome_table(title: str, rows: Sequence[tuple[str, Counter[Outcome]]]) -> Table:
    """Leaves out the outcomes that never happened, so that it fits 80 columns."""
    shown = [outcome for outcome in Outcome if any(row[outcome] for _, row in rows)]
    table = _table()
    table.add_column(title, max_width=30, overflow="crop")
    for name in ("cases", *shown):
        table.add_column(name, justify="right", no_wrap=True, style="red" if name in _ALARMING else None)
    for label, row in rows:
        table.add_row(
            Text(label, no_wrap=True), f"{row.total():,}", *(f"{row[name]:,}" if row[name] else "" for name in shown)
        )
    return table


def leg_table(run: Run, most: int) -> Table:
    legs = list(tables.by_leg(run).items())
    several = len(run.sessions) > 1
    shown = most - 1 if len(legs) > most else most
    rows = [(tables.leg_label(run, session, leg), row) for (session, leg), row in legs[:shown]]
    if rest := legs[len(rows) :]:
        rows.append((f"{len(rest):,} more", sum((row for _, row in rest), Counter())))
    return outcome_table("session.leg" if several else "leg", rows)


def state_table(run: Run, most: int) -> Table:
    """The commonest states, each with the legs that were then sent, and in how many cases."""
    table, states = _table(), by_state(run)
    table.add_column("state", max_width=36, overflow="crop", no_wrap=True)
    table.add_column("cases", justify="right", no_wrap=True)
    table.add_column("legs sent from it", max_width=34, no_wrap=True)
    for state, cases in states.most_common(most - 1 if len(states) > most else most):
        table.add_row(Text(harmless(state)), f"{cases:,}", Text(tables.legs_from(run, state)))
    if len(states) > most:
        table.add_row(f"{len(states) - most + 1:,} more")
    return table


def summary_table(summary: SummaryTable) -> Table:
    table = _table()
    for at, heading in enumerate(summary.headings):
        table.add_column(heading, justify="right" if at else "left")
    for row in summary.rows:
        table.add_row(*(Text(harmless(cell)) for cell in row))
    return table


def comparison_text(comparison: Comparison, known: Collection[int]) -> Iterator[RenderableType]:
    for summary in comparison_tables(comparison):
        yield from (Text(summary.title, "bold"), summary_table(summary), "")
    for number, (run, finding) in enumerate(comparison.findings, 1):
        yield headline(replace(finding, id=number), number in known)
        yield Text("  " + harmless(finding_text.cause_of(finding, run)))
        yield from (Text("  " + harmless(finding_text.command_for("repro", run, str(finding.id))), style="dim"), "")
    yield from (Text(f"Warning: {harmless(text)}", "yellow") for text in verdict.trial_warnings(comparison.runs))
    yield Text(comparison_summary(comparison), "bold")
    yield Text(harmless(f"{'Report:':11}{Path(comparison.runs[0].folder).parent / PAGE}"))


def headline(finding: FindingRecord, is_known: bool = False) -> Text:
    label = f"{'Finding' if finding.confirmed else 'Unconfirmed'} {finding.id}"
    if is_known:
        label += " (known)"
    style = "bold red" if finding.confirmed and not is_known else "yellow"
    return Text.assemble((label, style), ": ", harmless(finding_text.title_of(finding)))


def news_text(news: FindingRecord | Merged) -> Text:
    return (
        headline(news)
        if isinstance(news, FindingRecord)
        else Text(f"Number {news.gone} is the same bug as finding {news.kept.id}.")
    )


def output_tail(output: str) -> Iterator[Text]:
    return (Text("  | " + harmless(line), style="dim") for line in finding_text.SHORT.of(output))


def run_text(run: Run, known: Collection[int], detailed: bool) -> Iterator[RenderableType]:
    yield leg_table(run, 200 if detailed else 20)
    if engines := engine_summary(run):
        yield from ("", summary_table(engines))
    if detailed:
        yield ""
        yield outcome_table("heuristic", [(harmless(name), row) for name, row in tables.by_heuristic(run).items()])
    if detailed and run.transitions:
        yield ""
        yield state_table(run, 250)
    if detailed and run.sink_fields:
        yield ""
        yield from (Text(harmless(describe_sink_field(sink_field, run))) for sink_field in run.sink_fields)
    yield ""
    yield from findings_text(run, known, detailed)


def warnings_text(run: Run) -> Iterator[Text]:
    lines = [
        *(Text.assemble(("Incomplete: ", "bold yellow"), harmless(text)) for text in verdict.why_incomplete(run)),
        *(Text.assemble(("Warning: ", "yellow"), harmless(text)) for text in verdict.lesser_warnings(run)),
    ]
    return iter([*lines, Text()] if lines else ())


def findings_text(run: Run, known: Collection[int], detailed: bool) -> Iterator[Text]:
    failures = (*run.findings, *run.unconfirmed)
    for finding in failures:
        yield headline(finding, finding.id in known)
        yield Text("  " + harmless(finding_text.cause_of(finding, run)))
        if finding.evidence:
            yield Text("  " + harmless(finding_text.evidence_line(finding.evidence)))
        yield Text("  " + harmless(finding_text.facts_of(finding)), style="dim")
        if detailed:
            yield from (Text("  " + harmless(line), style="dim") for line in finding_text.stack_of(finding)[:_FRAMES])
            yield from (Text(f"  variant: {harmless(each)}", style="dim") for each in finding.variants)
            yield from output_tail(finding.output)
        yield Text()
    yield from warnings_text(run)
    yield Text(harmless(finding_text.summary_of(run, len(known))), "bold")
    has_scripts = all(finding_text.stands_alone(finding, run) for finding in run.findings)
    files = "a bug report, script and pcap" if has_scripts else "a bug report and pcap"
    hints = {
        "Skipped": f"{counted(run.skipped, 'more case')}, {finding_text.why_skipped(run)}" if run.skipped else "",
        "Checks": ", ".join(run.checks),
        "Reached": describe_coverage(run),
        "Trend": describe_trend(run),
        "Solver": describe_solver(run),
        "Grammar": finding_text.coverage_of(run) if run.setup.rules else "",
        "Report": str(Path(run.folder, PAGE)),
        "Files": f"{Path(run.folder, FINDINGS)} has {files} for each" if run.findings else "",
        "Reproduce": finding_text.command_for("repro", run, str(failures[0].id)) if failures else "",
        "Finish": finding_text.command_for("triage", run) if any(not finding.reduced for finding in failures) else "",
    }
    yield from (Text(harmless(f"{label + ':':11}{hint}")) for label, hint in hints.items() if hint)
