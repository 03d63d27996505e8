"""The agent command."""

import signal

import click

from fuzzproto.cli import options


@click.command(cls=options.CommandAfterDashes)
@click.option(
    "--listen", required=True, metavar="URL", help="Where to wait for the fuzzer, such as tls://0.0.0.0:7000."
)
@options.secret_file
@options.no_trace
def agent(listen: str, secret_file: str | None, no_trace: bool, command: tuple[str, ...]) -> None:
    """Start, watch and restart a target for a fuzzer on another host.

    It runs only COMMAND, and only for a fuzzer that has the same secret, from --secret-file or FUZZPROTO_SECRET.

    \b
        there:  fuzzproto agent --listen tls://0.0.0.0:7000 -- ./server {port}
        here:   fuzzproto fuzz login.pcap --agent tls://192.168.0.20:7000
    """
    from fuzzproto.api import jobs
    from fuzzproto.cli import console

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        jobs.agent(listen, command, not no_trace, secret_file, console.say)
    except KeyboardInterrupt:
        console.say("Stopped.")
