"""The findings of runs as SARIF 2.1.0, for code scanning."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import starmap
from pathlib import Path
from typing import Any
from urllib.parse import quote

from fuzzproto.oracles.failure import FailureKind
from fuzzproto.process.target import Frame
from fuzzproto.report import finding_text, verdict
from fuzzproto.report.comparison import distinct_findings
from fuzzproto.report.finding_text import evidence_line
from fuzzproto.session.text import harmless
from fuzzproto.store.records import Run
from fuzzproto.triage.baseline import BaselineEntry, known_among, lineless
from fuzzproto.triage.finding import FindingRecord

_RULES = {
    FailureKind.CRASH: "A message crashes the target",
    FailureKind.HANG: "A message makes the target hang",
    FailureKind.MEMORY: "A message makes the target's memory spike",
    FailureKind.CPU: "A message makes the target's processor time spike",
    FailureKind.ERROR: "A message makes the target report an error of its own",
    FailureKind.DISCLOSURE: "A reply holds bytes that were not meant for the client",
    FailureKind.BYPASS: "A protected message is served without a valid credential",
    FailureKind.LEAK: "A message makes the target leak a resource",
    FailureKind.TRAVERSAL: "A path in a message makes the target open a file outside its folder",
    FailureKind.INJECTION: "Text in a message makes the target run a command",
    FailureKind.DIFFERENCE: "The target and a second program disagree about a message",
}
_SOURCE = re.compile(r"(.+):([1-9][0-9]{0,8})")


def sarif(runs: Sequence[Run], baseline: Sequence[BaselineEntry], allow_incomplete: bool) -> str:
    """The trials of a campaign make one SARIF run, with each bug once."""
    tool = {
        "driver": {"name": "fuzzproto", "version": runs[0].setup.release, "rules": list(starmap(_rule, _RULES.items()))}
    }
    findings = distinct_findings(runs)
    numbered = [replace(finding, id=number) for number, (_, finding) in enumerate(findings, 1)]
    known = known_among(numbered, baseline)
    results = [
        _result(finding, run, finding.id in known, _fingerprint(finding, numbered))
        for (run, _), finding in zip(findings, numbered, strict=True)
    ]
    whole = {"tool": tool, "invocations": [_invocation(run, allow_incomplete) for run in runs], "results": results}
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [whole]}, indent=2) + "\n"


def _rule(kind: FailureKind, text: str) -> dict[str, Any]:
    return {
        "id": kind,
        "shortDescription": {"text": text},
        "fullDescription": {"text": f"{text}. fuzzproto has confirmed this by playing the message again."},
        "help": {"text": "The run's folder has a bug report for each finding, and 'fuzzproto repro RUN' plays them."},
    }


def _invocation(run: Run, allow_incomplete: bool) -> dict[str, Any]:
    errors = [] if allow_incomplete else verdict.why_incomplete(run)
    notifications = [
        {"level": "error" if text in errors else "warning", "message": _message(text)}
        for text in verdict.warnings_of(run)
    ]
    return {"executionSuccessful": not errors, "toolExecutionNotifications": notifications}


def _result(finding: FindingRecord, run: Run, is_known: bool, fingerprint: str) -> dict[str, Any]:
    """GitHub needs a region for each result, and of the fingerprints it reads only primaryLocationLineHash."""
    sources = (_location(frame) for frame in finding.stack if frame.own and _SOURCE.fullmatch(frame.place))
    recording = {"physicalLocation": _physical_location(run.setup.inputs[0], 1)}
    sentences = finding.signature, f"Cause: {finding_text.cause_of(finding, run)}", evidence_line(finding.evidence)
    result = {
        "ruleId": finding.kind,
        "level": "error",
        "message": _message(" ".join(f"{sentence}." for sentence in sentences if sentence)),
        "locations": [next(sources, recording)],
        "partialFingerprints": {"primaryLocationLineHash": f"{fingerprint[:16]}:1", "signature/v1": fingerprint},
        "baselineState": "unchanged" if is_known else "new",
        "occurrenceCount": max(1, finding.hits),
    }
    if finding.stack:
        result["stacks"] = [{"frames": [{"location": _location(frame)} for frame in finding.stack]}]
    return result


def _fingerprint(finding: FindingRecord, findings: Sequence[FindingRecord]) -> str:
    """Survives moved lines. Bugs that differ only in their line are told apart by their order."""
    name = lineless(finding.signature)
    alike = [each for each in findings if lineless(each.signature) == name]
    alike.sort(key=lambda each: (len(each.signature), each.signature))
    return hashlib.sha256(ascii((name, alike.index(finding))).encode()).hexdigest()


def _location(frame: Frame) -> dict[str, Any]:
    location: dict[str, Any] = {"message": _message(str(frame))}
    if source := _SOURCE.fullmatch(frame.place):
        location["physicalLocation"] = _physical_location(source[1], int(source[2]))
    return location


def _physical_location(name: str, line: int) -> dict[str, Any]:
    return {"artifactLocation": {"uri": _uri(name)}, "region": {"startLine": line, "endLine": line}}


def _uri(name: str) -> str:
    """Relative where it can be, since code scanning looks files up from the checkout's root."""
    path = Path(name)
    if path.is_relative_to(Path.cwd()):
        path = path.relative_to(Path.cwd())
    return path.as_uri() if path.is_absolute() else quote(path.as_posix(), errors="replace")


def _message(text: str) -> dict[str, str]:
    """In SARIF's plain text, brackets make links and braces placeholders."""
    return {"text": re.sub(r"([\\\[\]])", r"\\\1", harmless(text)).replace("{", "{{").replace("}", "}}")}
