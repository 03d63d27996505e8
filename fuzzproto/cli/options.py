"""Options that several commands share, and the types of their values."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

_Function = TypeVar("_Function", bound=Callable[..., Any])
PEM = click.Path(exists=True, dir_okay=False)


class CommandAfterDashes(click.Command):
    """Passes everything after -- as `command`, so that it cannot be taken for inputs or options."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:split])
        ctx.params["command"] = tuple(args[split + 1 :])
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]


def _positive(ctx: click.Context, param: click.Parameter, value: float | None) -> float | None:
    if value is not None and not (math.isfinite(value) and 0 < value <= 1e9):
        raise click.BadParameter("give a number above zero")
    return value


def amount(name: str, metavar: str, explanation: str, variable: str | None = None) -> Callable[[_Function], _Function]:
    return click.option(
        name, *filter(None, [variable]), type=float, metavar=metavar, callback=_positive, help=explanation
    )


def _port(ctx: click.Context, param: click.Parameter, value: str | None) -> tuple[str, str | None] | None:
    if value is None:
        return None
    match = re.fullmatch(r"0*([0-9]{1,5})(?:/(tcp|udp))?", value.strip().lower())
    if not match:
        raise click.BadParameter("write a port, such as 80 or 53/udp")
    return match[1], match[2]


def parse_sizes(ctx: click.Context, param: click.Parameter, value: str | None) -> range | None:
    if value is None:
        return None
    match = re.fullmatch(r"([0-9]{1,7}):([0-9]{1,7})(?::([1-9][0-9]{0,6}))?", value)
    if not match or not int(match[1]) <= int(match[2]) <= 2_000_000:
        raise click.BadParameter("write FIRST:LAST or FIRST:LAST:STEP, such as 100:2000:50, up to 2000000")
    return range(int(match[1]), int(match[2]) + 1, int(match[3] or 1))


def parse_weights(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, float]:
    weights: dict[str, float] = {}
    for value in values:
        name, _, number = value.partition("=")
        if not re.fullmatch(r"[0-9]{1,6}(\.[0-9]*)?|\.[0-9]+", number):
            raise click.BadParameter("write NAME=NUMBER, where NAME is a heuristic, all, or a grammar's rule:NAME")
        overridden = [each for each in weights if name == "all" and not each.startswith("rule:")]
        weights = {each: weights[each] for each in weights if each not in overridden} | {name: float(number)}
    return weights


def together(*decorators: Callable[[_Function], _Function]) -> Callable[[_Function], _Function]:
    def decorate(function: _Function) -> _Function:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


port = click.option(
    "--port", metavar="N", callback=_port, help="Use the flows to this server port, such as 80 or 53/udp."
)
no_dissect = click.option(
    "--no-dissect", is_flag=True, help="Find tokens by inference alone, without tshark or a model."
)


plugin = click.option(
    "--plugin", multiple=True, metavar="NAME|FILE", help="Use this plugin, or the plugins and models in a Python file."
)
no_trace = click.option("--no-trace", is_flag=True, help="Do not watch COMMAND with ptrace, so that a debugger can.")
secret_file = click.option("--secret-file", metavar="FILE", help="The agent's secret.  [default: $FUZZPROTO_SECRET]")
baseline = click.option(
    "--baseline",
    type=click.Path(path_type=Path),
    metavar="RUN|FILE",
    help="Exit with 1 only for findings that are not in this run, or in this output of 'report --json'.",
)


def choosing(function: _Function) -> _Function:
    return together(
        click.option("--flow", type=click.IntRange(1), metavar="N", help="Use only this flow, as 'show' numbers them."),
        port,
        no_dissect,
    )(function)


_allow_public = click.option(
    "--allow-public", is_flag=True, help="Allow a globally routable address, if what is there is yours to test."
)
_certificate = together(
    click.option("--cert", type=PEM, help="Our own TLS certificate, in PEM."),
    click.option("--key", type=PEM, help="Its key, if that is not in the same file."),
)
_running = together(
    click.option("--isolate", is_flag=True, help="Run COMMAND in a network namespace of its own."),
    amount("--timeout", "SECONDS", "Wait this long for the other side, instead of learning how long."),
    amount("--rate", "N", "Play at most N conversations a second."),
    no_trace,
    plugin,
)
reaching = together(
    click.option("--target", metavar="URL", help="Where the target listens: tcp://, udp://, tls:// or unix://."),
    _allow_public,
    click.option("--sni", metavar="NAME", help="The TLS server name, if it is not the URL's host."),
    _certificate,
)
targeting = together(
    reaching,
    _running,
    click.option("--source", metavar="ADDRESS[:PORT]", help="Send from this address of this machine."),
    click.option("--agent", metavar="URL", help="Have this 'fuzzproto agent' run the target on its host."),
    secret_file,
)
listening = together(
    click.option("--listen", metavar="URL", help="Where to wait for the client: tcp://, udp://, tls:// or unix://."),
    click.option("--interface", metavar="NAME", help="Serve on this real interface."),
    click.option("--client", multiple=True, metavar="MAC", help="Answer only this DHCP client. Can be repeated."),
)
beacon = click.option(
    "--beacon", metavar="udp:PORT", help="Success needs a datagram that starts with the transaction's id."
)
serving = together(
    listening,
    _allow_public,
    _certificate,
    _running,
    beacon,
    click.option("--success-pattern", metavar="REGEX", help="Success needs a match in the client's output or log."),
    click.option("--check", metavar="COMMAND", help="Success needs this to exit with 0. {id} is the transaction's."),
)
watching = together(
    click.option("--log", metavar="FILE", help="Follow this log, pipe or serial console of the target."),
    click.option("--log-pattern", metavar="REGEX", help="A match in the target's output or log is a failure."),
    amount("--memory-limit", "MIB", "More memory than this for one case is a failure.  [default: 200]"),
    amount("--cpu-limit", "SECONDS", "More processor time than this for one case is a failure.  [default: 1]"),
    click.option("--restart", metavar="COMMAND", help="Run this to restart a target that is already running."),
)
health = click.option("--health", metavar="COMMAND", help="Run this now and then; it exits with 0 if all is well.")
model_side = click.option(
    "--side",
    type=click.Choice(["client", "server"]),
    default="client",
    help="For a model, the side that fuzzproto plays.",
)
