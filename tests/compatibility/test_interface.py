"""Every option, key of the campaign file and Python name of a release is still there. test_stored.py has the JSON."""

import inspect
import json
import re
from pathlib import Path

import pytest

import fuzzproto as api
from compatibility import RELEASES, load, variant
from helpers import fuzzproto, refusal

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
NOWHERE = "tcp://127.0.0.1:1"
ARGUMENTS = {
    **dict.fromkeys(("time", "cases", "seed", "plateau", "jobs", "timeout", "rate", "memory_limit", "cpu_limit"), 1),
    **dict.fromkeys(("resume", "trace_calls", "fail_calls", "solve", "isolate", "allow_public", "no_trace"), False),
    **dict.fromkeys(("target", "agent", "listen"), NOWHERE),
    **dict.fromkeys(("cert", "key", "secret_file", "log", "grammar", "out"), Path("file")),
    **dict.fromkeys(("restart", "health", "check"), "true"),
    **dict.fromkeys(("log_pattern", "success_pattern", "sni"), "word"),
    "baseline": "baseline.json",
    "feedback": "none",
    "source": "127.0.0.1",
    "interface": "lo",
    "finding": 999,
    "client": "02:00:5e:10:20:30",
    "beacon": "udp:1",
    "plugin": "websocket",
}
CAMPAIGN = {
    **dict.fromkeys(("version", "time", "flow", "port", "seed", "repeats"), 1),
    **dict.fromkeys(("timeout", "rate", "memory-limit", "cpu-limit"), 1),
    **dict.fromkeys(("name", "sni", "log-pattern", "success-pattern"), "word"),
    **dict.fromkeys(("target", "listen"), NOWHERE),
    **dict.fromkeys(("ca", "cert", "key"), "empty.pem"),
    "inputs": "absent.pcap",
    "command": "./ledger {port}",
    "test": "server",
    "feedback": "replies",
    "grammar": "ftp",
    "plugins": ["websocket"],
    "policy": "none",
    "scheduler": "tls://127.0.0.1:1",
}
# For each option that repeats, a value that is good. For each command, words that get it as far as checking them.
GOOD = {"--plugin": "websocket", "--strategy": "library", "--weight": "nul=1", "--outcome": "failed"}
LEDGER = "-- ./ledger {port}"
COMMANDS = {
    "show": "sessions/ledger.yaml",
    "import": "sessions/ledger.yaml --out -",
    "analyze": "fuzz",
    "replay": f"sessions/ledger.yaml {LEDGER}",
    "fuzz": f"sessions/ledger.yaml --cases 1 {LEDGER}",
    "serve": "sessions/gauge.yaml --cases 1 -- ./gauge {port}",
    "repro": f"fuzz {LEDGER}",
    "triage": f"killed {LEDGER}",
}


def interface(release):
    return load(release / "interface.json")


def each_of(part):
    variants = [
        variant(release, name or "main", name, facts, quick=True)
        for release in RELEASES
        for name, facts in interface(release)[part].items()
    ]
    return pytest.mark.parametrize(("release", "name", "facts"), variants)


def options_in(text):
    """For each spelling in --help, its value's placeholder and its explanation."""
    found = {}
    for entry in re.split(r"\n  (?=-)", text)[1:]:
        spellings, value, rest = re.match(r"(-[\w-]+(?:, -[\w-]+)*)(?: (\S+))?(.*)", entry, re.DOTALL).groups()
        found |= dict.fromkeys(spellings.split(", "), (value, rest))
    return found


@each_of("commands")
def test_a_command_has_its_arguments_and_options(release, name, facts):
    text = fuzzproto(*name.split(), "--help", status=0).stdout
    usage, options = text.partition("\n\n")[0], options_in(text)
    assert " ".join(usage.split()).endswith(facts["arguments"])
    assert not facts["options"].keys() - options.keys()
    for spelling, option in facts["options"].items():
        value, _ = options[spelling]
        assert (value is None) == option["flag"], spelling
        assert set(option.get("choices", ())) <= set(re.findall(r"[\w-]+", value or "")), spelling
    required = {spelling for spelling, (_, explanation) in options.items() if "required]" in explanation}
    assert required <= {spelling for spelling, option in facts["options"].items() if option["required"]}


