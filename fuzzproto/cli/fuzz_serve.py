"""The commands that play a recording: fuzz, serve, demo and replay."""

from typing import TYPE_CHECKING

import click

from fuzzproto.cli import options
from fuzzproto.config.settings import Settings
from fuzzproto.errors import JobError

if TYPE_CHECKING:
    from fuzzproto.api.fuzzing import FuzzRequest
    from fuzzproto.store.records import Run

_inputs = click.argument("inputs", metavar="INPUT...", nargs=-1)


@click.command(cls=options.CommandAfterDashes)
@_inputs
@options.with_settings("fuzz")
def fuzz(inputs: tuple[str, ...], settings: Settings) -> int:
    """Fuzz a server with a recorded conversation.

    INPUT is a capture, a HAR file, a session file, a grammar, an earlier run, or a protocol model such as dhcp, dns,
    ftp or http. COMMAND starts the server, and {port} in it becomes a free loopback port.
    For a server that is already running, give --target instead. With --target stdio:, COMMAND is started for each
    case and speaks on its standard input and output.

    Mutated messages act on real files and data, so use a scratch copy.

    \b
        fuzzproto fuzz login.pcap --time 60 --isolate -- ./server {port}
        fuzzproto fuzz login.pcap --target tcp://192.168.0.20:21 --rate 50
    """
    return _run(inputs, "client", settings)


@click.command(cls=options.CommandAfterDashes)
@_inputs
@options.with_settings("serve")
def serve(inputs: tuple[str, ...], settings: Settings) -> int:
    """Fuzz a client, by playing its server.

    INPUT is a capture, a HAR file, a session file, an earlier run, or a protocol model: dhcp, dns or http.
    COMMAND starts the client, once for each case, and {port} in it becomes the port to connect to.
    Without COMMAND, whichever clients come are served.

    \b
        fuzzproto serve http --time 60 --isolate -- curl -sS http://127.0.0.1:{port}/
        fuzzproto serve dhcp --isolate -- udhcpc -fqn -i {interface} -s ./script
        fuzzproto serve dhcp --interface eth1 --client 02:00:5e:10:20:30
    """
    return _run(inputs, "server", settings)


def _run(inputs: tuple[str, ...], side: str, settings: Settings) -> int:
    from fuzzproto.api.fuzzing import FuzzRequest, check_finished
    from fuzzproto.report.verdict import exit_status
    from fuzzproto.session.model import Side

    if not inputs and not settings.resume:
        raise click.UsageError("Missing argument 'INPUT...'.")
    run, new = _fuzz(FuzzRequest(inputs, Side(side), settings))
    check_finished(run)
    return exit_status(bool(new), [run], settings.allow_incomplete)


def _fuzz(request: "FuzzRequest") -> tuple["Run", int]:
    """Also returns the number of findings that are not in the baseline."""
    from fuzzproto.api import fuzzing
    from fuzzproto.cli import console, live
    from fuzzproto.report.run_text import run_text
    from fuzzproto.triage.baseline import known_among

    with live.Display(request.settings) as display:
        run = fuzzing.fuzz(request, display)
    known = known_among(run.findings, request.baseline)
    console.show(["", *run_text(run, known, detailed=False)])
    return run, len(run.findings) - len(known)


@click.command()
def demo() -> None:
    """Find the defects of a bundled practice server."""
    from fuzzproto.api.demo import demo_request
    from fuzzproto.cli import console
    from fuzzproto.practice import DEFECTS

    console.say(
        f"The practice server is a small pinboard with {DEFECTS} defects. All that fuzzproto has is one capture of it."
    )
    run, _ = _fuzz(demo_request())
    if len(run.findings) < DEFECTS:
        raise JobError(f"the demo found {len(run.findings)} of the {DEFECTS} defects before it ended; run it again")


@click.command(cls=options.CommandAfterDashes)
@click.argument("name", metavar="INPUT")
@options.with_settings("replay")
def replay(name: str, settings: Settings) -> int:
    """Play a recording unchanged, or a run's corpus.

    Exits with 1 if the replies differ from the recorded ones. Such a session is played twice more, to rule out values
    that are new each time. With --listen it plays the server for one client, and exits with 1 unless that succeeds.

    If INPUT is a run's folder, each case that the run kept is played once. Then the target is stopped gently, so that
    it writes its coverage counters. Exits with 1 if a case crashes or hangs it.
    """
    from fuzzproto.api import single_worker
    from fuzzproto.api.inputs import InputOptions
    from fuzzproto.api.runs import stored_run
    from fuzzproto.api.seeds import load_seeds
    from fuzzproto.cli import console
    from fuzzproto.report.replay_text import corpus_text, replay_text
    from fuzzproto.session.model import Side

    if run := stored_run([name], InputOptions.of(settings)):
        played = single_worker.replay_corpus(run, settings, console.warn)
        console.show(corpus_text(played, run))
        return int(bool(played.failures))
    side = Side.SERVER if settings.listen or settings.interface else Side.CLIENT
    inputs = load_seeds([name], InputOptions.of(settings, side), console.warn)
    went_well = True
    for result in single_worker.replay(inputs, side, settings, console.warn):
        console.show(replay_text(result, inputs.sessions))
        went_well = went_well and result.went_well
    return int(not went_well)
