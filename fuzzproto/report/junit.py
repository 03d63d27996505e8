"""A run as JUnit XML: a failed test for each new finding, and one for the fuzzing itself."""

from collections.abc import Collection
from xml.etree import ElementTree

from fuzzproto.report import finding_text, verdict
from fuzzproto.session.text import harmless
from fuzzproto.store.records import Run


def junit(run: Run, known: Collection[int], allow_incomplete: bool = False) -> str:
    """The test for the fuzzing has an error if the run is incomplete."""
    errors = [] if allow_incomplete else verdict.why_incomplete(run)
    failed = sum(finding.id not in known for finding in run.findings)
    counts = {
        "name": "fuzzproto",
        "tests": str(len(run.failures) + 1),
        "failures": str(failed),
        "errors": "1" if errors else "0",
        "skipped": str(len(run.failures) - failed),
        "time": f"{run.seconds:.3f}",
    }
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts)
    whole = ElementTree.SubElement(suite, "testcase", classname="fuzzproto", name="fuzzing", time=counts["time"])
    if errors:
        error = ElementTree.SubElement(whole, "error", type="incomplete", message=harmless(errors[0]))
        error.text = harmless("\n".join(errors))
    ElementTree.SubElement(whole, "system-out").text = harmless(finding_text.summary_of(run, len(known)))
    if warnings := verdict.warnings_of(run):
        ElementTree.SubElement(whole, "system-err").text = harmless("\n".join(warnings))
    for finding in run.failures.values():
        name = harmless(finding.signature)
        test = ElementTree.SubElement(suite, "testcase", classname=f"fuzzproto.{finding.kind}", name=name, time="0")
        if finding.confirmed and finding.id not in known:
            cause = finding_text.cause_of(finding, run)
            details = [
                cause,
                *([f"Evidence: {finding.evidence}"] if finding.evidence else []),
                finding_text.facts_of(finding),
                *finding_text.stack_of(finding),
                finding_text.command_for("repro", run, str(finding.id)),
            ]
            failure = ElementTree.SubElement(test, "failure", type=finding.kind.value, message=harmless(cause))
            failure.text = harmless("\n".join(details))
            ElementTree.SubElement(test, "system-err").text = harmless("\n".join(finding_text.LONG.of(finding.output)))
        else:
            ElementTree.SubElement(test, "skipped", message="in the baseline" if finding.confirmed else "unconfirmed")
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, "unicode") + "\n"
