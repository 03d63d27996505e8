"""How a run was started. Each field has its key in the file spelled out, so that renaming it changes no format."""

import json
from dataclasses import fields
from typing import Any

import msgspec
from msgspec import field

from fuzzproto.config.settings import STORED, Settings


class RunSetup(msgspec.Struct, frozen=True, kw_only=True):
    """The command and the options say how the run was started. They are never run or applied from here."""

    started: str = field(name="started")
    release: str = field(name="release")
    inputs: list[str] = field(name="inputs")
    target: str = field(name="target")
    datagrams: bool = field(name="datagrams")
    side: str = field(name="side")  # the one that fuzzproto played
    model: str | None = field(name="model")
    command: list[str] = field(name="command")
    options: list[str] = field(name="options")  # those that `repro` needs to reach the target
    feedback: str = field(name="feedback")  # the kind that was used
    input_hashes: dict[str, str] = field(name="input_hashes", default={})  # SHA-256, by file
    command_hashes: dict[str, str] = field(name="command_hashes", default={})  # of the files that it names
    given: dict[str, Any] = field(name="given", default={})  # the settings that differ from their defaults

    # All from which the plan can be made again.
    seed: int = field(name="seed")
    strategies: list[str] = field(name="strategies")
    weights: dict[str, float] = field(name="weights")
    sizes: tuple[int, int, int] = field(name="sizes")  # the first, the last, and the step
    fixed_cases: str | None = field(name="fixed_cases")
    grammar: tuple[str, str] | None = field(name="grammar")  # its text and its file's name
    plugin_heuristics: dict[str, dict[str, list[str]]] = field(name="added")
    largest_message: int | None = field(name="largest_message", default=None)  # if the transport has its own limit
    digest: str = field(name="digest")  # of the plan

    # What the plan covers.
    legs: list[tuple[int, int]] = field(name="legs")  # each after its session, counting from 1
    heuristics: list[str] = field(name="heuristics")
    rules: list[str] = field(name="rules")  # of the grammar

    # Those that are declared as stored. In the file they stand beside the other keys, under their own names.
    settings: dict[str, Any] = field(name="settings")


def setup_to_json(setup: RunSetup) -> str:
    stored = msgspec.to_builtins(setup)
    settings = stored.pop("settings")
    return json.dumps(stored | settings)  # msgspec's own encoder would refuse a file name that is not UTF-8


def setup_from_json(text: str) -> RunSetup:
    """A setting that is younger than the run has its default."""
    stored = msgspec.convert(json.loads(text), dict[str, Any])
    declared = (each for each in fields(Settings) if each.name in STORED)
    settings = {each.name: msgspec.convert(stored.get(each.name, each.default), each.type) for each in declared}
    return msgspec.convert(stored | {"settings": settings}, RunSetup)
