"""The analyze command."""

import json
from pathlib import Path
from typing import Any

import click

from fuzzproto.cli import options
from fuzzproto.config.settings import Settings

_OUTCOMES = "failed succeeded rejected unanswered unproven unreached closed reset refused hung crashed"
_FILE = click.Path(path_type=Path)


@click.command()
@click.argument("name", metavar="RUN|CAPTURE")
@click.option(
    "--side",
    type=click.Choice(["client", "server"]),
    help="Look at this side's messages.  [default: the side that the failures point to]",
)
@click.option(
    "--with", "having", multiple=True, metavar="FIELD[=VALUE]", help="Only those with it, such as 'option 43'."
)
@click.option("--without", "lacking", multiple=True, metavar="FIELD[=VALUE]", help="Only those without it.")
@click.option(
    "--outcome",
    "outcomes",
    multiple=True,
    type=click.Choice(_OUTCOMES.split()),
    metavar="NAME",
    help="Only those with this outcome; 'failed' is any but success.",
)
@click.option("--list", "listing", is_flag=True, help="List the transactions.")
@click.option("--csv", type=_FILE, metavar="FILE", help="Write them as a table.")
@click.option("--pcap", type=_FILE, metavar="FILE", help="Write them as a capture.")
@click.option("--json", "as_json", is_flag=True, help="Print it as JSON.")
@options.with_settings("analyze")
def analyze(
    name: str,
    side: str | None,
    listing: bool,
    csv: Path | None,
    pcap: Path | None,
    as_json: bool,
    settings: Settings,
    **selection: Any,
) -> None:
    """Say what the transactions that failed have in common.

    \b
        fuzzproto analyze night.pcap --beacon udp:1337
        fuzzproto analyze run --with 'option 43' --outcome failed --pcap failed.pcap
    """
    from fuzzproto.analyze.selection import TransactionFilter
    from fuzzproto.analyze.transactions import Transaction
    from fuzzproto.api.analysis import AnalysisRequest, analyze_input
    from fuzzproto.api.inputs import InputOptions
    from fuzzproto.cli import console
    from fuzzproto.report.analysis_text import analysis_json, analysis_text, transaction_json, transaction_line
    from fuzzproto.session.model import Side

    listed: list[dict[str, Any]] = []

    def tell(transaction: Transaction) -> None:
        if as_json:
            listed.append(transaction_json(transaction))
        else:
            console.show([transaction_line(transaction)])

    chosen, whose = InputOptions.of(settings), Side(side) if side else None
    wanted = TransactionFilter(**selection)
    request = AnalysisRequest(
        name, wanted, settings.beacon, chosen.service, whose, csv, pcap, chosen.extensions, chosen.keylog
    )
    analysis = analyze_input(request, [tell] if listing else [], console.warn)
    if as_json:
        print(json.dumps(analysis_json(analysis) | ({"list": listed} if listing else {}), indent=2))
    else:
        console.show(analysis_text(analysis))
