"""The sentences about findings and runs that all reports share. They may hold unescaped text from the target."""

import shlex
from typing import NamedTuple

from fuzzproto.oracles.failure import FailureKind
from fuzzproto.report import tables
from fuzzproto.report.verdict import why_incomplete
from fuzzproto.session.describe import describe_case
from fuzzproto.session.model import Side, needs_plugin
from fuzzproto.session.text import counted, per_second
from fuzzproto.store.records import Ending, Run
from fuzzproto.triage.finding import FindingRecord

# The transports that a standalone script has, each with the URL that its user has to fill in.
SCRIPT_URLS = {"unix": "unix://PATH", "serial": "'serial://DEVICE?baud=N'", "ether": "ether://INTERFACE/MAC"} | {
    scheme: f"{scheme}://127.0.0.1:PORT" for scheme in ("tcp", "udp", "tls", "dtls")
}
_BEYOND_A_SCRIPT = {
    FailureKind.BYPASS: "a comparison with the target's clean replies",
    FailureKind.LEAK: "many repeats, and a look at the target's processes",
    FailureKind.TRAVERSAL: "the sandbox and its marker",
    FailureKind.INJECTION: "the sandbox and its marker",
    FailureKind.DIFFERENCE: "the second program",
}
_FRAMES = 16
_RULES_LISTED = 12
_ENDINGS = {
    Ending.TIME: "the time was up",
    Ending.CASES: "the number of cases was reached",
    Ending.FINDINGS: "the number of findings was reached",
    Ending.EXHAUSTED: "every case was tried",
    Ending.PLATEAU: "nothing new had come for the time given with --plateau",
    Ending.INTERRUPTED: "it was interrupted",
    Ending.TARGET_LOST: "the target failed and did not come back",
    Ending.LOCKED_OUT: "the target locked fuzzproto out",
    Ending.DISK_FULL: "the disk was full",
    Ending.PLUGIN_FAILED: "a plugin failed",
}


class Excerpt(NamedTuple):
    lines: int
    columns: int

    def of(self, output: str) -> list[str]:
        """The end of the output; or its start, where a sanitizer's report would leave only its legend."""
        start = output.rfind("==ERROR: ")
        lines = (
            output[output.rfind("\n", 0, start) + 1 :].splitlines()[: self.lines] if start >= 0 else output.splitlines()
        )
        return [line[: self.columns] for line in lines[-self.lines :]]


SHORT, LONG = Excerpt(6, 200), Excerpt(40, 400)


def title_of(finding: FindingRecord) -> str:
    return f"{finding.kind}, {finding.signature}"


def cause_of(finding: FindingRecord, run: Run) -> str:
    if finding.reduced:
        return finding.cause
    others, at = len(finding.cases) - 1, finding.cases.index(finding.blamed)
    where = "before" if not finding.recurred or at == others else "around" if at else "after"
    context = f", with the {counted(others, 'case')} {where} it"
    return describe_case(finding.blamed, run.sessions) + (context if others else "")


def evidence_line(evidence: str) -> str:
    return evidence and f"Evidence: {evidence}"


def facts_of(finding: FindingRecord) -> str:
    case = finding.blamed
    facts = [finding.measured] if finding.measured else []
    source = f"case {case.number + 1:,} ({case.heuristic})" if case.number >= 0 else "an experiment before the run"
    facts.append(f"found by {source}")
    facts.append(f"hit {counted(finding.hits, 'time')}")
    if finding.variants:
        facts.append(f"also seen as {counted(len(finding.variants), 'variant')}")
    if finding.recurred:
        facts.append(f"came back in {finding.recurred} of {counted(finding.replays, 'replay')}")
        if not finding.reduced:
            facts.append("not reduced yet")
    return "; ".join(facts)


def stack_of(finding: FindingRecord) -> list[str]:
    lines = [f"#{depth} {frame}" for depth, frame in enumerate(finding.stack[:_FRAMES])]
    return [*lines, "..."] if len(finding.stack) > _FRAMES else lines


def stands_alone(finding: FindingRecord, run: Run) -> bool:
    return not why_no_script(finding, run)


def why_no_script(finding: FindingRecord, run: Run) -> str:
    """What the finding takes that a standalone script cannot do, if anything."""
    if finding.has_fault:
        return "a call to fail"
    if finding.kind in _BEYOND_A_SCRIPT:
        return _BEYOND_A_SCRIPT[finding.kind]
    if needs_plugin(run.sessions):
        return "a plugin's calculations, so legs are shown as plain text"
    return "" if scheme_of(run) in SCRIPT_URLS else f"fuzzproto's {scheme_of(run)}: transport"


def scheme_of(run: Run) -> str:
    scheme, _, _ = run.setup.target.partition(":")
    return scheme


def command_for(job: str, run: Run, *words: str) -> str:
    command = ["--", *run.setup.command] if run.setup.command else []
    return shlex.join(["fuzzproto", job, run.folder, *words, *run.setup.options, *command])


def why_skipped(run: Run) -> str:
    has_external_clients = run.side is Side.SERVER and not run.setup.command
    if has_external_clients:
        return "since no request called for them"
    return "as too like known failures or too slow"


def coverage_of(run: Run) -> str:
    rules = run.setup.rules
    unused = [name for name in rules if not run.rules[name]]
    used = f"{len(rules) - len(unused)} of {counted(len(rules), 'rule')} used"
    listed = [*unused[:_RULES_LISTED], "..."] if len(unused) > _RULES_LISTED else unused
    return f"{used}; not {', '.join(listed)}" if unused else used


def summary_of(run: Run, known: int = 0, is_live: bool = False) -> str:
    found = counted(len(run.findings), "finding")
    if known:
        found += f" ({known} in the baseline)"
    if run.unconfirmed:
        found += f" and {len(run.unconfirmed)} unconfirmed"
    rate = f" ({per_second(run.cases / run.seconds)}/s)" if run.seconds else ""
    if run.ended:
        ending = f"Ended because {_ENDINGS[run.ended]}."
    else:
        ending = "It is running." if is_live else "It is still running, or was killed."
    mutated = tables.mutated_cases(run)
    split = f" ({mutated:,} mutated, {run.cases - mutated:,} replayed or trimmed)" if mutated < run.cases else ""
    verdict = " It is incomplete." if why_incomplete(run) else ""
    cases = f"{counted(run.cases, 'case')}{split}"
    return f"{found} in {cases}, {run.seconds:.1f} s{rate}, seed {run.setup.seed}. {ending}{verdict}"
