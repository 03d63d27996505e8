"""A finding as a bug report. Text from the target or the wire is put in code spans and blocks, to disable markup."""

import re
import shlex
from collections.abc import Iterable

from fuzzproto.report import finding_text
from fuzzproto.report.mutation_diff import MarkedLeg, Stretch, marked_legs
from fuzzproto.session.model import Side
from fuzzproto.session.text import escaped, harmless
from fuzzproto.store.records import Run
from fuzzproto.transport.ether import VETH_URL
from fuzzproto.triage.finding import FindingRecord

_MARKS = {"changed": "^", "repaired": "~"}


def bug_report(finding: FindingRecord, run: Run) -> str:
    setup = run.setup
    lines = [
        f"# {finding.kind.upper() if finding.kind == 'cpu' else finding.kind.capitalize()}: {_span(finding.signature)}",
        "",
        f"- Cause: {_span(finding_text.cause_of(finding, run))}",
        *([f"- Evidence: {_span(finding.evidence)}"] if finding.evidence else []),
        f"- Seen: {_span(finding_text.facts_of(finding))}",
        f"- Target: {_span(shlex.join(setup.command) or setup.target)}",
        f"- Found with fuzzproto {_span(setup.release)}, seed {int(setup.seed)}",
        "",
        "## To reproduce",
        "",
        *_how(finding, run),
        "It sends the following. `^` marks the mutation and `~` a repaired length or checksum. Tickets and other",
        "echoed values are taken from the live messages.",
        "",
        *_block([line for leg in marked_legs(finding, run) for line in _leg(leg)] or ["(nothing: it only connects)"]),
    ]
    for heading, content in (
        ("Stack", finding_text.stack_of(finding)),
        ("Other signatures of this bug", list(finding.variants)),
        ("The target's output", finding_text.LONG.of(finding.output)),
    ):
        lines += [f"## {heading}", "", *_block(content)] if content else []
    return "\n".join(
        [*lines, "`traffic.pcap` has the whole exchange, and `session.yaml` is for `fuzzproto replay`.", ""]
    )


def _how(finding: FindingRecord, run: Run) -> list[str]:
    if not finding_text.stands_alone(finding, run):
        needs = finding_text.why_no_script(finding, run)
        command = finding_text.command_for("repro", run, str(finding.id))
        return [f"It takes {needs}. With the run's folder:", "", *_block([command])]
    is_server, scheme = run.side is Side.SERVER, finding_text.scheme_of(run)
    if run.setup.target == VETH_URL:
        return ["Run the attached script, which starts the server:", "", *_block(["python3 repro.py -- SERVER ..."])]
    client = " -- CLIENT ..." if is_server else ""
    url = finding_text.SCRIPT_URLS[scheme] if scheme in ("ether", "serial") else f"{scheme}://HOST:PORT"
    return [
        f"{'Run' if is_server else 'Start the server, and run'} the attached script, which needs only Python:",
        "",
        *_block([f"python3 repro.py {url}{client}"]),
    ]


def _leg(leg: MarkedLeg) -> list[str]:
    shown = [(stretch.role, _text(stretch)) for stretch in leg.stretches if stretch.role != "removed"]
    marks = "".join(_MARKS.get(role, " ") * len(text) for role, text in shown).rstrip()
    lines = [f"{leg.label}:", "  " + "".join(text for _, text in shown)]
    return [*lines, f"  {marks}"] if marks else lines


def _text(stretch: Stretch) -> str:
    return f"...({stretch.left_out:,} more)..." if stretch.role == "gap" else escaped(stretch.data)


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _span(text: str) -> str:
    text = harmless(text).replace("\n", " ")
    return f"{_ticks(text, 1)} {text} {_ticks(text, 1)}" if "`" in text else f"`{text}`"


def _block(lines: Iterable[str]) -> list[str]:
    text = harmless("\n".join(lines))
    return [_ticks(text, 3), text, _ticks(text, 3), ""]
