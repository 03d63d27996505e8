"""Reads the campaign file. docs/campaigns.md describes it."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from fuzzproto.api.inputs import Choice
from fuzzproto.api.options import TargetOptions, split_command
from fuzzproto.campaign.engines import ENGINES
from fuzzproto.campaign.passes import PASSES
from fuzzproto.campaign.policies import POLICIES
from fuzzproto.errors import JobError
from fuzzproto.execute.settings import Feedback
from fuzzproto.extend.campaign import Engine, Pass, Policy
from fuzzproto.extend.registry import Extensions
from fuzzproto.replay.endpoint import parse_url, resolve
from fuzzproto.session.document import Node, parse

VERSION = 1
_LARGEST_FILE = 1 << 20
_MOST_ENGINES, _MOST_REPEATS = 1024, 1000
_TEXTS = ("target", "listen", "sni", "cert", "key", "log-pattern", "success-pattern")
_AMOUNTS = ("timeout", "rate", "memory-limit", "cpu-limit")
_REQUIRED = ("inputs", "command", "time", "engines")
_KEYS = (
    *_REQUIRED,
    *("name", "test", "flow", "port", "grammar", "plugins", "feedback", "seed", "repeats", "policy", "passes"),
    *_TEXTS,
    *_AMOUNTS,
)
_DEFAULT_POLICY = "benefit"
_DEFAULT_PASSES = (("coverage",), ("engine-coverage",), ("ancestry",))


class ClusterSettings(NamedTuple):
    scheduler: str
    ca: str | None = None
    cert: str | None = None
    key: str | None = None


class Member(NamedTuple):
    """One running engine."""

    name: str
    kind: str
    engine: type[Engine]
    settings: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class Experiment:
    name: str
    inputs: list[str]
    choice: Choice
    target: TargetOptions
    feedback: str | None
    seconds: float
    repeats: int
    seed: int | None
    members: list[Member]
    policy: str
    passes: tuple[tuple[str, ...], ...]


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
    def text(key: str, default: str = "") -> str:
        return given[key].text() if key in given else default

    if not re.fullmatch(r"\w[\w.+-]{0,63}", name := text("name", "campaign")):
        given["name"].fail("a name becomes a folder's, so use up to 64 letters, digits and . + - _")
    plugins = [_located(node.text(), home) for node in (given["plugins"].one_or_more() if "plugins" in given else ())]
    extensions = Extensions(tuple(plugins))
    options: dict[str, Any] = {key: text(key) for key in _TEXTS if key in given}
    options |= {key: _located(options[key], home) for key in ("cert", "key") if key in options}
    options |= {key: given[key].positive() for key in _AMOUNTS if key in given}
    options = {key.replace("-", "_"): value for key, value in options.items()}
    tests_client = "test" in given and given["test"].choice(("server", "client")) == "client"
    flow = given["flow"].integer(1) if "flow" in given else None
    port = (str(given["port"].integer(1, 65535)), None) if "port" in given else None
    grammar = _located(text("grammar"), home) if "grammar" in given else None
    policies, passes = POLICIES | extensions.own(Policy), PASSES | extensions.own(Pass)
    chains = (node.one_or_more() for node in given["passes"].one_or_more()) if "passes" in given else ()
    kinds = [kind for kind in Feedback if kind is not Feedback.NONE]
    return Experiment(
        name=name,
        inputs=[_located(node.text(), home) for node in given["inputs"].one_or_more()],
        choice=Choice.of(flow, port, False, "server" if tests_client else "client", plugins, grammar),
        target=TargetOptions(command=_command(given["command"]), isolate=True, plugin=tuple(plugins), **options),
        feedback=given["feedback"].choice(kinds) if "feedback" in given else None,
        seconds=given["time"].positive(),
        repeats=given["repeats"].integer(1, _MOST_REPEATS) if "repeats" in given else 1,
        seed=given["seed"].integer(0, 2**62) if "seed" in given else None,
        members=_members(given["engines"], ENGINES | extensions.own(Engine)),
        policy=given["policy"].choice(policies) if "policy" in given else _DEFAULT_POLICY,
        passes=tuple(tuple(node.choice(passes) for node in chain) for chain in chains) or _DEFAULT_PASSES,
    )


def _located(name: str, home: Path) -> str:
    """A file is looked for beside the campaign file. Anything else is the name of a model or a plugin."""
    return name if re.fullmatch(r"[\w-]+", name) and not (home / name).exists() else str(home / Path(name).expanduser())


def _command(node: Node) -> tuple[str, ...]:
    if not node.is_list:
        return split_command(node.text(), "the command")
    return tuple(word.word() for word in node.items())


def _members(node: Node, kinds: Mapping[str, type[Engine]]) -> list[Member]:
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
    totals, seen, members = Counter(kind for kind, _ in entries), Counter[str](), []
    for kind, settings in entries:
        seen[kind] += 1
        members.append(Member(f"{kind}-{seen[kind]}" if totals[kind] > 1 else kind, kind, kinds[kind], settings))
    return members


def _options(kinds: Mapping[str, type[Engine]]) -> list[str]:
    return sorted({key for kind in kinds.values() for key in kind.options})


def _cluster(node: Node, home: Path) -> ClusterSettings:
    given = node.fields(ClusterSettings._fields, ("scheduler",))
    address = given.pop("scheduler")
    try:
        endpoint = resolve(parse_url(address.text()), allow_public=True)
    except JobError as error:
        address.fail(f"expected the scheduler's address, such as tls://10.0.0.5:8786 ({error})")
    if endpoint.scheme != "tls" and not (endpoint.scheme == "tcp" and endpoint.is_loopback):
        address.fail(
            "whoever can reach a scheduler can run code on its workers, so use tls:// unless it is on loopback"
        )
    if endpoint.scheme == "tls":
        node.fields(ClusterSettings._fields, ("ca", "cert"))
    elif given:
        address.fail("certificates are for a tls:// address")
    files = {key: home / Path(file.text()).expanduser() for key, file in given.items()}
    for key, file in files.items():
        if not file.is_file():
            given[key].fail(f"there is no file {file}")
    return ClusterSettings(str(endpoint), **{key: str(file) for key, file in files.items()})
