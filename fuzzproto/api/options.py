"""What the user has said about the program under test, in either role."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace

from fuzzproto.errors import JobError
from fuzzproto.execute.settings import CPU_LIMIT, MEMORY_LIMIT, WatchSettings
from fuzzproto.extend.model import Model
from fuzzproto.replay.endpoint import INTERFACE_PLACEHOLDER, PORT_PLACEHOLDER
from fuzzproto.store.records import Setup

_NOT_FOR_REPRO = ("command", "log_pattern", "memory_limit", "cpu_limit", "beacon", "success_pattern", "check")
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
    listen: str | None = None
    interface: str | None = None
    client: tuple[str, ...] = ()
    beacon: str | None = None
    success_pattern: str | None = None
    check: str | None = None
    plugin: tuple[str, ...] = ()

    def names(self, placeholder: str) -> bool:
        return any(placeholder in word for word in self.command)

    def refuse(self, names: Sequence[str], why: str) -> None:
        for name in names:
            if getattr(self, name):
                raise JobError(f"--{name.replace('_', '-')} {why}")

    def wants_cable(self, model: Model | None, has_other_url: object) -> bool:
        """Whether the target is to get a network interface of its own."""
        is_possible = model and model.client_port and self.isolate and not has_other_url
        if self.names(INTERFACE_PLACEHOLDER) and not is_possible:
            raise JobError(f"{INTERFACE_PLACEHOLDER} needs a protocol such as dhcp, --isolate, and no URL")
        return bool(is_possible) and (self.names(INTERFACE_PLACEHOLDER) or not self.names(PORT_PLACEHOLDER))

    def watching_as(self, run: Setup) -> "TargetOptions":
        """What counted as a failure in a run still does, unless the user says otherwise."""
        return replace(
            self,
            log_pattern=self.log_pattern or run.log_pattern,
            memory_limit=self.memory_limit or run.memory_limit,
            cpu_limit=self.cpu_limit or run.cpu_limit,
        )

    def as_arguments(self) -> list[str]:
        """As they were typed, but only those that `repro` needs to be given again."""
        words = []
        for name in self.__slots__:
            given = name not in _NOT_FOR_REPRO and getattr(self, name)
            for value in given if isinstance(given, tuple) else [given] * bool(given):
                words += ["--" + name.replace("_", "-"), *([] if value is True else [str(value)])]
        return words


def watch_settings(options: TargetOptions) -> WatchSettings:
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
        restart=split_command(options.restart, "--restart"),
        health=split_command(options.health, "--health"),
    )


def split_command(command: str | None, option: str) -> tuple[str, ...]:
    try:
        words = tuple(shlex.split(command or ""))
    except ValueError as error:
        raise JobError(f"cannot split {option} into words: {str(error).lower()}") from None
    if command is not None and not words:
        raise JobError(f"{option} is empty; give a command")
    if any(word in _SHELL_OPERATORS or (word.endswith(";") and " " not in word) for word in words):
        raise JobError(f"{option} runs without a shell; write it as \"sh -c '...'\"")
    return words
