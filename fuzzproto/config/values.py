"""Reads the values of settings that are more than a word or a number."""

import re
import shlex
from collections.abc import Sequence
from enum import StrEnum
from typing import AnyStr, NamedTuple

from fuzzproto.errors import JobError

_LARGEST_SIZE = 2_000_000
_SHELL_OPERATORS = {"|", "||", "&&", ";", "&", ">", ">>", "<"}


class FeedbackKind(StrEnum):
    AUTO = "auto"
    EDGES = "edges"
    BLOCKS = "blocks"
    REPLIES = "replies"
    NONE = "none"

    @property
    def is_coverage(self) -> bool:
        return self in (FeedbackKind.EDGES, FeedbackKind.BLOCKS)


class ServerPort(NamedTuple):
    number: str
    transport: str | None  # tcp, udp, ether, ip, or None for any


def parse_port(text: str) -> ServerPort:
    match = re.fullmatch(r"0*([0-9]{1,5})(?:/(tcp|udp|ether|ip))?", text.strip().lower())
    if not match:
        raise ValueError("write a port, such as 80 or 53/udp, or for raw traffic a type, such as 35020/ether or 1/ip")
    return ServerPort(match[1], match[2])


def parse_sizes(text: str) -> range:
    match = re.fullmatch(r"([0-9]{1,7}):([0-9]{1,7})(?::([1-9][0-9]{0,6}))?", text)
    if not match or not int(match[1]) <= int(match[2]) <= _LARGEST_SIZE:
        raise ValueError(f"write FIRST:LAST or FIRST:LAST:STEP, such as 100:2000:50, up to {_LARGEST_SIZE}")
    return range(int(match[1]), int(match[2]) + 1, int(match[3] or 1))


def parse_weights(texts: Sequence[str]) -> tuple[tuple[str, float], ...]:
    """A later `all` overrides the earlier heuristics, but not the rules of a grammar."""
    weights: dict[str, float] = {}
    for text in texts:
        name, _, number = text.partition("=")
        if not re.fullmatch(r"[0-9]{1,6}(\.[0-9]*)?|\.[0-9]+", number):
            raise ValueError("write NAME=NUMBER, where NAME is a heuristic, all, or a grammar's rule:NAME")
        if name == "all":
            weights = {earlier: weight for earlier, weight in weights.items() if earlier.startswith("rule:")}
        weights[name] = float(number)
    return tuple(weights.items())


def beacon_port(text: str) -> int:
    port = re.fullmatch(r"(?:udp:(?://[^:]*:)?)?([0-9]{1,5})", text.strip().lower())
    if not port or not 0 < int(port[1]) < 1 << 16:
        raise JobError(f"--beacon '{text}' is not a UDP port; write it as udp:1337")
    return int(port[1])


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


def compile_pattern(pattern: AnyStr, option: str) -> re.Pattern[AnyStr]:
    """For a pattern whose match is a failure, and which therefore must not match everything."""
    try:
        compiled = re.compile(pattern, re.MULTILINE)
    except re.error as error:
        raise JobError(f"{option} is not a regular expression: {error}") from None
    if compiled.search(type(pattern)()):
        raise JobError(f"{option} matches any text; make it stricter")
    return compiled
