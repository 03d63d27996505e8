"""The words and variables that the target is started with."""

import os
from collections.abc import Sequence

from fuzzproto.config.settings import INTERFACE_PLACEHOLDER, PORT_PLACEHOLDER, PTY_PLACEHOLDER
from fuzzproto.process.agent.rpc import SECRET_VARIABLE
from fuzzproto.transport.base import Transport

# The leak checker cannot run under a tracer, and an abort shows a sanitizer's report in a forked child too.
_SANITIZER_DEFAULTS = {
    "ASAN_OPTIONS": "detect_leaks=0:abort_on_error=1:verify_asan_link_order=0",  # the last lets us preload a library
    "UBSAN_OPTIONS": "print_stacktrace=1",
}
# Rust is to print the stack of a panic, but not to record one for each error value, which is slow.
_RUNTIME_DEFAULTS = {"PYTHONUNBUFFERED": "1", "RUST_BACKTRACE": "1", "RUST_LIB_BACKTRACE": "0"}


def supervisor_environment(is_symbolized_by_us: bool) -> dict[str, str]:
    """The supervisor passes it on to the target."""
    environment = {**_RUNTIME_DEFAULTS, **os.environ}
    environment.pop(SECRET_VARIABLE, None)  # the target is about to be fed hostile input
    for name, defaults in _SANITIZER_DEFAULTS.items():
        environment[name] = ":".join(filter(None, (defaults, environment.get(name))))
    if is_symbolized_by_us:
        environment["ASAN_OPTIONS"] += ":symbolize=0"
    return environment


def filled_in(command: Sequence[str], transport: Transport, interface: str | None) -> tuple[list[str], dict[str, str]]:
    """The command without its placeholders, and the variables that say the same."""
    port = str(transport.port or "")
    values = {"FUZZPROTO_PORT": port, "FUZZPROTO_INTERFACE": interface or ""}
    words = [
        word.replace(PORT_PLACEHOLDER, port)
        .replace(INTERFACE_PLACEHOLDER, interface or INTERFACE_PLACEHOLDER)
        .replace(PTY_PLACEHOLDER, transport.terminal or PTY_PLACEHOLDER)
        for word in command
    ]
    return words, {name: value for name, value in values.items() if value}
