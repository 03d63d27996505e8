"""Reads the campaign file. docs/reference/campaign-file.md describes it."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from fuzzproto.config.option import CAMPAIGN, Option, ValueType
from fuzzproto.config.settings import Settings, offered_by
from fuzzproto.config.values import FeedbackKind, split_command
from fuzzproto.errors import JobError
from fuzzproto.extend.campaign import Engine, Pass, Policy
from fuzzproto.extend.registry import Extensions
from fuzzproto.parallel.campaign.engines import ENGINES
from fuzzproto.parallel.campaign.passes import BRANCHES, PASSES
from fuzzproto.parallel.campaign.policies import POLICIES
from fuzzproto.parallel.cluster import ClusterSettings
from fuzzproto.session.model import Side
from fuzzproto.session.strict_yaml import Node, parse
from fuzzproto.transport.registry import parse_url
from fuzzproto.transport.tcp import Tcp

VERSION = 1
_LARGEST_FILE = 1 << 20
_MOST_ENGINES, _MOST_REPEATS = 1024, 1000
_SETTINGS = {name.replace("_", "-"): name for name in offered_by(CAMPAIGN)}  # by their keys in the file
_REQUIRED = ("inputs", "command", "time", "engines")
_KEYS = ("inputs", "command", "engines", "name", "test", "plugins", "repeats", "policy", "passes", *_SETTINGS)
_DEFAULT_POLICY = "benefit"
_DEFAULT_PASSES = (("coverage",), ("engine-coverage",), ("ancestry",))


class EngineInstance(NamedTuple):
    """One of the engines that run side by side."""

    name: str
    kind: str
    engine: type[Engine]
    settings: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class Experiment:
    name: str
    inputs: list[str]
    side: Side  # the one that fuzzproto plays
    settings: Settings
    repeats: int
    engines: list[EngineInstance]
    policy: str
    passes: tuple[tuple[str, ...], ...]

    @property
    def seconds(self) -> float:
        assert self.settings.time
        return self.settings.time

    @property
    def analyzes_branches(self) -> bool:
        return any(BRANCHES in chain for chain in self.passes)


class Campaign(NamedTuple):
    home: Path
    cluster: ClusterSettings | None
    experiments: list[Experiment]


def read_campaign(path: Path) -> Campaign:
    with path.open("rb") as file:
        content = file.read(_LARGEST_FILE + 1)
    if len(content) > _LARGEST_FILE:
        raise JobError(f"{path} is over {_LARGEST_FILE >> 20} MiB, so it is hardly a campaign file")
    root, home = parse(content, str(path)), path.parent
    root.check_version(VERSION)
    common = root.fields(("version", "cluster", "experiments", *_KEYS), ("version",))
    experiments: dict[str, Experiment] = {}
    for node in common["experiments"].items() if "experiments" in common else [root]:
        given = common | (node.fields(_KEYS, ("name",)) if node is not root else {})
        if missing := [key for key in _REQUIRED if key not in given]:
            node.fail(f"'{missing[0]}' is missing")
        experiment = _experiment(given, home)
        if experiments.setdefault(experiment.name.lower(), experiment) is not experiment:
            given["name"].fail(f"two experiments are named '{experiment.name}'")
    return Campaign(home, _cluster(common["cluster"], home) if "cluster" in common else None, [*experiments.values()])


def _experiment(given: Mapping[str, Node], home: Path) -> Experiment:
    name = given["name"].text() if "name" in given else "campaign"
    if not re.fullmatch(r"\w[\w.+-]{0,63}", name):
        given["name"].fail("a name becomes a folder's, so use up to 64 letters, digits and . + - _")
    plugins = [_located(node.text(), home) for node in (given["plugins"].one_or_more() if "plugins" in given else ())]
    extensions, declarations = Extensions(tuple(plugins)), offered_by(CAMPAIGN)
    values = {
        each: _value(given[key], declarations[each].option, home) for key, each in _SETTINGS.items() if key in given
    }
    if values.get("feedback") is FeedbackKind.NONE:
        given["feedback"].fail("engines share what their feedback finds, so a campaign needs some")
    tests_client = "test" in given and given["test"].choice(("server", "client")) == "client"
    policies, passes = POLICIES | extensions.own(Policy), PASSES | extensions.own(Pass)
    chains = (node.one_or_more() for node in given["passes"].one_or_more()) if "passes" in given else ()
    return Experiment(
        name=name,
        inputs=[_located(node.text(), home) for node in given["inputs"].one_or_more()],
        side=Side.SERVER if tests_client else Side.CLIENT,
        settings=Settings(command=_command(given["command"]), isolate=True, plugin=tuple(plugins), **values),
        repeats=given["repeats"].integer(1, _MOST_REPEATS) if "repeats" in given else 1,
        engines=_engines(given["engines"], ENGINES | extensions.own(Engine)),
        policy=given["policy"].choice(policies) if "policy" in given else _DEFAULT_POLICY,
        passes=tuple(tuple(node.choice(passes) for node in chain) for chain in chains) or _DEFAULT_PASSES,
    )


def _value(node: Node, option: Option, home: Path) -> Any:
    if option.repeats:
        return tuple(_value(each, replace(option, repeats=False), home) for each in node.one_or_more())
    match option.type:
        case ValueType.FLAG:
            return node.flag()
        case ValueType.AMOUNT:
            return node.positive()
        case ValueType.INTEGER:
            return node.integer(option.least, option.most) if option.most else node.integer(option.least)
        case ValueType.PATH | ValueType.EXISTING_FILE:
            return _located(node.text(), home)
    text = node.choice(option.choices) if option.choices else node.text()
    try:
        return option.parse(text) if option.parse else text
    except ValueError as error:
        node.fail(str(error))


def _located(name: str, home: Path) -> str:
    """A file is looked for beside the campaign file. Anything else is the name of a model or a plugin."""
    return name if re.fullmatch(r"[\w-]+", name) and not (home / name).exists() else str(home / Path(name).expanduser())


def _command(node: Node) -> tuple[str, ...]:
    if not node.is_list:
        return split_command(node.text(), "the command")
    return tuple(word.word() for word in node.items())


def _engines(node: Node, kinds: Mapping[str, type[Engine]]) -> list[EngineInstance]:
    entries = []
    for entry in node.one_or_more():
        given = entry.fields(("engine", "count", *_options(kinds)), ("engine",)) if entry.is_mapping else {}
        kind = given.get("engine", entry).choice(kinds)
        needed = kinds[kind].options
        if given:
            entry.fields(("engine", "count", *needed))
        if missing := [key for key in needed if key not in given]:
            entry.fail(f"{kind} needs its '{missing[0]}'; write {{engine: {kind}, {missing[0]}: ...}}")
        copies = given["count"].integer(1, _MOST_ENGINES) if "count" in given else 1
        entries += [(kind, {key: given[key].text() for key in needed})] * copies
        if len(entries) > _MOST_ENGINES:
            entry.fail(f"that makes more than {_MOST_ENGINES:,} engines")
    totals, seen, instances = Counter(kind for kind, _ in entries), Counter[str](), []
    for kind, settings in entries:
        seen[kind] += 1
        instances.append(
            EngineInstance(f"{kind}-{seen[kind]}" if totals[kind] > 1 else kind, kind, kinds[kind], settings)
        )
    return instances


def _options(kinds: Mapping[str, type[Engine]]) -> list[str]:
    return sorted({key for kind in kinds.values() for key in kind.options})


def _cluster(node: Node, home: Path) -> ClusterSettings:
    given = node.fields(ClusterSettings._fields, ("scheduler",))
    address = given.pop("scheduler")
    try:
        transport = parse_url(address.text()).checked(Settings(allow_public=True))
    except JobError as error:
        address.fail(f"expected the scheduler's address, such as tls://10.0.0.5:8786 ({error})")
    if not isinstance(transport, Tcp) or not (transport.is_encrypted or transport.is_loopback):
        address.fail(
            "whoever can reach a scheduler can run code on its workers, so use tls:// unless it is on loopback"
        )
    if transport.is_encrypted:
        node.fields(ClusterSettings._fields, ("ca", "cert"))
    elif given:
        address.fail("certificates are for a tls:// address")
    files = {key: home / Path(file.text()).expanduser() for key, file in given.items()}
    for key, file in files.items():
        if not file.is_file():
            given[key].fail(f"there is no file {file}")
    return ClusterSettings(str(transport), **{key: str(file) for key, file in files.items()})
