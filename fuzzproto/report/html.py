"""A run as one HTML page, with no script and nothing to fetch."""

import math
from collections.abc import Collection
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2

from fuzzproto.analyze.analysis import Analysis
from fuzzproto.replay.player import Outcome
from fuzzproto.report import analysis_text, graph, outlook, tables, words
from fuzzproto.report.marked import marked_legs
from fuzzproto.session.text import escaped, harmless
from fuzzproto.store.records import Run

REFRESH_SECONDS = 3
_WIDTH, _HEIGHT = 1000, 150
_MOST_ROWS = 200


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: harmless(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"escaped": escaped, "count": "{:,}".format}
    return environment.from_string((files("fuzzproto.report") / "page.html").read_text("utf-8"))


def html(run: Run, known: Collection[int], analysis: Analysis | None, live: bool = False) -> str:
    """A `live` page reloads itself."""
    totals = tables.totals(run)
    legs = [(tables.leg_label(run, session, leg), row) for (session, leg), row in tables.by_leg(run).items()]
    return _template().render(
        run=run,
        known=known,
        refresh=REFRESH_SECONDS * live,
        words=words,
        analysis=analysis,
        analysis_text=analysis_text,
        marked_legs=marked_legs,
        outcomes=[outcome for outcome in Outcome if totals[outcome]],
        tables={"leg": legs[:_MOST_ROWS], "heuristic": list(tables.by_heuristic(run).items())},
        chart=_chart(run),
        outlook=outlook,
        graph=graph,
        states=[(*state, tables.legs_from(run, state[0])) for state in outlook.by_state(run).most_common(_MOST_ROWS)],
    )


def _chart(run: Run) -> dict[str, Any]:
    seconds, cases = max(run.seconds, 1e-3), max(run.cases, 1)
    step = _round_step(seconds)

    def x(at: float) -> float:
        return round(_WIDTH * min(1.0, at / seconds), 1)

    def line(points: list[tuple[float, int]], top: int) -> str:
        return " ".join(f"{x(at)},{_HEIGHT * (1 - so_far / top):.1f}" for at, so_far in points)

    return {
        "width": _WIDTH,
        "height": _HEIGHT,
        "line": line(run.progress.points, cases),
        "coverage": line(run.coverage.points, run.reached) if run.reached else "",
        "ticks": [(x(step * count), f"{step * count:g} s") for count in range(int(seconds / step) + 1)],
        "findings": [(x(finding.seconds), finding.id) for finding in run.findings],
    }


def _round_step(span: float) -> float:
    unit = 10.0 ** math.floor(math.log10(span / 10))
    return next(unit * factor for factor in (1, 2, 5, 10) if span / (unit * factor) <= 10)
