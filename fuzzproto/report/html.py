"""A run as one HTML page, with no script and nothing to fetch."""

import math
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import jinja2

from fuzzproto.analyze.analysis import Analysis
from fuzzproto.replay.player import Outcome
from fuzzproto.replay.transcript import TranscriptEntry
from fuzzproto.report import (
    analysis_text,
    campaign,
    code_coverage,
    coverage_summary,
    finding_text,
    scope,
    state_graph,
    tables,
    verdict,
)
from fuzzproto.report.cases_text import SentCase, messages_of
from fuzzproto.report.comparison import Comparison, median_growth
from fuzzproto.report.fields import fields_by_leg
from fuzzproto.report.mutation_diff import marked_legs
from fuzzproto.session.describe import describe_case
from fuzzproto.session.text import counted, escaped, harmless
from fuzzproto.store.records import Run

REFRESH_SECONDS = 3
_WIDTH, _HEIGHT, _TALL = 1000, 150, 260
_MOST_ROWS = 200


@cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fuzzproto.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: harmless(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"escaped": escaped, "count": "{:,}".format}
    return environment.get_template(name)


def html(run: Run, known: Collection[int], analysis: Analysis | None, live: bool = False, served: bool = False) -> str:
    """A `live` page reloads itself. One that is `served` links to downloads and cases."""
    fields = fields_by_leg(run)
    totals = tables.totals(run)
    legs = [(tables.leg_label(run, session, leg), row) for (session, leg), row in tables.by_leg(run).items()]
    return _template("page.html").render(
        run=run,
        known=known,
        refresh=REFRESH_SECONDS if live else 0,
        served=served,
        scope=scope,
        gaps=scope.lesser_gaps(run, fields),
        fields=[(tables.leg_label(run, *leg), own) for leg, own in islice(fields.items(), _MOST_ROWS)],
        most_rows=_MOST_ROWS,
        code_coverage=code_coverage,
        counted=counted,
        finding_text=finding_text,
        verdict=verdict,
        analysis=analysis,
        analysis_text=analysis_text,
        marked_legs=marked_legs,
        outcomes=[outcome for outcome in Outcome if totals[outcome]],
        tables={"leg": legs[:_MOST_ROWS], "heuristic": list(tables.by_heuristic(run).items())},
        chart=_chart(run),
        engines=campaign.engine_summary(run),
        engine_curves=run.trial_stats
        and _curves({name: own.growth for name, own in run.trial_stats.engines.items()}, run.seconds),
        coverage_summary=coverage_summary,
        state_graph=state_graph,
        states=[
            (state, cases, tables.legs_from(run, state))
            for state, cases in coverage_summary.by_state(run).most_common(_MOST_ROWS)
        ],
    )


def case_html(run: Run, sent: SentCase, packets: Sequence[TranscriptEntry], files: Sequence[str]) -> str:
    return _template("case.html").render(
        number=sent.case.number + 1,
        sent=sent,
        description=describe_case(sent.case, run.sessions),
        has_transcript=bool(packets),
        messages=messages_of(sent.case, run, packets)[:_MOST_ROWS],
        files=files[:_MOST_ROWS],
    )


def comparison_html(comparison: Comparison, live: bool = False) -> str:
    growths = {result.name: median_growth(result) for result in comparison.results}
    return _template("comparison.html").render(
        refresh=REFRESH_SECONDS if live else 0,
        summary=campaign.comparison_summary(comparison),
        summary_tables=campaign.comparison_tables(comparison),
        chart=_curves(growths, max(run.seconds for run in comparison.runs)),
        findings=[(Path(run.folder).name, finding) for run, finding in comparison.findings],
        warnings=verdict.trial_warnings(comparison.runs),
        trials=[Path(run.folder).name for run in comparison.runs],
    )


def _curves(growths: Mapping[str, Sequence[tuple[float, int]]], seconds: float) -> dict[str, Any]:
    last_points = [points[-1] for points in growths.values()]
    seconds, top = max(seconds, 1e-3), max([1, *(reached for _, reached in last_points)])

    def line(points: Sequence[tuple[float, int]]) -> str:
        levels = {round(_WIDTH * at / seconds): reached for at, reached in points}
        corners = ((x, levels[left]) for left, right in pairwise([*levels, _WIDTH]) for x in (left, right))
        return " ".join(f"{x},{_TALL * (1 - reached / top):.1f}" for x, reached in corners)

    return {
        "width": _WIDTH,
        "height": _TALL,
        "ticks": _ticks(seconds),
        "levels": [(_TALL * (1 - level / top), level) for level in (0, top // 2, top)],
        "lines": [
            (name, f"hsl({(210 + 137 * at) % 360} 65% 48%)", line(points))
            for at, (name, points) in enumerate(growths.items())
        ],
    }


def _chart(run: Run) -> dict[str, Any]:
    seconds, cases = max(run.seconds, 1e-3), max(run.cases, 1)

    def x(at: float) -> float:
        return round(_WIDTH * min(1.0, at / seconds), 1)

    def line(points: list[tuple[float, int]], top: int) -> str:
        return " ".join(f"{x(at)},{_HEIGHT * (1 - so_far / top):.1f}" for at, so_far in points)

    return {
        "width": _WIDTH,
        "height": _HEIGHT,
        "line": line(run.progress.points, cases),
        "coverage": line(run.coverage.points, run.reached) if run.reached else "",
        "ticks": _ticks(seconds),
        "findings": [(x(finding.seconds), finding.id) for finding in run.findings],
    }


def _ticks(span: float) -> list[tuple[float, str]]:
    unit = 10.0 ** math.floor(math.log10(span / 10))
    step = next(unit * factor for factor in (1, 2, 5, 10) if span / (unit * factor) <= 10)
    return [(round(_WIDTH * step * count / span, 1), f"{step * count:g} s") for count in range(int(span / step) + 1)]
