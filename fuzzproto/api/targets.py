"""Checks what the user has said about the target, and works out the rest; or says what is missing."""

import os
import platform
import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from importlib import metadata
from pathlib import Path

from fuzzproto.api.sandbox import check_reachable, with_sandbox
from fuzzproto.api.second_program import second_settings
from fuzzproto.api.transports import alternatives_to, transport_for_client, transport_to_server
from fuzzproto.config.settings import ID_PLACEHOLDER, INTERFACE_PLACEHOLDER, PTY_PLACEHOLDER, Settings
from fuzzproto.config.values import FeedbackKind, beacon_port, split_command
from fuzzproto.errors import JobError
from fuzzproto.execute.target_config import AgentAccess, TargetConfig
from fuzzproto.extend.registry import Extensions
from fuzzproto.mutate.sites import LARGEST_DATAGRAM
from fuzzproto.oracles.registry import check_settings
from fuzzproto.process.agent.rpc import SECRET_VARIABLE
from fuzzproto.session.model import Session, Side
from fuzzproto.store.records import Run
from fuzzproto.transport.ip import IpTransport
from fuzzproto.transport.registry import parse_url
from fuzzproto.transport.tcp import Tcp

_SHORTEST_SECRET = 16
_ONLY_FOR_CLIENTS = ("listen", "interface", "client", "beacon", "success_pattern", "check")
_ONLY_FOR_SERVERS = ("target", "agent", "source", "sni", "health", "compare")


def target_config(settings: Settings, sessions: Sequence[Session], side: Side, model_name: str | None) -> TargetConfig:
    """`side` is the one that we play."""
    config = _one_target(with_sandbox(settings), sessions, side, model_name)
    if not settings.compare:
        return config
    second = second_settings(config.settings, config.transport)
    try:
        compared = _one_target(second, sessions, side, model_name)
    except JobError as error:
        raise JobError(f"--compare: {error}") from None
    if compared.transport.datagrams != config.transport.datagrams:
        raise JobError(f"--compare needs the same kind of transport as {config.transport}, not {compared.transport}")
    return replace(config, compared=compared)


def _one_target(settings: Settings, sessions: Sequence[Session], side: Side, model_name: str | None) -> TargetConfig:
    needed = (name for session in sessions for name in session.plugins)
    extensions = Extensions(settings.plugin).including(needed, "this input")
    model, agent = extensions.model(model_name) if model_name else None, None
    if side is Side.CLIENT:
        settings.refuse(_ONLY_FOR_CLIENTS, "is for testing a client; to test a server, use --target")
        agent = _agent(settings)
        transport = transport_to_server(settings, sessions, model, agent)
    else:
        settings.refuse(_ONLY_FOR_SERVERS, "is for testing a server; to test a client, use --listen")
        transport = transport_for_client(settings, sessions, model)
    if settings.command_has(INTERFACE_PLACEHOLDER) and not transport.veth:
        raise JobError(f"{INTERFACE_PLACEHOLDER} needs raw frames or a protocol such as dhcp, --isolate, and no URL")
    if settings.command_has(PTY_PLACEHOLDER) and not transport.terminal:
        raise JobError(f"{PTY_PLACEHOLDER} in the command does not go with {transport}; leave the URL out")
    if settings.isolate and not transport.is_local and not transport.veth:
        raise JobError(f"with --isolate only loopback exists, and {transport} is not on it; use 127.0.0.1")
    if settings.jobs > 1 and transport.is_shared_by_copies:
        raise JobError(f"with --jobs every target would use the same {transport}; use a TCP or UDP port")
    sizes = (len(session.legs[leg].data) for session in sessions for leg in session.sent_by(side))
    largest = transport.largest_message or LARGEST_DATAGRAM
    if transport.datagrams and any(size > largest for size in sizes):
        remedy = "raise the link's MTU" if sessions[0].transport.is_raw else "use a tcp:// URL"
        raise JobError(f"a leg is larger than the {largest} bytes that a datagram holds; shorten it, or {remedy}")
    check_reachable(transport, settings)
    _check_watching(settings)
    access = AgentAccess(agent, read_agent_secret(settings.secret_file)) if agent else None
    alternatives = tuple(alternatives_to(transport, settings, sessions, side))
    config = TargetConfig(settings, transport, side, model_name, extensions, access, alternatives)
    _check_guidance(config)
    return config


