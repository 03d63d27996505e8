"""The pages and downloads of a run. All are made from its database, so no path in a URL ever names a file."""

import json
from collections.abc import Sequence
from pathlib import Path

from fuzzproto.api.runs import analysis_for_page, case_numbered
from fuzzproto.api.trial_folder import read_comparison
from fuzzproto.errors import JobError
from fuzzproto.report.bundle import bundle
from fuzzproto.report.cases_text import messages_of, sent_json
from fuzzproto.report.html import case_html, comparison_html, html
from fuzzproto.store.folder import FINDINGS, PAGE, holds_run, trial_folders
from fuzzproto.store.reader import read_run
from fuzzproto.store.records import Run
from fuzzproto.triage.baseline import BaselineEntry, known_among
from fuzzproto.web.server import WebResource

_NOT_THERE = "there is no such page"


class RunSite:
    def __init__(self, folder: Path, baseline: Sequence[BaselineEntry]) -> None:
        self._folder, self._baseline = folder, baseline

    def __call__(self, parts: list[str], query: dict[str, str]) -> WebResource:
        trials = {} if holds_run(self._folder) else {trial.name: trial for trial in trial_folders(self._folder)}
        if parts[0] in trials:
            return self._of_run(read_run(trials[parts[0]]), parts[1:], query)
        if not (comparison := read_comparison(self._folder)):
            return self._of_run(read_run(self._folder), parts, query)
        if parts not in ([""], [PAGE]):
            raise JobError(_NOT_THERE)
        return WebResource(comparison_html(comparison, live=True).encode())

    def _of_run(self, run: Run, parts: list[str], query: dict[str, str]) -> WebResource:
        if parts in ([""], [PAGE]):
            analysis, known = analysis_for_page(run) if run.ended else None, known_among(run.findings, self._baseline)
            return WebResource(html(run, known, analysis, live=not run.ended, served=True).encode())
        match parts:
            case ["case"]:
                sent, packets = case_numbered(run, number := _number(query.get("number", "")))
                return WebResource(case_html(run, sent, packets, list(_case_files(run, number))).encode())
            case ["cases", digits, name]:
                return _download(_case_files(run, _number(digits)), name)
            case [folder, digits, name] if folder == FINDINGS and _number(digits) in run.failures:
                return _download(bundle(run.failures[_number(digits)], run), name)
        raise JobError(_NOT_THERE)


def _case_files(run: Run, number: int) -> dict[str, bytes]:
    sent, packets = case_numbered(run, number)
    messages = enumerate(messages_of(sent.case, run, packets), 1)
    files = {f"{at}-{message.sender}.bin": message.data for at, message in messages}
    return {"case.json": json.dumps(sent_json([sent], run, packets), indent=2).encode()} | files


def _download(files: dict[str, bytes], name: str) -> WebResource:
    if name not in files:
        raise JobError(_NOT_THERE)
    return WebResource(files[name], name)


def _number(text: str) -> int:
    digits = text.strip().replace(",", "")
    if not (digits.isascii() and digits.isdigit() and len(digits) < 16):
        raise JobError("give a number")
    return int(digits)