@pytest.mark.usefixtures("unpacked")
@pytest.mark.parametrize(
    ("release", "name", "option"),
    [
        variant(release, name + option, name, option, quick=False)
        for release in RELEASES
        for name, command in interface(release)["commands"].items()
        for option, facts in command["options"].items()
        if facts["repeats"] and option not in ("--with", "--without", "--client")  # which have tests below
    ],
)
def test_an_option_repeats(name, option):
    """One that does not would keep only its last value, and never see the bad one."""
    bad = "absent=1" if option == "--weight" else "absent"
    assert "absent" in refusal(name, option, bad, option, GOOD[option], *COMMANDS[name].split())


@pytest.mark.slow
@pytest.mark.usefixtures("network")
@pytest.mark.parametrize("name", ["serve", "replay"])
def test_several_clients_can_be_named(name):
    assert "absent" in refusal(name, "dhcp", "--interface", "lo", "--client", "absent", "--client", ARGUMENTS["client"])


@pytest.mark.slow
@pytest.mark.usefixtures("unpacked")
@pytest.mark.parametrize("option", ["--with", "--without"])
@each_release
def test_filters_add_up(option):
    def chosen(*fields):
        words = [word for field in fields for word in (option, field)]
        return json.loads(fuzzproto("analyze", "fuzz", *words, "--json", status=0).stdout)["transactions"]

    assert chosen("NAME", "TOTAL") < min(chosen("NAME"), chosen("TOTAL"))


@pytest.mark.usefixtures("unpacked")
@each_release
def test_a_campaign_file_has_its_keys(release):
    """All of the file is checked before its input is read, and that is missing."""
    known = interface(release)["campaign"]
    harnessed = ("afl++", "libfuzzer")
    values = CAMPAIGN | {
        "cluster": {key: CAMPAIGN[key] for key in known["cluster"]},
        "experiments": [{"name": policy, "policy": policy} for policy in known["policies"]],
        "passes": known["passes"],
        "colour": "red",  # no key at all, to show that those are noticed first
        "engines": [
            {"engine": name, "count": 1} | ({"harness": "./ledger"} if name in harnessed else {})
            for name in known["engines"]
        ],
    }
    Path("empty.pem").touch()

    def refusal_of(keys):
        Path("all.yaml").write_text(json.dumps({key: values[key] for key in keys}))
        return refusal("campaign", "all.yaml")

    for left_out in ("flow", "port"):  # they exclude each other
        assert "absent.pcap" in refusal_of(key for key in known["keys"] if key != left_out)
    assert "colour" in refusal_of([*known["keys"], "colour"])


@each_release
def test_the_public_names_are_there(release):
    assert not [name for name in interface(release)["names"] if name not in api.__all__ or not hasattr(api, name)]


@pytest.mark.usefixtures("unpacked")
@each_of("functions")
def test_a_function_takes_its_arguments(name, facts):
    """Its input, or the finding, is missing. So it gets past its arguments, and no further."""
    function = getattr(api, name)
    named = {"inputs": "absent.pcap", "run": "fuzz" if name == "repro" else "absent", "command": ["./ledger", "{port}"]}
    leading = {key: named[key] for key in facts["positional"]}
    bound = {key: ARGUMENTS[key] for key in ("cases", "finding") if key in facts["keywords"]}
    with pytest.raises(api.JobError, match=r"absent|999"):
        function(**leading, **bound)
    for key in facts["keywords"]:
        with pytest.raises(api.JobError):
            function(*leading.values(), **bound | {key: ARGUMENTS[key]})
    with pytest.raises(TypeError):  # or else the above would pass whatever it takes
        function(*leading.values(), **bound, colour="red")


@each_of("classes")
def test_a_class_has_its_members(release, name, facts):
    kind = getattr(api, name)
    members = {*dir(kind), *(key for base in kind.__mro__ for key in inspect.get_annotations(base))}
    assert inspect.isclass(kind) and not set(facts["members"]) - members
    for method, given in facts["methods"].items():
        signature, keywords = inspect.signature(getattr(kind, method)), dict.fromkeys(given["keywords"])
        signature.bind(*given["positional"], **keywords)
        signature.bind("self", **dict.fromkeys(given["positional"][1:]), **keywords)
