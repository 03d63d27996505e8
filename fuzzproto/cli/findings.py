"""The commands that work from a run: report, repro and triage."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fuzzproto.cli import options
from fuzzproto.config.settings import Settings
from fuzzproto.errors import JobError

if TYPE_CHECKING:
    from fuzzproto.report.comparison import Comparison
    from fuzzproto.store.records import Run
    from fuzzproto.triage.baseline import BaselineEntry

_Baseline = Sequence["BaselineEntry"]
_run = click.argument("folder", metavar="RUN", type=click.Path(path_type=Path))


@click.command()
@_run
@click.option("--json", "as_json", is_flag=True, help="Print it as JSON.")
@click.option("--html", metavar="FILE", help="Write it as one self-contained page.")
@click.option("--junit", metavar="FILE", help="Write it as JUnit XML.")
@click.option("--sarif", metavar="FILE", help="Write it as SARIF.")
@click.option("--at", metavar="TIME", help="List the cases sent around this time instead, such as 14:03:27.")
@click.option("--case", type=click.IntRange(1), metavar="N", help="Show this case instead, and its transcript.")
@options.with_settings("report")
def report(
    folder: Path, as_json: bool, settings: Settings, at: str | None, case: int | None, **files: str | None
) -> int:
    """Show a run's findings, and its outcomes by leg and heuristic.

    RUN is the folder that 'fuzz', 'serve' or 'campaign' made. It can be read while the run goes on.
    """
    from fuzzproto.api.runs import load_baseline
    from fuzzproto.api.trial_folder import read_comparison
    from fuzzproto.store.reader import read_run

    if settings.web and (as_json or at or case or any(files.values())):
        raise JobError("--web goes with no other form of report; ask for those in a second command")
    if at or case:
        if (at and case) or any(files.values()):
            raise JobError("--at and --case go only with --json, one at a time")
        _show_cases(read_run(folder), at, case, as_json)
        return 0
    comparison = read_comparison(folder)
    runs = comparison.runs if comparison else [read_run(folder)]
    if settings.web:
        from fuzzproto.cli.browser import serve_until_interrupted

        serve_until_interrupted(folder, settings)
        return 0
    baseline = load_baseline(settings.baseline)
    _write_for_ci(runs, baseline, settings, files["junit"], files["sarif"])
    as_text = not (as_json or any(files.values()))
    if comparison:
        return _show_trials(comparison, baseline, settings, as_json, as_text, files["html"])
    return _show_run(runs[0], baseline, settings, as_json, as_text, files["html"])


def _write_for_ci(
    runs: Sequence["Run"], baseline: _Baseline, settings: Settings, junit_file: str | None, sarif_file: str | None
) -> None:
    from fuzzproto.api.export import write_text
    from fuzzproto.report.junit import junit
    from fuzzproto.report.sarif import sarif

    for form, name in ((junit, junit_file), (sarif, sarif_file)):
        if name:
            write_text(form(runs, baseline, settings.allow_incomplete), form.__name__, name)


def _show_run(
    run: "Run", baseline: _Baseline, settings: Settings, as_json: bool, as_text: bool, page: str | None
) -> int:
    from fuzzproto.api.export import write_text
    from fuzzproto.api.runs import analysis_for_page
    from fuzzproto.cli import console
    from fuzzproto.report.as_json import run_json
    from fuzzproto.report.run_text import run_text
    from fuzzproto.report.verdict import exit_status
    from fuzzproto.triage.baseline import known_among

    known = known_among(run.findings, baseline)
    if page:
        from fuzzproto.report.html import html

        write_text(html(run, known, analysis_for_page(run)), "html", page)
    if as_json:
        print(json.dumps(run_json(run, known), indent=2))
    if as_text:
        console.show(run_text(run, known, detailed=True))
    return exit_status(len(run.findings) > len(known), [run], settings.allow_incomplete)


def _show_trials(
    comparison: "Comparison", baseline: _Baseline, settings: Settings, as_json: bool, as_text: bool, page: str | None
) -> int:
    from fuzzproto.api.export import write_text
    from fuzzproto.api.trial_folder import known_in
    from fuzzproto.cli import console
    from fuzzproto.report.as_json import trials_json
    from fuzzproto.report.html import comparison_html
    from fuzzproto.report.run_text import comparison_text
    from fuzzproto.report.verdict import exit_status

    known = known_in(comparison, baseline)
    if page:
        write_text(comparison_html(comparison), "html", page)
    if as_json:
        print(json.dumps(trials_json(comparison, known), indent=2))
    if as_text:
        console.show(comparison_text(comparison, known))
    return exit_status(len(comparison.findings) > len(known), comparison.runs, settings.allow_incomplete)


def _show_cases(run: "Run", at: str | None, number: int | None, as_json: bool) -> None:
    from fuzzproto.api.runs import case_numbered, cases_at
    from fuzzproto.cli import console
    from fuzzproto.report.cases_text import case_line, cases_around, sent_json, transcript_text

    if at:
        moment, cases = cases_at(run, at)
        document, lines = sent_json(cases, run), list(cases_around(moment, cases, run))
    else:
        sent, packets = case_numbered(run, number or 1)
        document, lines = sent_json([sent], run, packets), [case_line(sent, run), *transcript_text(packets)]
    if as_json:
        print(json.dumps(document, indent=2))
    else:
        console.show(lines)


@click.command(cls=options.CommandAfterDashes)
@_run
@click.argument("finding", type=int, required=False)
@options.with_settings("repro")
def repro(folder: Path, finding: int | None, settings: Settings) -> int:
    """Play a finding again, or all of a run's as a regression suite.

    Exits with 1 if a failure comes back, or else with 3 if the target would not let one be tried. Give the target
    again: a command stored in a run is never started.
    """
    from fuzzproto.api import single_worker
    from fuzzproto.api.trial_folder import to_reproduce
    from fuzzproto.cli import console
    from fuzzproto.report.replay_text import repro_text
    from fuzzproto.report.verdict import FOUND, INCOMPLETE, PASSED

    results = []
    for run, number in to_reproduce(folder, finding):
        for result in single_worker.repro(run, number, settings, console.warn):
            console.show(repro_text(result, run))
            results.append(result)
    failing, untried = [each for each in results if each.signature], [each for each in results if each.unreached]
    if len(results) > 1:
        rest = f" {len(untried)} could not be tried." if untried else ""
        console.show([f"{len(failing)} of {len(results)} findings still fail.{rest}"])
    if failing:
        return FOUND
    return INCOMPLETE if untried and not settings.allow_incomplete else PASSED


@click.command(cls=options.CommandAfterDashes)
@_run
@options.with_settings("triage")
def triage(folder: Path, settings: Settings) -> int:
    """Confirm and reduce what a run had no time for.

    Ctrl-C keeps what is done. Give the target again: a command stored in a run is never started.
    """
    from fuzzproto.api import single_worker
    from fuzzproto.cli import console
    from fuzzproto.report.run_text import findings_text, news_text
    from fuzzproto.report.verdict import exit_status

    run = single_worker.triage(folder, settings, console.warn, lambda news: console.say(news_text(news)))
    console.show(findings_text(run, (), detailed=False))
    return exit_status(bool(run.findings), [run], settings.allow_incomplete)
