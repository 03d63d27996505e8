"""The settings with which the second program of --compare is run or reached."""

import re
from dataclasses import replace

from fuzzproto.config.settings import PORT_PLACEHOLDER, PTY_PLACEHOLDER, Settings
from fuzzproto.config.values import split_command
from fuzzproto.errors import JobError
from fuzzproto.transport.base import Transport
from fuzzproto.transport.ip import IpTransport

_URL = re.compile(r"\w+://\S*")
_SHARED = ("allow_public", "no_trace", "timeout", "sni", "alpn", "cert", "key", "plugin")


def second_settings(settings: Settings, transport: Transport) -> Settings:
    """It shares the target's network namespace, so it is never isolated by itself."""
    assert settings.compare
    shared = {name: getattr(settings, name) for name in _SHARED}
    if transport.veth or transport.is_group:
        raise JobError(f"--compare cannot tell two programs apart on {transport}; use it with a port of their own")
    if _URL.fullmatch(url := settings.compare.strip()):
        if settings.isolate:
            raise JobError("--isolate, --sandbox and --jobs cut off a running program; give --compare its command")
        return Settings(target=url, **shared)
    command = tuple(split_command(settings.compare, "--compare"))
    second = Settings(command=command, sandbox=settings.sandbox, sandbox_keep=settings.sandbox_keep, **shared)
    if transport.process_per_connection:
        return replace(second, target=str(transport))
    if not (second.command_has(PORT_PLACEHOLDER) or second.command_has(PTY_PLACEHOLDER)):
        raise JobError(f"where will the second program listen? Put {PORT_PLACEHOLDER} in --compare, or give a URL")
    if settings.target and isinstance(transport, IpTransport):
        return replace(second, target=f"{transport.scheme}://127.0.0.1:{PORT_PLACEHOLDER}")
    return second
