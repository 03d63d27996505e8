"""Chooses the transport: from the URL that the user gave, or else from the command and the recording."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from fuzzproto.config.settings import INTERFACE_PLACEHOLDER, PORT_PLACEHOLDER, PTY_PLACEHOLDER, Settings
from fuzzproto.errors import JobError
from fuzzproto.execute.target_config import Alternative
from fuzzproto.extend.model import Model
from fuzzproto.session.model import Session, Side, port_of
from fuzzproto.transport import broadcast
from fuzzproto.transport.base import Transport
from fuzzproto.transport.ether import VETH_URL, Ether
from fuzzproto.transport.ip import ANY_ADDRESS, IpTransport
from fuzzproto.transport.registry import default_scheme, parse_url

_PTY_URL = f"serial://{PTY_PLACEHOLDER}"
_RAW_TARGETS = f"write '--isolate -- COMMAND {INTERFACE_PLACEHOLDER}', or '--target ether://INTERFACE/MAC' for a device"


def transport_to_server(
    settings: Settings, sessions: Sequence[Session], model: Model | None, agent: IpTransport | None
) -> Transport:
    url = settings.target or broadcast.default_url(settings, model, listening=False)
    transport = parse_url(url or _default_target(settings, sessions, agent))
    _check_raw(transport, sessions)
    if agent and not transport.is_network:
        raise JobError(f"{transport} cannot be reached on another host; give a tcp://, udp:// or tls:// target")
    if transport.needs_port and not settings.has_process:
        raise JobError(
            f"{PORT_PLACEHOLDER} is for a target that fuzzproto starts; give its command after --, or its real port"
        )
    transport = transport.checked(_for_transport(settings, sessions, transport)).for_sessions(sessions)
    if settings.isolate and not settings.command:
        raise JobError("--isolate cuts off every running target; give the target's command after --")
    return broadcast.adapted(transport, settings, model, listening=False)


def transport_for_client(settings: Settings, sessions: Sequence[Session], model: Model | None) -> Transport:
    if any(session.transport.is_raw for session in sessions):
        raise JobError(
            "raw frames have no client to wait for; test either end with 'fuzzproto fuzz', on a flow that goes to it"
        )
    if settings.isolate and (settings.interface or not settings.command):
        raise JobError("--isolate cuts off every client but one that fuzzproto starts; give its command after --")
    url = settings.listen or broadcast.default_url(settings, model, listening=True)
    transport = parse_url(url or _default_listen(settings, sessions, model))
    transport = transport.checked(_for_transport(settings, sessions, transport), listening=True).for_sessions(sessions)
    return broadcast.adapted(transport, settings, model, listening=True)


def alternatives_to(
    transport: Transport, settings: Settings, sessions: Sequence[Session], side: Side
) -> Iterator[Alternative]:
    """What the recording suggests besides, where the user has not chosen. None of them has another host."""
    if not isinstance(transport, IpTransport):
        return
    url_setting = "target" if side is Side.CLIENT else "listen"
    has_chosen = getattr(settings, url_setting) or settings.cert or settings.sni or settings.alpn
    if transport.is_encrypted and settings.has_process and not has_chosen:
        plain, name = transport.without_encryption().for_sessions(sessions), transport.scheme.upper()
        note = f"the recording was {name}, but the target speaks plain text; going on with --{url_setting} {plain}"
        yield Alternative(plain, {url_setting: str(plain)}, note)
    port = port_of(sessions[0].client)
    if side is Side.CLIENT and not transport.source and port.isascii() and port.isdigit() and 0 < int(port) < 1 << 16:
        fixed = transport.from_port(int(port))
        if fixed and fixed.source:
            source = f"{fixed.source.host}:{port}"
            note = f"the target answers only the recorded source port; going on with --source {source}"
            yield Alternative(fixed, {"source": source}, note)


def _check_raw(transport: Transport, sessions: Sequence[Session]) -> None:
    if isinstance(transport, Ether) and not all(session.transport.is_raw for session in sessions):
        raise JobError(f"{transport} is for raw frames, and the input has TCP or UDP; give a tcp:// or udp:// target")
    if not isinstance(transport, Ether) and any(session.transport.is_raw for session in sessions):
        raise JobError(f"the input has raw frames, which {transport} cannot carry; {_RAW_TARGETS}")


def _for_transport(settings: Settings, sessions: Sequence[Session], transport: Transport) -> Settings:
    """If TLS starts in mid-conversation, its settings are not those of the transport."""
    if transport.is_encrypted or not any(session.starts_tls for session in sessions):
        return settings
    return replace(settings, sni=None, alpn=None, cert=None, key=None)


def _default_target(settings: Settings, sessions: Sequence[Session], agent: IpTransport | None) -> str:
    if any(session.transport.is_raw for session in sessions):
        if not (settings.command and (settings.isolate or settings.command_has(INTERFACE_PLACEHOLDER))):
            raise JobError(f"where do the raw frames go? Addresses in a recording are never used, so {_RAW_TARGETS}")
        return VETH_URL
    if settings.command_has(PTY_PLACEHOLDER):
        return _PTY_URL
    scheme = _recorded_scheme(sessions, "fuzz them one at a time, or choose with --target")
    if agent:
        host = f"[{agent.address}]" if ":" in agent.address else agent.address
        return f"{scheme}://{host}:{PORT_PLACEHOLDER}"
    if not settings.command:
        raise JobError(
            f"no target: give its command, as in '-- ./server {PORT_PLACEHOLDER}', or a running one's URL with "
            "--target. Addresses in a recording are never used"
        )
    loopback = f"{scheme}://127.0.0.1"
    if not settings.command_has(PORT_PLACEHOLDER):
        raise JobError(
            f"where will the target listen? Put {PORT_PLACEHOLDER} in its command, or give --target {loopback}:PORT "
            f"({loopback}:{PORT_PLACEHOLDER} if it reads FUZZPROTO_PORT)"
        )
    return f"{loopback}:{PORT_PLACEHOLDER}"


def _default_listen(settings: Settings, sessions: Sequence[Session], model: Model | None) -> str:
    if settings.command_has(PTY_PLACEHOLDER):
        return _PTY_URL
    scheme = _recorded_scheme(sessions, "serve them one at a time, or choose with --listen")
    if model and settings.interface:
        return f"{scheme}://{ANY_ADDRESS}:{model.port}"
    if settings.command_has(PORT_PLACEHOLDER) or not (settings.command or settings.interface):
        return f"{scheme}://127.0.0.1:{PORT_PLACEHOLDER}"
    raise JobError(
        f"where will the client connect? Put {PORT_PLACEHOLDER} in its command, "
        f"or give --listen {scheme}://127.0.0.1:PORT"
    )


def _recorded_scheme(sessions: Sequence[Session], remedy: str) -> str:
    if len({session.transport for session in sessions}) > 1:
        raise JobError(f"the inputs mix TCP and UDP; {remedy}")
    return default_scheme(sessions[0].transport, all(session.tls.is_from_start for session in sessions))
