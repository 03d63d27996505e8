"""The command that runs a team of fuzzers."""

from pathlib import Path

import click

from fuzzproto.config.settings import DECLARATIONS


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--out", type=click.Path(path_type=Path), metavar="RUN", help="Its folder.  [default: run-DATE-TIME]")
@click.option("--resume", is_flag=True, help="Go on with the campaign in --out, if there is one.")
@click.option("--allow-incomplete", is_flag=True, help=DECLARATIONS["allow_incomplete"].help)
def campaign(file: Path, out: Path | None, resume: bool, allow_incomplete: bool) -> int:
    """Run a team of fuzzers, on this machine or a Dask cluster.

    FILE is YAML, and names the target's command, so run only one that you trust. Every engine gets an isolated target.

    \b
        version: 1
        inputs: login.pcap
        command: ./server {port}
        time: 600
        engines: [guided, library, radamsa]
    """
    from fuzzproto.api.campaigns import run_campaign
    from fuzzproto.api.trial_folder import read_comparison, write_page
    from fuzzproto.cli import console, live
    from fuzzproto.report.run_text import comparison_text, run_text
    from fuzzproto.report.verdict import exit_status
    from fuzzproto.store.reader import read_run

    folder = run_campaign(file, out, resume, live.Display, console.say)
    if comparison := read_comparison(folder):
        write_page(comparison, folder)
        console.show(["", *comparison_text(comparison, ())])
        return exit_status(bool(comparison.findings), comparison.runs, allow_incomplete)
    run = read_run(folder)
    console.show(["", *run_text(run, (), detailed=False)])
    return exit_status(bool(run.findings), [run], allow_incomplete)
