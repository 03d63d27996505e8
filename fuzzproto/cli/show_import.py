"""The commands that only read a recording: show and import."""

import gc
import json
import sys
from dataclasses import replace
from functools import cache

import click

from fuzzproto.cli import options
from fuzzproto.config.settings import Settings

_YOUNG_OBJECTS = 200_000  # tokens have no cycles, so frequent collections would only cost time


@click.command()
@click.argument("name", metavar="INPUT")
@click.option("--json", "as_json", is_flag=True, help="Print the sessions and their tokens as JSON.")
@options.model_side
@options.with_settings("show")
def show(name: str, as_json: bool, side: str, settings: Settings) -> None:
    """List an input's flows, and show a conversation as tokens.

    INPUT is a capture (pcap or pcapng), a HAR file, a session file, a model, a grammar, or - for standard input.
    """
    from fuzzproto.api.inputs import InputOptions, choose, read_input
    from fuzzproto.api.plugin_choice import in_plain_text, options_by_service
    from fuzzproto.api.protocol_readers import check_decode_as
    from fuzzproto.api.related import group_numbers, select
    from fuzzproto.api.seeds import joined_sessions, sessions_by_service
    from fuzzproto.cli import console
    from fuzzproto.report.as_json import session_json
    from fuzzproto.report.session_text import conversation, flow_table, group_lines, in_batches
    from fuzzproto.session.model import Side

    gc.set_threshold(_YOUNG_OBJECTS)
    input_options = replace(InputOptions.of(settings, Side(side)), is_preview=not settings.flow)
    everything = read_input(name, console.warn, input_options, with_empty=True)
    gc.freeze()  # the capture lives to the end, so no collection need walk it
    found = [item for item in everything if not item.is_empty]
    chosen = choose(found, input_options, name) if settings.flow or settings.port else found
    warn = cache(console.warn)  # each warning once
    picked = options_by_service(chosen, input_options, warn)
    plain = [in_plain_text(item, picked[item.service]) if item.service in picked else item for item in found]
    sessions = sessions_by_service(chosen, plain, picked, warn)
    groups = group_numbers(plain)
    if as_json:
        for item, session in zip(chosen, sessions, strict=True):  # never all of a large capture's tokens in memory
            sys.stdout.write(
                ('{"sessions": [\n' if item is chosen[0] else ",\n")
                + json.dumps(session_json(item.number, groups[item.number], session))
            )
        sys.stdout.write("\n]}\n")
        return
    are_separate = len(set(groups.values())) > 1 and len(chosen) > 1
    if are_separate:  # nothing will be dissected
        check_decode_as(input_options, {item.source.transport for item in chosen})
    console.show(flow_table(((item.number, item.source) for item in chosen), console.console().width))
    console.show(group_lines({item.number: groups[item.number] for item in chosen}))
    if are_separate:
        console.say("Add --flow N to see a conversation.")
        return
    if len(chosen) > 1:
        sessions = joined_sessions(select(everything, input_options, name, warn), warn)
    console.show(["", *in_batches(conversation(next(sessions)), bool(console.console().color_system))])


@click.command("import")
@click.argument("name", metavar="CAPTURE")
@click.option("--out", required=True, metavar="PATH", help="The session file to write, or - for standard output.")
@options.model_side
@options.with_settings("import")
def import_(name: str, out: str, side: str, settings: Settings) -> None:
    """Turn a capture into a session file that you can edit.

    Every connection to the chosen service becomes a session, except that those which belong together share one.
    """
    from fuzzproto.api.export import write_sessions
    from fuzzproto.api.inputs import InputOptions
    from fuzzproto.api.seeds import load_chosen
    from fuzzproto.cli import console
    from fuzzproto.session.model import Side
    from fuzzproto.session.text import counted

    sessions = load_chosen(name, InputOptions.of(settings, Side(side)), console.warn)
    write_sessions(sessions, out)
    legs = counted(sum(len(session.legs) for session in sessions), "leg")
    console.say(f"Wrote {counted(len(sessions), 'session')} with {legs} to {'standard output' if out == '-' else out}.")
