"""The commands that play a recording: fuzz, serve, demo and replay."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from fuzzproto.cli import options
from fuzzproto.errors import JobError

if TYPE_CHECKING:
    from fuzzproto.api.fuzzing import FuzzRequest
    from fuzzproto.store.records import Run

_COUNT = click.IntRange(1)
_run_options = options.together(
    click.argument("inputs", metavar="INPUT...", nargs=-1),
    options.choosing,
    options.amount("--time", "SECONDS", "Stop after this long.  [default: until Ctrl-C]", "seconds"),
    click.option("--cases", type=_COUNT, metavar="N", help="Stop after N cases."),
    click.option("--findings", type=_COUNT, metavar="N", help="Stop after N findings."),
    options.amount("--plateau", "SECONDS", "Stop once nothing new has been reached or found for this long."),
    click.option("--seed", type=click.IntRange(0, 2**63 - 1), metavar="N", help="Make the same random choices again."),
    click.option("--jobs", type=click.IntRange(1, 256), default=1, metavar="N", help="Run N targets, each isolated."),
    click.option(
        "--feedback",
        type=click.Choice(["auto", "edges", "blocks", "replies", "none"]),
        help="What guides the run.  [default: edges for a build by afl-cc, or else replies]",
    ),
    click.option("--trace-calls", is_flag=True, help="First try the tokens that reach strcpy, a format and the like."),
    click.option("--fail-calls", is_flag=True, help="Also make the target's allocations, opens and writes fail."),
    click.option("--solve", is_flag=True, help="Solve the target's checks that mutation cannot guess."),
    click.option(
        "--out", type=click.Path(path_type=Path), metavar="RUN", help="The run's folder.  [default: run-DATE-TIME]"
    ),
    click.option("--resume", is_flag=True, help="Go on with the run in --out, if there is one."),
    options.baseline,
    click.option(
        "--strategy",
        "strategies",
        multiple=True,
        type=click.Choice(["library", "cyclic", "fixed", "random", "grammar"]),
        help="Use only this strategy, and no feedback unless that is named. Can be repeated.",
    ),
    click.option(
        "--sizes",
        metavar="FIRST:LAST[:STEP]",
        callback=options.parse_sizes,
        help="The cyclic strategy's sizes.  [default: 1:1100]",
    ),
    click.option("--fixed", type=click.File("rb"), metavar="FILE", help="Also try the cases in this YAML file."),
    click.option(
        "--grammar", metavar="FILE[:RULE]", help="Also generate messages from this ABNF grammar, or from ftp's."
    ),
    click.option(
        "--weight",
        "weights",
        multiple=True,
        metavar="NAME=N",
        callback=options.parse_weights,
        help="Weigh a heuristic, or a grammar's rule:NAME; 0 turns it off. Can be repeated.",
    ),
)


@click.command(cls=options.CommandAfterDashes)
@_run_options
@click.option("--transcripts", is_flag=True, help="Store all that each case sent and received.")
@options.targeting
@options.watching
@options.health
def fuzz(**given: Any) -> int:
    """Fuzz a server with a recorded conversation.

    INPUT is a capture, a session file, an earlier run, or a protocol model: dhcp, dns, ftp, http or ikev2. COMMAND
    starts the server, and {port} in it becomes a free loopback port.
    For a server that is already running, give --target instead.

    Mutated messages act on real files and data, so use a scratch copy.

    \b
        fuzzproto fuzz login.pcap --time 60 --isolate -- ./server {port}
        fuzzproto fuzz login.pcap --target tcp://192.168.0.20:21 --rate 50
    """
    return _run("client", **given)


@click.command(cls=options.CommandAfterDashes)
@_run_options
@options.serving
@options.watching
def serve(**given: Any) -> int:
    """Fuzz a client, by playing its server.

    INPUT is a capture, a session file, an earlier run, or a protocol model: dhcp, dns or http. COMMAND starts the
    client, once for each case, and {port} in it becomes the port to connect to.
    Without COMMAND, whichever clients come are served.

    \b
        fuzzproto serve http --time 60 --isolate -- curl -sS http://127.0.0.1:{port}/
        fuzzproto serve dhcp --isolate -- udhcpc -fqn -i {interface} -s ./script
        fuzzproto serve dhcp --interface eth1 --client 02:00:5e:10:20:30
    """
    return _run("server", transcripts=True, **given)


def _run(
    side: str,
    inputs: tuple[str, ...],
    flow: int | None,
    port: tuple[str, str | None] | None,
    no_dissect: bool,
    seconds: float | None,
    cases: int | None,
    findings: int | None,
    seed: int | None,
    out: Path | None,
    resume: bool,
    baseline: Path | None,
    transcripts: bool,
    strategies: tuple[str, ...],
    sizes: range | None,
    fixed: BinaryIO | None,
    weights: dict[str, float],
    grammar: str | None,
    plateau: float | None,
    jobs: int,
    feedback: str | None,
    trace_calls: bool,
    fail_calls: bool,
    solve: bool,
    **target: Any,
) -> int:
    from fuzzproto.api.fuzzing import FuzzRequest, check_finished
    from fuzzproto.api.inputs import Choice
    from fuzzproto.api.options import TargetOptions
    from fuzzproto.api.runs import load_baseline
    from fuzzproto.engine.limits import Limits

    if not inputs and not resume:
        raise click.UsageError("Missing argument 'INPUT...'.")
    if "fixed" in strategies and not fixed:
        raise JobError("--strategy fixed needs the cases; add --fixed FILE")
    chosen = {
        "seed": seed,
        "strategies": (*strategies, "fixed") if strategies else None,
        "weights": weights or None,
        "sizes": sizes,
        "fixed_cases": (fixed.read(), fixed.name) if fixed else None,
    }
    plan = {name: value for name, value in chosen.items() if value is not None}
    limits = Limits(seconds, cases, findings, load_baseline(baseline), plateau)
    choice = Choice.of(flow, port, no_dissect, side, target["plugin"], grammar)
    how = (resume, transcripts, feedback, trace_calls, fail_calls, jobs, solve)
    run, new = _fuzz(FuzzRequest(inputs, TargetOptions(**target), limits, choice, plan, out, *how))
    check_finished(run)
    return int(bool(new))


def _fuzz(request: "FuzzRequest") -> tuple["Run", int]:
    """Also returns the number of findings that are not in the baseline."""
    from fuzzproto.api import fuzzing
    from fuzzproto.cli import console, live
    from fuzzproto.report.run_text import run_text
    from fuzzproto.triage.baseline import known_among

    with live.Display(request.limits) as display:
        run = fuzzing.fuzz(request, display)
    known = known_among(run.findings, request.limits.baseline)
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
@options.choosing
@options.targeting
@options.listening
def replay(name: str, flow: int | None, port: tuple[str, str | None] | None, no_dissect: bool, **target: Any) -> int:
    """Play a recording unchanged, and compare the replies.

    Exits with 1 if they diverge. A session whose replies differ is played twice more, to rule out values that are
    new each time. With --listen it plays the server instead, for one client, and exits with 1 unless that succeeds.
    """
    from fuzzproto.api import jobs
    from fuzzproto.api.inputs import Choice
    from fuzzproto.api.options import TargetOptions
    from fuzzproto.api.seeds import load_seeds
    from fuzzproto.cli import console
    from fuzzproto.report.replay_text import answered_text, replay_text

    side = "server" if target["listen"] or target["interface"] else "client"
    inputs = load_seeds([name], Choice.of(flow, port, no_dissect, side, target["plugin"]), console.warn)
    if side == "server":
        answered = jobs.answer(inputs, TargetOptions(**target), console.warn)
        console.show(answered_text(answered))
        return int(answered.outcome != "succeeded")
    diverged = False
    for replayed in jobs.replay(inputs, TargetOptions(**target), console.warn):
        console.show(replay_text(replayed, inputs.sessions[replayed.session]))
        diverged = diverged or replayed.diverged
    return int(diverged)
