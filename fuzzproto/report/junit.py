"""A run as JUnit XML: a failed test for each new finding, and a passed one for the fuzzing itself."""

from collections.abc import Collection
from xml.etree import ElementTree

from fuzzproto.report import finding_text
from fuzzproto.session.text import harmless
from fuzzproto.store.records import Run


def junit(run: Run, known: Collection[int]) -> str:
    failed = sum(finding.id not in known for finding in run.findings)
    counts = {
        "name": "fuzzproto",
        "tests": str(len(run.failures) + 1),
        "failures": str(failed),
        "errors": "0",
        "skipped": str(len(run.failures) - failed),
        "time": f"{run.seconds:.3f}",
    }
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts)
    whole = ElementTree.SubElement(suite, "testcase", classname="fuzzproto", name="fuzzing", time=counts["time"])
    ElementTree.SubElement(whole, "system-out").text = harmless(finding_text.summary_of(run, len(known)))
    for finding in run.failures.values():
        name = harmless(finding.signature)
        test = ElementTree.SubElement(suite, "testcase", classname=f"fuzzproto.{finding.kind}", name=name, time="0")
        if finding.confirmed and finding.id not in known:
            cause = finding_text.cause_of(finding, run)
            details = [
                cause,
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
