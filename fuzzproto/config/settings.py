"""What the user can set. A field's name is that of its option, its keyword argument and its key in a campaign file."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from fuzzproto.config.option import API, CAMPAIGN, Declaration, Option, ValueType, setting
from fuzzproto.config.values import FeedbackKind, ServerPort, parse_port, parse_sizes, parse_weights
from fuzzproto.errors import JobError

PORT_PLACEHOLDER, INTERFACE_PLACEHOLDER, ID_PLACEHOLDER = "{port}", "{interface}", "{id}"
PTY_PLACEHOLDER = "{pty}"
STRATEGIES = ("library", "cyclic", "fixed", "random", "grammar")
OPTIONAL_CHECKS = ("error-report", "error", "disclosure", "bypass", "leak", "traversal", "injection")

_FLAG = Option(ValueType.FLAG)
_COUNT = Option(ValueType.INTEGER, "N")
_SECONDS = Option(ValueType.AMOUNT, "SECONDS")
_URL = Option(ValueType.TEXT, "URL")
_NAME = Option(ValueType.TEXT, "NAME")
_REGEX = Option(ValueType.TEXT, "REGEX")
_COMMAND = Option(ValueType.TEXT, "COMMAND")
_FILE = Option(ValueType.PATH, "FILE")
_EXISTING_FILE = Option(ValueType.EXISTING_FILE, "FILE")

# The commands that offer a setting.
_RUN = ("fuzz", "serve")
_CHOOSE_FLOWS = (*_RUN, "replay", "import")
_JUDGE = (*_RUN, "repro", "triage", API)
_PLAY = (*_JUDGE, "replay", "coverage")
_TEST_SERVER = ("fuzz", "repro", "triage", "replay", "coverage", API)
_USE_AGENT = ("fuzz", "repro", "triage", "replay", API)
_TEST_CLIENT = ("serve", "repro", "triage", "replay", "coverage", API)


@dataclass(frozen=True, kw_only=True)
class Settings:
    command: tuple[str, ...] = ()  # what follows --; empty if the target is already running, or an agent runs it

    # Which conversations of the input are used.
    flow: int | None = setting(
        _COUNT, (*_CHOOSE_FLOWS, "show", CAMPAIGN), "Use only this flow, as 'show' numbers them."
    )
    port: ServerPort | None = setting(
        Option(ValueType.TEXT, "N", parse=parse_port),
        (*_CHOOSE_FLOWS, "show", "analyze", CAMPAIGN),
        "Use the flows to this server port, such as 80 or 53/udp.",
    )
    no_dissect: bool = setting(
        _FLAG, (*_CHOOSE_FLOWS, "show", "record"), "Find tokens by inference alone: no tshark, model or unasked plugin."
    )
    no_auto_plugin: bool = setting(
        _FLAG, (*_CHOOSE_FLOWS, "show", "record", API, CAMPAIGN), "Do not pick the plugins that a recording needs."
    )
    decode_as: str | None = setting(
        Option(ValueType.TEXT, "PROTOCOL"),
        (*_CHOOSE_FLOWS, "show", "record"),
        "Read the flows as this protocol, whatever their port: a model, or a name that tshark knows.",
    )
    keylog: str | None = setting(
        _EXISTING_FILE,
        (*_CHOOSE_FLOWS, "show", "analyze", API, CAMPAIGN),
        "Decrypt TLS and DTLS in a capture with this key log.  [default: $SSLKEYLOGFILE]",
    )

    # When a run ends, and where it is kept.
    time: float | None = setting(_SECONDS, (*_RUN, API, CAMPAIGN), "Stop after this long.  [default: until Ctrl-C]")
    cases: int | None = setting(_COUNT, (*_RUN, API), "Stop after N cases.")
    findings: int | None = setting(_COUNT, _RUN, "Stop after N findings.")
    plateau: float | None = setting(
        _SECONDS, (*_RUN, API), "Stop once nothing new has been reached or found for this long."
    )
    out: str | None = setting(
        Option(ValueType.PATH, "RUN"), (*_RUN, API), "The run's folder.  [default: run-DATE-TIME]"
    )
    resume: bool = setting(_FLAG, (*_RUN, API), "Go on with the run in --out, if there is one.")
    baseline: str | None = setting(
        Option(ValueType.PATH, "RUN|FILE"),
        (*_RUN, "report", API),
        "Exit with 1 only for findings that are not in this run, or in this output of 'report --json'.",
    )
    allow_incomplete: bool = setting(
        _FLAG,
        (*_RUN, "report", "repro", "triage", API),
        "Exit with 0 rather than 3 if some messages could not be tested, or a crash could not be confirmed.",
    )
    label: str | None = setting(
        Option(ValueType.TEXT, "TEXT"),
        (*_RUN, API, CAMPAIGN),
        "Name the target in the reports, as in 'v2.1'.",
        stored=True,
    )
    web: bool = setting(_FLAG, (*_RUN, "report"), "Serve the live report on loopback, and print its URL.")
    transcripts: bool = setting(_FLAG, ("fuzz",), "Store all that each case sent and received.")

    # Which cases are played.
    seed: int | None = setting(
        Option(ValueType.INTEGER, "N", least=0, most=2**63 - 1),
        (*_RUN, API, CAMPAIGN),
        "Make the same random choices again.",
    )
    jobs: int = setting(Option(ValueType.INTEGER, "N", most=256), (*_RUN, API), "Run N targets, each isolated.", 1)
    feedback: FeedbackKind | None = setting(
        Option(ValueType.CHOICE, choices=[kind.value for kind in FeedbackKind], parse=FeedbackKind),
        (*_RUN, API, CAMPAIGN),
        "What guides the run.  [default: edges for a build by afl-cc, or else replies]",
    )
    trace_calls: bool = setting(
        _FLAG,
        (*_RUN, API),
        "Try the tokens that reach strcpy and the like first, and the values that they are compared with.",
        stored=True,
    )
    fail_calls: bool = setting(
        _FLAG, (*_RUN, API), "Also make the target's allocations, opens and writes fail.", stored=True
    )
    solve: bool = setting(_FLAG, (*_RUN, API), "Solve the target's checks that mutation cannot guess.", stored=True)
    strategy: tuple[str, ...] = setting(
        Option(ValueType.CHOICE, choices=STRATEGIES, repeats=True),
        _RUN,
        "Use only this strategy, and no feedback unless that is named. Can be repeated.",
    )
    sizes: range | None = setting(
        Option(ValueType.TEXT, "FIRST:LAST[:STEP]", parse=parse_sizes),
        _RUN,
        "The cyclic strategy's sizes.  [default: 1:1100]",
    )
    fixed: str | None = setting(_EXISTING_FILE, _RUN, "Also try the cases in this YAML file.")
    grammar: str | None = setting(
        Option(ValueType.PATH, "FILE[:RULE]"),
        (*_RUN, API, CAMPAIGN),
        "Also generate messages from this ABNF grammar. The name 'ftp' gives the bundled one.",
    )
    weight: tuple[tuple[str, float], ...] = setting(
        Option(ValueType.TEXT, "NAME=N", repeats=True, parse=parse_weights),
        _RUN,
        "Weigh a heuristic, or a grammar's rule:NAME; 0 turns it off. Can be repeated.",
    )

    # How the target is run and reached.
    target: str | None = setting(
        _URL,
        (*_TEST_SERVER, "record", CAMPAIGN),
        "Where the target listens: tcp://127.0.0.1:21, udp://, tls://, dtls://, unix:// or serial://. "
        "Except for recording, also ether:// or stdio:",
    )
    isolate: bool = setting(_FLAG, _PLAY, "Run COMMAND in a network namespace of its own.")
    sandbox: bool = setting(
        _FLAG, (*_PLAY, CAMPAIGN), "As --isolate, and COMMAND writes to a scratch layer that each restart drops."
    )
    sandbox_keep: tuple[str, ...] = setting(
        Option(ValueType.PATH, "PATH", repeats=True),
        (*_PLAY, CAMPAIGN),
        "Under --sandbox, let writes to this file or folder through. Can be repeated.",
    )
    allow_public: bool = setting(
        _FLAG,
        (*_PLAY, "record"),
        "Allow a globally routable address, or multicast and broadcast on a real link, if all there is yours to test.",
    )
    no_trace: bool = setting(_FLAG, (*_PLAY, "agent"), "Do not watch COMMAND with ptrace, so that a debugger can.")
    timeout: float | None = setting(
        _SECONDS, (*_PLAY, CAMPAIGN), "Wait this long for the other side, instead of learning how long."
    )
    rate: float | None = setting(
        Option(ValueType.AMOUNT, "N"), (*_PLAY, CAMPAIGN), "Play at most N conversations a second."
    )
    source: str | None = setting(
        Option(ValueType.TEXT, "ADDRESS[:PORT]"), _TEST_SERVER, "Send from this address of this machine."
    )
    sni: str | None = setting(
        _NAME, (*_TEST_SERVER, "record", CAMPAIGN), "The TLS server name, if it is not the URL's host."
    )
    alpn: str | None = setting(
        _NAME,
        (*_PLAY, "record", CAMPAIGN),
        "The application protocol to agree on in TLS, such as http/1.1.  [default: as recorded]",
    )
    cert: str | None = setting(_EXISTING_FILE, (*_PLAY, "record", CAMPAIGN), "Our own TLS certificate, in PEM.")
    key: str | None = setting(_EXISTING_FILE, (*_PLAY, "record", CAMPAIGN), "Its key, if that is not in the same file.")
    agent: str | None = setting(_URL, _USE_AGENT, "Have this 'fuzzproto agent' run the target on its host.")
    secret_file: str | None = setting(
        _FILE, (*_USE_AGENT, "agent"), "The agent's secret.  [default: $FUZZPROTO_SECRET]"
    )
    restart: str | None = setting(_COMMAND, _JUDGE, "Run this to restart a target that is already running.")

    # What counts as a failure.
    skip_check: tuple[str, ...] = setting(
        Option(ValueType.CHOICE, choices=OPTIONAL_CHECKS, repeats=True),
        (*_RUN, API, CAMPAIGN),
        "Switch this check off. Can be repeated.",
        stored=True,
    )
    compare: str | None = setting(
        Option(ValueType.TEXT, "COMMAND|URL"),
        ("fuzz", "repro", "triage", API),
        "Also play each case against this second server, and report where the two differ.",
    )
    health: str | None = setting(
        _COMMAND, ("fuzz", "repro", "triage", API), "Run this now and then; it exits with 0 if all is well."
    )
    log: str | None = setting(_FILE, _JUDGE, "Follow this log, pipe or serial console of the target.")
    log_pattern: str | None = setting(
        _REGEX, (*_JUDGE, CAMPAIGN), "A match in the target's output or log is a failure.", stored=True
    )
    reply_pattern: str | None = setting(
        _REGEX, (*_JUDGE, CAMPAIGN), "A match in what the target sends is a failure.", stored=True
    )
    memory_limit: float | None = setting(
        Option(ValueType.AMOUNT, "MIB"),
        (*_JUDGE, CAMPAIGN),
        "More memory than this for one case is a failure.  [default: 200]",
        stored=True,
    )
    cpu_limit: float | None = setting(
        _SECONDS,
        (*_JUDGE, CAMPAIGN),
        "More processor time than this for one case is a failure.  [default: 1]",
        stored=True,
    )

    # Testing a client.
    listen: str | None = setting(
        _URL,
        (*_TEST_CLIENT, CAMPAIGN),
        "Where to wait for the client: tcp://, udp://, tls://, dtls://, unix:// or serial://.",
    )
    interface: str | None = setting(_NAME, _TEST_CLIENT, "Serve on this real interface.")
    client: tuple[str, ...] = setting(
        Option(ValueType.TEXT, "MAC", repeats=True), _TEST_CLIENT, "Answer only this DHCP client. Can be repeated."
    )
    beacon: str | None = setting(
        Option(ValueType.TEXT, "udp:PORT"),
        ("serve", "analyze", API),
        "Success needs a datagram that starts with the transaction's id.",
    )
    success_pattern: str | None = setting(
        _REGEX, ("serve", API, CAMPAIGN), "Success needs a match in the client's output or log."
    )
    check: str | None = setting(
        _COMMAND, ("serve", API), "Success needs this to exit with 0. {id} is the transaction's."
    )

    plugin: tuple[str, ...] = setting(
        Option(ValueType.PATH, "NAME|FILE", repeats=True),
        (*_PLAY, "show", "import", "analyze"),
        "Use this plugin, or the plugins and models in a Python file.",
    )

    @property
    def has_process(self) -> bool:
        """Whether fuzzproto starts and watches the target, here or through an agent."""
        return bool(self.command or self.agent)

    @property
    def wants_evidence(self) -> bool:
        return bool(self.beacon or self.success_pattern or self.check)

    def command_has(self, placeholder: str) -> bool:
        return any(placeholder in word for word in self.command)

    def refuse(self, names: Iterable[str], why: str) -> None:
        for name in names:
            if getattr(self, name):
                raise JobError(f"{option_name(name)} {why}")

    def stored(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in STORED}

    def given(self) -> dict[str, Any]:
        """Those that differ from their defaults, as JSON can hold them."""
        values = {each.name: getattr(self, each.name) for each in fields(self) if each.name in DECLARATIONS}
        return {name: _plain(value) for name, value in values.items() if value != getattr(Settings, name)}

    def with_stored(self, stored: Mapping[str, Any]) -> "Settings":
        """What a run was started with still holds, unless the user says otherwise."""
        return replace(self, **{name: value for name, value in stored.items() if not getattr(self, name)})

    def repro_arguments(self) -> list[str]:
        """The options that `repro` has to be given again, as they were typed."""
        words = []
        for name, declaration in offered_by("repro").items():
            value = getattr(self, name)
            if not value or declaration.is_stored:
                continue
            if declaration.option.type is ValueType.FLAG:
                words.append(option_name(name))
            else:
                for each in value if declaration.option.repeats else [value]:
                    words += [option_name(name), str(each)]
        return words


DECLARATIONS: dict[str, Declaration] = {
    each.name: each.metadata["declaration"] for each in fields(Settings) if each.metadata
}
STORED = [name for name, declaration in DECLARATIONS.items() if declaration.is_stored]


def _plain(value: Any) -> Any:
    if isinstance(value, range):
        return f"{value.start}:{value[-1]}:{value.step}"
    if isinstance(value, ServerPort):
        return "/".join(filter(None, value))
    if isinstance(value, tuple):
        return [f"{each[0]}={each[1]:g}" if isinstance(each, tuple) else each for each in value]
    return value


def offered_by(user: str) -> dict[str, Declaration]:
    """`user` is a command's name, API or CAMPAIGN."""
    return {name: declaration for name, declaration in DECLARATIONS.items() if user in declaration.offered_by}


def option_name(name: str) -> str:
    return "--" + name.replace("_", "-")