def config_for_run(run: Run, settings: Settings) -> TargetConfig:
    return target_config(settings, run.sessions, run.side, run.setup.model)


def for_several_jobs(settings: Settings) -> Settings:
    if not settings.command:
        raise JobError("--jobs starts a target for each job; give its command after --")
    settings.refuse(("log",), "would mix the lines of several targets; with --jobs, have the target log to its output")
    return replace(settings, isolate=True)


def check_solvable(config: TargetConfig, what: str) -> None:
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise JobError(f"{what} needs Linux on x86-64, and this is {sys.platform} on {platform.machine()}")
    if not any(metadata.distributions(name="triton-library")):  # an unrelated package has the same module name
        raise JobError(f"{what} needs Triton; install it with: pip install 'fuzzproto[solve]'")
    if config.settings.no_trace:
        raise JobError(f"{what} follows the target with ptrace; leave --no-trace out")
    if config.transport.is_encrypted:
        raise JobError(f"{what} cannot follow a leg through TLS; let the target use plain TCP for this run")
    if not config.transport.is_network or (config.settings.interface and not config.transport.veth):
        raise JobError(f"{what} runs a second copy of the target, which needs a TCP or UDP port on loopback")


def agent_transport(url: str, allow_public: bool, listening: bool = False) -> IpTransport:
    transport = parse_url(url)
    if not isinstance(transport, Tcp) or transport.needs_port:
        raise JobError(f"an agent needs a URL with a port, such as tls://192.168.0.20:7000, and not '{url}'")
    return transport.resolved(allow_public, listening)


def read_agent_secret(file: str | None) -> str:
    """Never from the command line, which every user of the machine can see."""
    try:
        secret = (Path(file).read_text("utf-8-sig") if file else os.environ.get(SECRET_VARIABLE, "")).strip()
    except (OSError, UnicodeError) as error:
        problem = getattr(error, "strerror", "it is not UTF-8 text")
        raise JobError(f"cannot read the secret in {file}: {problem}") from None
    if len(secret) < _SHORTEST_SECRET:
        raise JobError(
            f"the agent and the fuzzer need the same secret of at least {_SHORTEST_SECRET} characters, "
            f"in {SECRET_VARIABLE} or --secret-file; 'openssl rand -hex 16' makes one"
        )
    return secret


def _agent(settings: Settings) -> IpTransport | None:
    if not settings.agent:
        return None
    if settings.command or settings.isolate or settings.no_trace:
        raise JobError("with --agent, the command and how it runs belong on the agent's own command line")
    return agent_transport(settings.agent, settings.allow_public)


def _check_watching(settings: Settings) -> None:
    if settings.restart and settings.has_process:
        raise JobError("--restart is for a target that fuzzproto does not start; leave it out")
    check_settings(settings)
    for option, command in (
        ("--restart", settings.restart),
        ("--health", settings.health),
        ("--check", settings.check),
    ):
        split_command(command, option)
    if settings.success_pattern and not (settings.command or settings.log):
        raise JobError("--success-pattern has nothing to read; give the client's command, or --log FILE")
    try:
        re.compile((settings.success_pattern or "").replace(ID_PLACEHOLDER, "0"))
    except re.error as error:
        raise JobError(f"--success-pattern is not a regular expression: {error}") from None
    if settings.beacon:
        beacon_port(settings.beacon)


def _check_guidance(config: TargetConfig) -> None:
    """Refuses a kind of guidance that this target cannot give."""
    settings = config.settings
    if not settings.command:
        why = "needs a target that fuzzproto starts on this machine; give its command after --"
        if settings.feedback and settings.feedback.is_coverage:
            raise JobError(f"--feedback {settings.feedback} {why}")
        settings.refuse(("trace_calls", "fail_calls", "solve"), why)
    if settings.feedback is FeedbackKind.BLOCKS and settings.no_trace:
        raise JobError("--feedback blocks sets breakpoints, which needs ptrace; leave --no-trace out")
    if settings.solve:
        check_solvable(config, "--solve")
