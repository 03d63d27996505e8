"""The record command."""

from dataclasses import replace
from pathlib import Path

import click

from fuzzproto.cli import options
from fuzzproto.config.settings import Settings
from fuzzproto.errors import JobError


@click.command()
@click.option("--listen", metavar="URL", help="Where the client is to connect: a URL, as for --target.")
@click.option(
    "--listen-cert", type=options.PEM, help="Our certificate and key, for TLS with the client.  [default: self-signed]"
)
@click.option("--interface", metavar="NAME", help="Sniff on this interface instead. Needs root.")
@click.option("--filter", "bpf", metavar="BPF", help="Sniff only this, such as 'port 1883'.")
@click.option(
    "--out",
    required=True,
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="A session file, or a capture if it ends in .pcap, .pcapng or .cap.",
)
@options.with_settings("record")
def record(
    listen: str | None, listen_cert: str | None, interface: str | None, bpf: str | None, out: Path, settings: Settings
) -> None:
    """Record conversations through a proxy, or from an interface.

    Run your client, then press Ctrl-C. The proxy needs no root, records TLS as plain text, and follows
    the ports that the two programs announce.

    \b
        fuzzproto record --listen tcp://127.0.0.1:2100 --target tcp://127.0.0.1:21 --out login.yaml
        fuzzproto record --interface eth0 --filter 'port 502' --out plc.pcap
    """
    from fuzzproto.api import record as recorder
    from fuzzproto.api.inputs import InputOptions
    from fuzzproto.cli import console
    from fuzzproto.session.text import counted, quoted

    class Shown:
        def ready(self, what: str) -> None:
            console.say(f"{what}. Run your client, then press Ctrl-C.")

        def passed(self, label: str, data: bytes) -> None:
            console.say(f"{label} {quoted(data, 60)}")

        def note(self, text: str) -> None:
            console.warn(text)

    reading = InputOptions.of(settings)
    for_proxy = replace(settings, no_dissect=False, no_auto_plugin=False, decode_as=None)
    if interface and not (listen or listen_cert or for_proxy != Settings()):
        source = recorder.from_interface(interface, bpf)
    elif listen and settings.target and not (interface or bpf):
        source = recorder.through_proxy(listen, settings, listen_cert)
    else:
        raise JobError("give either --listen and --target for a proxy, or --interface and perhaps --filter")
    console.say(f"Wrote {counted(recorder.record(source, out, reading, Shown()), 'conversation')} to {out}.")
