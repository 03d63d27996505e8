"""The words, tables and JSON that only a campaign has."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fuzzproto.config.values import FeedbackKind
from fuzzproto.report.comparison import Comparison, MedianInterval
from fuzzproto.session.text import counted
from fuzzproto.store.records import Run


class SummaryTable(NamedTuple):
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]


def unit_of(run: Run) -> str:
    return run.setup.feedback if FeedbackKind(run.setup.feedback).is_coverage else "states"


def engine_summary(run: Run) -> SummaryTable | None:
    if not run.trial_stats:
        return None
    rows = [
        [name, *(f"{count:,}" for count in (own.cases, own.reached, own.first, own.received, own.taught, own.losses))]
        for name, own in run.trial_stats.engines.items()
    ]
    headings = ("engine", "cases", unit_of(run), "found first", "cases received", "gained by them", "lost")
    return SummaryTable(f"Engines, with the policy {run.trial_stats.trial.policy}", headings, rows)


def engines_json(run: Run) -> list[dict[str, Any]]:
    return [
        {"name": name, **{key: getattr(own, key) for key in own.__slots__}}
        for name, own in (run.trial_stats.engines.items() if run.trial_stats else ())
    ]


def comparison_tables(comparison: Comparison) -> Iterator[SummaryTable]:
    rows = [
        [
            result.name,
            str(len(result.runs)),
            f"{result.reached.median:,g} {unit_of(result.runs[0])}",
            _interval(result.reached),
            f"{result.findings.median:g}",
            f"{result.cases.median:,.0f}",
        ]
        for result in comparison.results
    ]
    yield SummaryTable("Medians", ("experiment", "trials", "reached", "interval", "findings", "cases"), rows)
    if comparison.tests:
        rows = [[test.first, test.second, f"{test.effect:.0%}", f"{test.p:.3f}"] for test in comparison.tests]
        yield SummaryTable(
            "Mann-Whitney tests, not corrected for their number", ("first", "second", "first wins", "p"), rows
        )


def comparison_summary(comparison: Comparison) -> str:
    runs = comparison.runs
    cut_short = len(runs) - sum(len(result.runs) for result in comparison.results)
    summary = (
        f"{counted(len(comparison.findings), 'finding')} in {counted(sum(run.cases for run in runs), 'case')} "
        f"of {counted(len(runs), 'trial')}."
    )
    return f"{summary} The statistics leave out {cut_short} unfinished." if cut_short else summary


def comparison_json(comparison: Comparison) -> dict[str, Any]:
    experiments = [
        {
            "name": result.name,
            "runs": [Path(run.folder).name for run in result.runs],
            **{key: getattr(result, key)._asdict() for key in ("reached", "findings", "cases")},
        }
        for result in comparison.results
    ]
    return {"experiments": experiments, "tests": [test._asdict() for test in comparison.tests]}


def _interval(interval: MedianInterval) -> str:
    return f"{interval.low:,g} to {interval.high:,g} ({interval.confidence:.0%})" if interval.confidence else ""
