"""Makes the settings for playing the server from what the user said, or says what is missing."""

import re
from collections.abc import Sequence
from dataclasses import replace

from fuzzproto.api.options import TargetOptions, split_command, watch_settings
from fuzzproto.errors import JobError
from fuzzproto.execute.settings import EvidenceSettings, TargetSettings
from fuzzproto.extend.model import Model
from fuzzproto.replay.endpoint import PORT_PLACEHOLDER, Endpoint, parse_url, resolve
from fuzzproto.replay.tls import TlsSettings
from fuzzproto.replay.wire import DialSettings
from fuzzproto.session.model import Session, Side, TransportType

_EVERYWHERE = "0.0.0.0"


def listening_settings(options: TargetOptions, sessions: Sequence[Session], model: Model | None) -> TargetSettings:
    options.refuse(
        ("target", "agent", "source", "sni", "health"), "is for testing a server; to test a client, use --listen"
    )
    if options.isolate and (options.interface or not options.command):
        raise JobError("--isolate cuts off every client but one that fuzzproto starts; give its command after --")
    cable = options.wants_cable(model, options.listen and not options.listen.startswith(f"udp://{_EVERYWHERE}:"))
    endpoint = resolve(_endpoint(options, sessions, model, cable), options.allow_public, listening=True)
    if options.isolate and not endpoint.is_local:
        raise JobError(f"with --isolate only loopback exists, and {endpoint} is not on it; use 127.0.0.1")
    _guard_other_clients(options, endpoint, model)
    if (options.cert or options.key) and (endpoint.scheme != "tls" or not options.cert):
        raise JobError("a certificate needs --cert, and a tls:// URL in --listen")
    return TargetSettings(
        endpoint=endpoint,
        side=Side.SERVER,
        command=options.command,
        isolate=options.isolate,
        cable=cable,
        interface=options.interface,
        clients=tuple(map(_hardware_address, options.client)),
        trace=not options.no_trace,
        timeout=options.timeout,
        rate=options.rate,
        dial=DialSettings(tls=TlsSettings(None, options.cert, options.key)),
        watch=watch_settings(options),
        evidence=_evidence(options),
    )


def beacon_port(text: str) -> int:
    port = re.fullmatch(r"(?:udp:(?://[^:]*:)?)?([0-9]{1,5})", text.strip().lower())
    if not port or not 0 < int(port[1]) < 1 << 16:
        raise JobError(f"--beacon '{text}' is not a UDP port; write it as udp:1337")
    return int(port[1])


def _endpoint(options: TargetOptions, sessions: Sequence[Session], model: Model | None, cable: bool) -> Endpoint:
    transports = {session.transport for session in sessions}
    if options.listen:
        endpoint = parse_url(options.listen)
        return replace(endpoint, datagrams=transports == {TransportType.UDP}) if endpoint.scheme == "unix" else endpoint
    if len(transports) > 1:
        raise JobError("the inputs mix TCP and UDP; serve them one at a time, or choose with --listen")
    scheme = sessions[0].transport
    if model and (cable or options.interface):
        return parse_url(f"{scheme}://{_EVERYWHERE}:{model.port}")
    if options.names(PORT_PLACEHOLDER) or not (options.command or options.interface or (model and model.client_port)):
        return parse_url(f"{scheme}://127.0.0.1:{PORT_PLACEHOLDER}")
    if model and model.client_port:
        raise JobError(
            "where are the clients? For a program, write '--isolate -- CLIENT {interface}'; "
            "for a device, '--interface NAME --client MAC'"
        )
    raise JobError(
        f"where will the client connect? Put {PORT_PLACEHOLDER} in its command, "
        f"or give --listen {scheme}://127.0.0.1:PORT"
    )


def _guard_other_clients(options: TargetOptions, endpoint: Endpoint, model: Model | None) -> None:
    """Where clients broadcast, every machine on the link would take our mutated answers."""
    if not (model and model.client_port):
        options.refuse(("client",), "is for protocols in which clients broadcast, such as dhcp")
    elif not options.isolate and (options.interface or not endpoint.is_loopback):
        if not options.interface:
            raise JobError(
                f"{endpoint} is on a real network; name it and the device with --interface NAME --client MAC"
            )
        if not options.client:
            raise JobError(f"every machine on {options.interface} would be answered; name yours with --client MAC")


def _hardware_address(text: str) -> bytes:
    digits = re.sub(r"[-:.\s]", "", text)
    if not re.fullmatch(r"[0-9a-fA-F]{12}", digits):
        raise JobError(f"--client '{text}' is not a MAC address; write it as 02:00:5e:10:20:30")
    return bytes.fromhex(digits)


def _evidence(options: TargetOptions) -> EvidenceSettings:
    pattern = options.success_pattern
    if pattern and not (options.command or options.log):
        raise JobError("--success-pattern has nothing to read; give the client's command, or --log FILE")
    try:
        re.compile((pattern or "").replace("{id}", "0"))
    except re.error as error:
        raise JobError(f"--success-pattern is not a regular expression: {error}") from None
    beacon = beacon_port(options.beacon) if options.beacon else None
    return EvidenceSettings(beacon, pattern, split_command(options.check, "--check"))
