"""Checks the settings of --sandbox, and works out what it has to let through."""

from dataclasses import replace
from pathlib import Path

from fuzzproto.config.settings import Settings
from fuzzproto.errors import JobError
from fuzzproto.transport.base import Transport
from fuzzproto.transport.unix import Unix


def with_sandbox(settings: Settings) -> Settings:
    """The kept paths become absolute, and the followed log is one of them."""
    if not settings.sandbox:
        settings.refuse(("sandbox_keep",), "does nothing without --sandbox; add that")
        return settings
    if not settings.command:
        raise JobError("--sandbox is for a target that fuzzproto starts on this machine; give its command after --")
    kept = [Path(name) for name in settings.sandbox_keep]
    try:
        if settings.log:
            kept.append(log := Path(settings.log))
            if not log.exists():
                log.touch()
        paths = [path.resolve(strict=True) for path in kept]
    except OSError as error:
        raise JobError(f"--sandbox cannot keep {error.filename}: {error.strerror}; create it first") from None
    if Path("/") in paths:
        raise JobError("--sandbox-keep / would let every write through; use --isolate for that")
    return replace(settings, isolate=True, sandbox_keep=tuple(map(str, sorted(set(paths)))))


def check_reachable(transport: Transport, settings: Settings) -> None:
    if settings.sandbox and isinstance(transport, Unix):
        folder = Path(transport.path).resolve().parent
        if not any(map(folder.is_relative_to, settings.sandbox_keep)):
            raise JobError(f"a socket's file does not cross the sandbox; add --sandbox-keep {folder}")
