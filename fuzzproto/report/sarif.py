"""A run's findings as SARIF 2.1.0, for code scanning."""

import hashlib
import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any
from urllib.parse import quote

from fuzzproto.oracles.failure import FailureKind
from fuzzproto.process.target import Frame
from fuzzproto.report import finding_text, verdict
from fuzzproto.session.text import harmless
from fuzzproto.store.records import Run
from fuzzproto.triage.baseline import lineless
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


def sarif(run: Run, known: Collection[int], allow_incomplete: bool = False) -> str:
    rules = [{"id": kind, "shortDescription": {"text": text}} for kind, text in _RULES.items()]
    tool = {"driver": {"name": "fuzzproto", "version": run.setup.release, "rules": rules}}
    results = [_result(finding, run, finding.id in known) for finding in run.findings]
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    runs = [{"tool": tool, "invocations": [_invocation(run, allow_incomplete)], "results": results}]
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": runs}, indent=2) + "\n"


def _invocation(run: Run, allow_incomplete: bool) -> dict[str, Any]:
    errors = [] if allow_incomplete else verdict.why_incomplete(run)
    notifications = [
        {"level": "error" if text in errors else "warning", "message": _message(text)}
        for text in verdict.warnings_of(run)
    ]
    return {"executionSuccessful": not errors, "toolExecutionNotifications": notifications}


def _result(finding: FindingRecord, run: Run, is_known: bool) -> dict[str, Any]:
    sources = (_location(frame) for frame in finding.stack if frame.own and _SOURCE.fullmatch(frame.place))
    recording = {"physicalLocation": {"artifactLocation": {"uri": _uri(run.setup.inputs[0])}}}
    evidence = f" Evidence: {finding.evidence}." if finding.evidence else ""
    result = {
        "ruleId": finding.kind,
        "level": "error",
        "message": _message(f"{finding.signature}. Cause: {finding_text.cause_of(finding, run)}.{evidence}"),
        "locations": [next(sources, recording)],
        "partialFingerprints": {"signature/v1": _fingerprint(finding, run)},
        "baselineState": "unchanged" if is_known else "new",
        "occurrenceCount": max(1, finding.hits),
    }
    if finding.stack:
        result["stacks"] = [{"frames": [{"location": _location(frame)} for frame in finding.stack]}]
    return result


def _fingerprint(finding: FindingRecord, run: Run) -> str:
    """Survives moved lines. Bugs that differ only in their line are told apart by their order."""
    name = lineless(finding.signature)
    alike = [each for each in run.findings if lineless(each.signature) == name]
    alike.sort(key=lambda each: (len(each.signature), each.signature))
    return hashlib.sha256(ascii((name, alike.index(finding))).encode()).hexdigest()


def _location(frame: Frame) -> dict[str, Any]:
    location: dict[str, Any] = {"message": _message(str(frame))}
    if source := _SOURCE.fullmatch(frame.place):
        region = {"startLine": int(source[2])}
        location["physicalLocation"] = {"artifactLocation": {"uri": _uri(source[1])}, "region": region}
    return location


def _uri(name: str) -> str:
    """Relative where it can be, since code scanning looks files up from the checkout's root."""
    path = Path(name)
    if path.is_relative_to(Path.cwd()):
        path = path.relative_to(Path.cwd())
    return path.as_uri() if path.is_absolute() else quote(path.as_posix(), errors="replace")


def _message(text: str) -> dict[str, str]:
    """In SARIF's plain text, brackets make links and braces placeholders."""
    return {"text": re.sub(r"([\\\[\]])", r"\\\1", harmless(text)).replace("{", "{{").replace("}", "}}")}
