"""Makes target settings from what the user said, or says what is missing."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fuzzproto.errors import JobError
from fuzzproto.execute.settings import CPU_LIMIT, MEMORY_LIMIT, AgentSettings, TargetSettings, WatchSettings
from fuzzproto.mutate.seeds import LARGEST_DATAGRAM
from fuzzproto.replay.endpoint import PORT_PLACEHOLDER, Endpoint, parse_url, resolve
from fuzzproto.replay.tls import TlsSettings
from fuzzproto.replay.wire import DialSettings
from fuzzproto.session.model import Session, Side, Transport
from fuzzproto.store.records import Setup
from fuzzproto.target.agent.line import SECRET_VARIABLE

_SHORTEST_SECRET = 16
_SHELL_OPERATORS = {"|", "||", "&&", ";", "&", ">", ">>", "<"}


@dataclass(frozen=True, slots=True)
class TargetOptions:
    target: str | None = None
    command: tuple[str, ...] = ()
    isolate: bool = False
    allow_public: bool = False
    no_trace: bool = False
    timeout: float | None = None
    rate: float | None = None
    source: str | None = None
    sni: str | None = None
    cert: str | None = None
    key: str | None = None
    agent: str | None = None
    secret_file: str | None = None
    restart: str | None = None
    health: str | None = None
    log: str | None = None
    log_pattern: str | None = None
    memory_limit: float | None = None  # MiB
    cpu_limit: float | None = None

    def watching_as(self, run: Setup) -> "TargetOptions":
        """What counted as a failure in a run still does, unless the user says otherwise."""
        return replace(
            self,
            log_pattern=self.log_pattern or run.log_pattern,
            memory_limit=self.memory_limit or run.memory_limit,
            cpu_limit=self.cpu_limit or run.cpu_limit,
        )

    def as_arguments(self) -> list[str]:
        """The options as they were typed, without the command."""
        words = []
        for name in self.__slots__:
            if name != "command" and (value := getattr(self, name)):
                words += ["--" + name.replace("_", "-"), *([] if value is True else [str(value)])]
        return words


def target_settings(options: TargetOptions, sessions: Sequence[Session]) -> TargetSettings:
    if options.agent and (options.command or options.isolate or options.no_trace):
        raise JobError("with --agent, the command and how it runs belong on the agent's own command line")
    agent = agent_endpoint(options.agent, options.allow_public) if options.agent else None
    endpoint = resolve(_endpoint(options, sessions, agent), options.allow_public)
    if options.isolate and not options.command:
        raise JobError("--isolate cuts off every running target; give the target's command after --")
    if options.isolate and not endpoint.is_local:
        raise JobError(f"with --isolate only loopback exists, and {endpoint} is not on it; use 127.0.0.1")
    if endpoint.datagrams and any(
        len(session.legs[leg].data) > LARGEST_DATAGRAM for session in sessions for leg in session.sent_by(Side.CLIENT)
    ):
        raise JobError(
            f"a leg is larger than the {LARGEST_DATAGRAM} bytes that a datagram holds; "
            "shorten it, or use a tcp:// target"
        )
    dial = DialSettings(_source(options.source), tls_settings(options, endpoint))
    return TargetSettings(
        endpoint=endpoint,
        command=options.command,
        agent=AgentSettings(agent, read_secret(options.secret_file)) if agent else None,
        isolate=options.isolate,
        trace=not options.no_trace,
        timeout=options.timeout,
        rate=options.rate,
        dial=dial,
        watch=_watch_settings(options),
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


def _watch_settings(options: TargetOptions) -> WatchSettings:
    is_watched = bool(options.command or options.agent)
    if options.restart and is_watched:
        raise JobError("--restart is for a target that fuzzproto does not start; leave it out")
    if options.log_pattern and not (is_watched or options.log):
        raise JobError("--log-pattern has nothing to read; add --log FILE")
    try:
        if options.log_pattern and re.compile(options.log_pattern).search(""):
            raise JobError("--log-pattern matches any text; make it stricter")
    except re.error as error:
        raise JobError(f"--log-pattern is not a regular expression: {error}") from None
    return WatchSettings(
        log=options.log,
        pattern=options.log_pattern,
        memory_limit=round(options.memory_limit * 2**20) if options.memory_limit else MEMORY_LIMIT,
        cpu_limit=options.cpu_limit or CPU_LIMIT,
        restart=_words(options.restart, "--restart"),
        health=_words(options.health, "--health"),
    )


def _words(command: str | None, option: str) -> tuple[str, ...]:
    try:
        words = tuple(shlex.split(command or ""))
    except ValueError as error:
        raise JobError(f"cannot split {option} into words: {str(error).lower()}") from None
    if any(word in _SHELL_OPERATORS or (word.endswith(";") and " " not in word) for word in words):
        raise JobError(f"{option} runs without a shell; write it as \"sh -c '...'\"")
    return words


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
            return replace(endpoint, datagrams=transports == {Transport.UDP})
        if endpoint.port is None and not (options.command or agent):
            raise JobError(
                f"{PORT_PLACEHOLDER} is for a target that fuzzproto starts; give its command after --, or its real port"
            )
        return endpoint
    if len(transports) > 1:
        raise JobError("the inputs mix TCP and UDP; fuzz them one at a time, or choose with --target")
    if agent:
        return Endpoint(sessions[0].transport.value, agent.address, datagrams=transports == {Transport.UDP})
    if not options.command:
        raise JobError(
            "no target: "
            f"give its command, as in '-- ./server {PORT_PLACEHOLDER}', or a running one's URL with --target. "
            "Addresses in a recording are never used"
        )
    if not any(PORT_PLACEHOLDER in word for word in options.command):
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
