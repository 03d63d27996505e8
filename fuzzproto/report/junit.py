"""Runs as JUnit XML, in the form that Jenkins' schema allows. Each run is a suite."""

from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from fuzzproto.replay.player import Outcome
from fuzzproto.report import finding_text, tables, verdict
from fuzzproto.session.text import counted, harmless
from fuzzproto.store.records import Run
from fuzzproto.triage.baseline import BaselineEntry, known_among
from fuzzproto.triage.finding import FindingRecord


def junit(runs: Sequence[Run], baseline: Sequence[BaselineEntry], allow_incomplete: bool) -> str:
    root = Element("testsuites", name="fuzzproto")
    for run in runs:
        name = "fuzzproto" if len(runs) == 1 else harmless(f"fuzzproto.{Path(run.folder).name}")
        suite, known = SubElement(root, "testsuite", name=name), known_among(run.findings, baseline)
        _add_fuzzing(suite, run, len(known), allow_incomplete)
        for finding in run.failures.values():
            _add_finding(suite, finding, run, known)
        _add_checks(suite, run)
        suite.attrib |= _counts(suite, run.seconds) | {"skipped": str(len(suite.findall(".//skipped")))}
    root.attrib |= _counts(root, sum(run.seconds for run in runs))
    indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + tostring(root, "unicode") + "\n"


def _counts(element: Element, seconds: float) -> dict[str, str]:
    tags = Counter(each.tag for each in element.iter())
    counts = {"tests": tags["testcase"], "failures": tags["failure"], "errors": tags["error"]}
    return {name: str(count) for name, count in counts.items()} | {"time": f"{seconds:.3f}"}


def _add_test(suite: Element, group: str, name: str, seconds: float = 0) -> Element:
    classname = ".".join(filter(None, (suite.get("name"), group)))
    return SubElement(suite, "testcase", classname=classname, name=harmless(name), time=f"{seconds:.3f}")


def _add_fuzzing(suite: Element, run: Run, known: int, allow_incomplete: bool) -> None:
    """It has an error if the run is incomplete."""
    test = _add_test(suite, "", "fuzzing", run.seconds)
    if not allow_incomplete and (errors := verdict.why_incomplete(run)):
        SubElement(test, "error", type="incomplete", message=harmless(errors[0])).text = harmless("\n".join(errors))
    SubElement(test, "system-out").text = harmless(finding_text.summary_of(run, known))
    if warnings := verdict.warnings_of(run):
        SubElement(test, "system-err").text = harmless("\n".join(warnings))


def _add_finding(suite: Element, finding: FindingRecord, run: Run, known: Collection[int]) -> None:
    test = _add_test(suite, finding.kind, finding.signature)
    if not finding.confirmed or finding.id in known:
        SubElement(test, "skipped", message="in the baseline" if finding.confirmed else "unconfirmed")
        return
    cause = finding_text.cause_of(finding, run)
    details = [
        cause,
        finding_text.evidence_line(finding.evidence),
        finding_text.facts_of(finding),
        *finding_text.stack_of(finding),
        finding_text.command_for("repro", run, str(finding.id)),
    ]
    failure = SubElement(test, "failure", type=finding.kind.value, message=harmless(cause))
    failure.text = harmless("\n".join(filter(None, details)))
    SubElement(test, "system-err").text = harmless("\n".join(finding_text.LONG.of(finding.output)))


def _add_checks(suite: Element, run: Run) -> None:
    """One test for each message and check. Where there is a finding, that is the test."""
    taken = {(each.blamed.session, each.blamed.leg, each.oracle) for each in run.failures.values()}
    untested = {(each.session, each.leg): each.reason for each in run.untested}
    for leg, outcomes in tables.by_leg(run, only_mutated=True).items():
        reached, name = outcomes.total() - outcomes[Outcome.UNREACHED], f"leg {tables.leg_label(run, *leg)}"
        for check in (check for check in run.checks if (*leg, check) not in taken):
            test = _add_test(suite, f"checks.{check}", name)
            if reached and leg not in untested:
                SubElement(test, "system-out").text = counted(reached, "case")
            else:
                SubElement(test, "skipped", message=harmless(untested.get(leg, "no case has reached it")))
