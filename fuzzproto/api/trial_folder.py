"""A folder that holds the several trials of a campaign."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fuzzproto.errors import JobError
from fuzzproto.report.comparison import Comparison, compared
from fuzzproto.store.folder import PAGE, holds_run, trial_folders, write_private
from fuzzproto.store.reader import read_run
from fuzzproto.store.records import Run
from fuzzproto.triage.baseline import BaselineEntry, known_among


def read_comparison(folder: Path) -> Comparison | None:
    """None for any other folder."""
    runs = [run for run in map(read_run, () if holds_run(folder) else trial_folders(folder)) if run.trial_stats]
    return compared(sorted(runs, key=lambda run: run.setup.started)) if runs else None


def known_in(comparison: Comparison, baseline: Sequence[BaselineEntry]) -> set[int]:
    numbered = [replace(finding, id=number) for number, (_, finding) in enumerate(comparison.findings, 1)]
    return set(known_among(numbered, baseline))


def to_reproduce(folder: Path, number: int | None) -> list[tuple[Run, int | None]]:
    """Runs, each with the id of a finding, or None for all. Those of several trials go by the report's numbers."""
    if not (comparison := read_comparison(folder)):
        return [(read_run(folder), number)]
    if number is not None and not 1 <= number <= len(comparison.findings):
        raise JobError(f"{folder} has no finding {number}; it has {len(comparison.findings)}")
    return [(run, each.id) for at, (run, each) in enumerate(comparison.findings, 1) if number in (None, at)]


def write_page(comparison: Comparison, folder: Path) -> None:
    from fuzzproto.report.html import comparison_html

    write_private(folder / PAGE, comparison_html(comparison).encode())
