"""The `fuzzproto` fixture. pytest loads this in every project, so it imports little."""

from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

import fuzzproto as api
from fuzzproto.session.text import harmless

if TYPE_CHECKING:
    from fuzzproto.api.public import Finding, Report

_Path = str | PathLike[str]


class Fuzzer:
    """As `fuzzproto.fuzz`, `serve` and `repro`, but a finding or an incomplete run fails the test."""

    def __init__(self, folders: pytest.TempPathFactory) -> None:
        self._folders = folders

    def fuzz(self, inputs: _Path | Sequence[_Path], command: Sequence[_Path] = (), **options: Any) -> "Report":
        """By default it plays 2,000 cases of seed 1 with no feedback, so that the result is the same each time."""
        return self._run(api.fuzz, inputs, command, options)

    def serve(self, inputs: _Path | Sequence[_Path], command: Sequence[_Path] = (), **options: Any) -> "Report":
        return self._run(api.serve, inputs, command, options)

    def repro(self, run: _Path, command: Sequence[_Path] = (), **options: Any) -> None:
        _fail_on(api.repro(run, command, **options), f"came back, of the findings in {Path(run)}")

    def _run(self, job: "Callable[..., Report]", inputs: object, command: object, options: dict[str, Any]) -> "Report":
        bound: dict[str, Any] = {} if options.keys() & {"time", "plateau"} else {"cases": 2000, "feedback": "none"}
        report = job(inputs, command, **{"seed": 1, "out": self._folders.mktemp("fuzzproto"), **bound, **options})
        _fail_on(report.new_findings, f"found in {report.cases:,} cases of seed {report.seed}")
        if report.incomplete and not options.get("allow_incomplete"):
            pytest.fail(harmless("\n  ".join(["fuzzproto: the run is incomplete", *report.warnings])), pytrace=False)
        return report


def _fail_on(findings: Sequence["Finding"], how: str) -> None:
    if findings:
        listed = "\n".join(f"{finding}\n  {finding.folder or ''}" for finding in findings)
        pytest.fail(harmless(f"fuzzproto: {len(findings)} {how}\n{listed}"), pytrace=False)


@pytest.fixture
def fuzzproto(tmp_path_factory: pytest.TempPathFactory) -> Fuzzer:
    """Runs a bounded campaign with `.fuzz(...)`, or saved findings with `.repro(...)`."""
    return Fuzzer(tmp_path_factory)
