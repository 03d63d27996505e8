"""Makes target settings from what the user said, or says what is missing."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fuzzproto.api.listening import listening_settings
from fuzzproto.api.options import TargetOptions, watch_settings
from fuzzproto.errors import JobError
from fuzzproto.execute.settings import AgentSettings, TargetSettings
from fuzzproto.extend.model import Model
from fuzzproto.extend.registry import Extensions
from fuzzproto.mutate.seeds import LARGEST_DATAGRAM
from fuzzproto.process.agent.rpc import SECRET_VARIABLE
from fuzzproto.process.veth import SERVER_ADDRESS
from fuzzproto.replay.endpoint import PORT_PLACEHOLDER, Endpoint, parse_url, resolve
from fuzzproto.replay.tls import TlsSettings
from fuzzproto.replay.wire import DialSettings
from fuzzproto.session.model import Session, Side, TransportType
from fuzzproto.store.records import Run

_SHORTEST_SECRET = 16


def target_settings(
    options: TargetOptions, sessions: Sequence[Session], side: Side, model: str | None
) -> TargetSettings:
    """`side` is the one that we play."""
    make = _dialling_settings if side is Side.CLIENT else listening_settings
    extensions = Extensions(options.plugin).including(
        (name for each in sessions for name in each.plugins), "this input"
    )
    settings = make(options, sessions, extensions.model(model) if model else None)
    settings = replace(settings, model=model, extensions=extensions)
    if settings.endpoint.datagrams and any(
        len(session.legs[leg].data) > LARGEST_DATAGRAM for session in sessions for leg in session.sent_by(side)
    ):
        raise JobError(
            f"a leg is larger than the {LARGEST_DATAGRAM} bytes that a datagram holds; shorten it, or use a tcp:// URL"
        )
    return settings


def settings_for(run: Run, options: TargetOptions) -> TargetSettings:
    return target_settings(options.watching_as(run.setup), run.sessions, run.side, run.setup.model)


def _dialling_settings(options: TargetOptions, sessions: Sequence[Session], model: Model | None) -> TargetSettings:
    for_clients = ("listen", "interface", "client", "beacon", "success_pattern", "check")
    options.refuse(for_clients, "is for testing a client; to test a server, use --target")
    cable = options.wants_cable(model, options.target)
    if cable and model:
        options = replace(options, target=f"udp://{SERVER_ADDRESS}:{model.port}")
    if options.agent and (options.command or options.isolate or options.no_trace):
        raise JobError("with --agent, the command and how it runs belong on the agent's own command line")
    agent = agent_endpoint(options.agent, options.allow_public) if options.agent else None
    endpoint = resolve(_endpoint(options, sessions, agent), options.allow_public)
    if options.isolate and not options.command:
        raise JobError("--isolate cuts off every running target; give the target's command after --")
    if options.isolate and not endpoint.is_local and not cable:
        raise JobError(f"with --isolate only loopback exists, and {endpoint} is not on it; use 127.0.0.1")
    source = _source(options.source)
    if model and model.client_port and endpoint.port == model.port:  # that is where the answers go
        source = source if source and source[1] else (source[0] if source else "", model.client_port)
    dial = DialSettings(source, tls_settings(options, endpoint))
    return TargetSettings(
        endpoint=endpoint,
        command=options.command,
        agent=AgentSettings(agent, read_secret(options.secret_file)) if agent else None,
        isolate=options.isolate,
        cable=cable,
        trace=not options.no_trace,
        timeout=options.timeout,
        rate=options.rate,
        dial=dial,
        watch=watch_settings(options),
    )


def agent_endpoint(url: str, allow_public: bool, listening: bool = False) -> Endpoint:
    endpoint = parse_url(url)
    if endpoint.scheme not in ("tls", "tcp") or endpoint.port is None:
        raise JobError(f"an agent needs a URL with a port, such as tls://192.168.0.20:7000, and not '{url}'")
    return resolve(endpoint, allow_public, listening)


def read_secret(file: str | None) -> str:
    """Never from the command line, which every user of the machine can see."""
    try:
        secret = (Path(file).read_text("utf-8-sig") if file else os.environ.get(SECRET_VARIABLE, "")).strip()
    except (OSError, UnicodeError) as error:
        raise JobError(
            f"cannot read the secret in {file}: {getattr(error, 'strerror', 'it is not UTF-8 text')}"
        ) from None
    if len(secret) < _SHORTEST_SECRET:
        raise JobError(
            f"the agent and the fuzzer need the same secret of at least {_SHORTEST_SECRET} characters, "
            f"in {SECRET_VARIABLE} or --secret-file; 'openssl rand -hex 16' makes one"
        )
    return secret


def tls_settings(options: TargetOptions, endpoint: Endpoint) -> TlsSettings:
    if endpoint.scheme != "tls" and (options.sni or options.cert or options.key):
        raise JobError("--sni, --cert and --key need a tls:// target")
    if options.key and not options.cert:
        raise JobError("--key needs the certificate too; add --cert")
    return TlsSettings(options.sni, options.cert, options.key)


def _endpoint(options: TargetOptions, sessions: Sequence[Session], agent: Endpoint | None) -> Endpoint:
    transports = {session.transport for session in sessions}
    if options.target:
        endpoint = parse_url(options.target)
        if endpoint.scheme == "unix" and agent:
            raise JobError("a unix socket cannot be reached on another host; give a tcp://, udp:// or tls:// target")
        if endpoint.scheme == "unix":
            return replace(endpoint, datagrams=transports == {TransportType.UDP})
        if endpoint.port is None and not (options.command or agent):
            raise JobError(
                f"{PORT_PLACEHOLDER} is for a target that fuzzproto starts; give its command after --, or its real port"
            )
        return endpoint
    if len(transports) > 1:
        raise JobError("the inputs mix TCP and UDP; fuzz them one at a time, or choose with --target")
    if agent:
        return Endpoint(sessions[0].transport.value, agent.address, datagrams=transports == {TransportType.UDP})
    if not options.command:
        raise JobError(
            "no target: "
            f"give its command, as in '-- ./server {PORT_PLACEHOLDER}', or a running one's URL with --target. "
            "Addresses in a recording are never used"
        )
    if not options.names(PORT_PLACEHOLDER):
        example = f"{sessions[0].transport}://127.0.0.1"
        raise JobError(
            f"where will the target listen? Put {PORT_PLACEHOLDER} in its command, or give --target {example}:PORT "
            f"({example}:{PORT_PLACEHOLDER} if it reads FUZZPROTO_PORT)"
        )
    return parse_url(f"{sessions[0].transport}://127.0.0.1:{PORT_PLACEHOLDER}")


def _source(text: str | None) -> tuple[str, int] | None:
    """ADDRESS, ADDRESS:PORT, [IPv6]:PORT or :PORT."""
    if text is None:
        return None
    host, port = text, "0"
    if text.count(":") == 1 or "]:" in text:
        host, _, port = text.rpartition(":")
    if not (port.isascii() and port.isdigit()) or int(port) > 65535:
        raise JobError(f"--source '{text}' has no valid port; write ADDRESS, ADDRESS:PORT or [IPv6]:PORT")
    return host.strip("[]"), int(port)
