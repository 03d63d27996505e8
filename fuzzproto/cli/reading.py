"""The commands that only read a recording: show and import."""

import json
import sys

import click

from fuzzproto.cli import options


@click.command()
@click.argument("name", metavar="INPUT")
@click.option("--flow", type=click.IntRange(1), metavar="N", help="Show this flow's conversation.")
@click.option("--json", "as_json", is_flag=True, help="Print the sessions and their tokens as JSON.")
@options.no_dissect
@options.model_side
@options.plugin
def show(name: str, flow: int | None, as_json: bool, no_dissect: bool, side: str, plugin: tuple[str, ...]) -> None:
    """List an input's flows, and show a conversation as tokens.

    INPUT is a capture (pcap or pcapng, plain or gzip), a session file, a model, a grammar, or - for standard input.
    """
    from fuzzproto.api.inputs import Choice, by_number, read_input
    from fuzzproto.api.seeds import sessions_of
    from fuzzproto.cli import console
    from fuzzproto.report.as_json import session_json
    from fuzzproto.report.session_text import conversation, flow_table

    choice = Choice.of(flow, None, no_dissect, side, plugin)
    found = read_input(name, console.warn, choice)
    chosen = [by_number(found, flow, name)] if flow else found
    sessions = sessions_of(chosen, found, choice, console.warn)
    if as_json:
        sys.stdout.write('{"sessions": [')
        for item, session in zip(chosen, sessions, strict=True):  # never all of a large capture's tokens in memory
            sys.stdout.write(("\n" if item is chosen[0] else ",\n") + json.dumps(session_json(item.number, session)))
        sys.stdout.write("\n]}\n")
        return
    console.show(flow_table(((item.number, item.source) for item in chosen), console.console().width))
    if len(chosen) == 1:
        console.show(["", *conversation(next(sessions))])
    else:
        console.say("Add --flow N to see a conversation.")


@click.command("import")
@click.argument("name", metavar="CAPTURE")
@options.choosing
@options.model_side
@options.plugin
@click.option("--out", required=True, metavar="PATH", help="The session file to write, or - for standard output.")
def import_(
    name: str,
    flow: int | None,
    port: tuple[str, str | None] | None,
    no_dissect: bool,
    side: str,
    plugin: tuple[str, ...],
    out: str,
) -> None:
    """Turn a capture into a session file that you can edit.

    Every connection to the chosen service becomes a session.
    """
    from fuzzproto.api.export import write_sessions
    from fuzzproto.api.inputs import Choice
    from fuzzproto.api.seeds import load_chosen
    from fuzzproto.cli import console
    from fuzzproto.session.text import counted

    sessions = load_chosen(name, Choice.of(flow, port, no_dissect, side, plugin), console.warn)
    write_sessions(sessions, out)
    legs = counted(sum(len(session.legs) for session in sessions), "leg")
    console.say(f"Wrote {counted(len(sessions), 'session')} with {legs} to {'standard output' if out == '-' else out}.")
