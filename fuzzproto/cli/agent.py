"""The agent command."""

import signal

import click

from fuzzproto.cli import options
from fuzzproto.config.settings import Settings


@click.command(cls=options.CommandAfterDashes)
@click.option(
    "--listen", required=True, metavar="URL", help="Where to wait for the fuzzer, such as tls://0.0.0.0:7000."
)
@options.with_settings("agent")
def agent(listen: str, settings: Settings) -> None:
    """Start, watch and restart a target for a fuzzer on another host.

    It runs only COMMAND, and only for a fuzzer that has the same secret, from --secret-file or FUZZPROTO_SECRET.

    \b
        there:  fuzzproto agent --listen tls://0.0.0.0:7000 -- ./server {port}
        here:   fuzzproto fuzz login.pcap --agent tls://192.168.0.20:7000
    """
    from fuzzproto.api import single_worker
    from fuzzproto.cli import console

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        single_worker.agent(listen, settings, console.say)
    except KeyboardInterrupt:
        console.say("Stopped.")
