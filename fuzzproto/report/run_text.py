"""A run for the terminal. Foreign text goes in as `Text`, so that none of it is read as markup."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from fuzzproto.replay.player import Outcome
from fuzzproto.report import tables
from fuzzproto.session.describe import describe_case
from fuzzproto.session.text import counted, escaped, harmless
from fuzzproto.store.records import Finding, Run

_OUTPUT_LINES = 6
_ALARMING = (Outcome.HUNG, Outcome.CRASHED)


def outcome_table(title: str, rows: Sequence[tuple[str, Counter[Outcome]]]) -> Table:
    """Leaves out the outcomes that never happened, so that it fits 80 columns."""
    shown = [outcome for outcome in Outcome if any(row[outcome] for _, row in rows)]
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True, padding=(0, 0, 0, 1))
    table.add_column(title, max_width=30, overflow="crop")
    for name in ("cases", *shown):
        table.add_column(name, justify="right", no_wrap=True, style="red" if name in _ALARMING else None)
    for label, row in rows:
        table.add_row(
            Text(label, no_wrap=True), f"{row.total():,}", *(f"{row[name]:,}" if row[name] else "" for name in shown)
        )
    return table


def leg_table(run: Run, most: int) -> Table:
    legs = list(tables.by_leg(run).items())
    several = len(run.sessions) > 1
    rows = [
        (f"{f'{session + 1}.' * several}{leg + 1} {escaped(run.sessions[session].legs[leg].data[:30])}", row)
        for (session, leg), row in legs[: most - (len(legs) > most)]
    ]
    if rest := legs[len(rows) :]:
        rows.append((f"{len(rest):,} more", sum((row for _, row in rest), Counter())))
    return outcome_table("session.leg" if several else "leg", rows)


def headline(finding: Finding) -> Text:
    label = f"{'Finding' if finding.confirmed else 'Unconfirmed'} {finding.id}"
    return Text.assemble(
        (label, "bold red" if finding.confirmed else "yellow"), f": {finding.kind}, ", harmless(finding.signature)
    )


def output_tail(output: str) -> Iterator[Text]:
    for line in output.splitlines()[-_OUTPUT_LINES:]:
        yield Text("  | " + harmless(line[:200]), style="dim")


def finding_text(finding: Finding, run: Run, with_output: bool) -> Iterator[Text]:
    yield headline(finding)
    yield Text("  " + harmless(describe_case(finding.blamed, run.sessions)))
    facts = f"case {finding.number + 1:,} ({finding.blamed.heuristic})"
    if others := len(finding.cases) - 1:
        facts += f", with the {counted(others, 'case')} {'after' if finding.confirmed else 'before'} it"
    yield Text(harmless(f"  {facts}; hit {counted(finding.hits, 'time')}"), style="dim")
    if with_output:
        yield from output_tail(finding.output)


def run_text(run: Run, detailed: bool) -> Iterator[RenderableType]:
    yield leg_table(run, 200 if detailed else 20)
    if detailed:
        yield ""
        yield outcome_table("heuristic", [(harmless(name), row) for name, row in tables.by_heuristic(run).items()])
    for finding in (*run.findings, *run.unconfirmed):
        yield ""
        yield from finding_text(finding, run, detailed)
    yield ""
    found = counted(len(run.findings), "finding") + (
        f" and {len(run.unconfirmed)} unconfirmed" if run.unconfirmed else ""
    )
    rate = f" ({run.cases / run.seconds:,.0f}/s)" if run.seconds else ""
    ending = f"Ended because {run.ended}." if run.ended else "It is still running, or was killed."
    yield Text(
        harmless(
            f"{found} in {counted(run.cases, 'case')}, {run.seconds:.1f} s{rate}, seed {run.setup.seed}. {ending}"
        ),
        "bold",
    )
    if not detailed:
        yield Text(harmless(f"Details:   {shlex.join(['fuzzproto', 'report', run.folder])}"))
    if run.failures:
        yield Text(harmless(f"Reproduce: {repro_command(run)}"))


def repro_command(run: Run) -> str:
    first = (*run.findings, *run.unconfirmed)[0]
    command = ["--", *run.setup.command] if run.setup.command else []
    return shlex.join(["fuzzproto", "repro", run.folder, str(first.id), *run.setup.options, *command])
