"""Records what a release writes, prints and sends, for tests/compatibility to hold later ones to.

Run it once, with that release installed, and never again for the same one:

    tools/private python tools/record_fixtures.py tests/compatibility/COMMIT

| In that folder | Content |
| --- | --- |
| sessions/ | Session files, from `import` |
| runs/, runs.json | Run folders without their derived files; the job of each, and how to reach its target |
| campaign.yaml, trials.yaml | The files of the two campaigns among them |
| baseline.json | From `report --json` |
| printed/ | Commands with their exit status and JSON, in which every documented key occurs |
| sent/ | Commands with a seed, and what witness.c was sent by each |
| interface.json | Options, the campaign file's keys, and the Python names |
"""

import getpass
import inspect
import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from contextlib import chdir
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, NamedTuple, get_args, get_type_hints

import click

import fuzzproto
from fuzzproto.parallel.campaign import file as campaign_file
from fuzzproto.parallel.cluster import ClusterSettings

ROOT = Path(__file__).resolve().parent.parent
TESTS = ROOT / "tests"
_PROGRAMS = ("targets/ledger.c", "targets/gauge.c", "targets/vault.c", "targets/filer.c", "compatibility/witness.c")


class Recipe(NamedTuple):
    job: str
    options: str
    target: str  # what `repro` and --resume need again
    lines: tuple[str, ...] = ()  # each is sent as a fixed case, in place of the client's first leg
    leg: int = 2  # that one's number


_LEDGER = "-- ./ledger {port}"
_RUNS = {
    "fuzz": Recipe("fuzz", "sessions/ledger.yaml --cases 400 --log-pattern PANIC", _LEDGER, ("!once", "!warn")),
    "sequence": Recipe("fuzz", "sessions/ledger.yaml --strategy fixed", _LEDGER, ("!lock", "hello", "!force")),
    "limits": Recipe(
        "fuzz", "sessions/ledger.yaml --strategy fixed --cpu-limit 0.2", _LEDGER, ("!hog", "!grind", "!block")
    ),
    "health": Recipe(
        "fuzz",
        "sessions/ping.yaml --strategy fixed",
        """--health "sh -c '! test -e sick-$(cat pid)'"
        -- sh -c 'echo $$ >pid && exec python3 -I -S scripted.py plain {port}'""",
        ("hello", "!sicken", "hello"),
        leg=1,
    ),
    "calls": Recipe(
        "fuzz",
        "sessions/vault.yaml --feedback blocks --trace-calls --fail-calls --findings 1 --time 60",
        "-- ./vault {port} allocation",
    ),
    "solved": Recipe("fuzz", "sessions/vault.yaml --solve --findings 1 --time 60 --rate 100", "-- ./vault {port} code"),
    "grammar": Recipe("fuzz", "ftp --findings 1 --time 60", "-- ./filer {port}"),
    "serve": Recipe("serve", "sessions/gauge.yaml --cases 120", "-- ./gauge {port}"),
    "blind": Recipe(
        "fuzz", "sessions/lines.yaml --feedback none --transcripts --cases 150", "-- ./witness server lines {port}"
    ),
}
_KILLED = Recipe("fuzz", "sessions/ledger.yaml --time 60", _LEDGER)
_CAMPAIGN = "version: 1\ninputs: sessions/ledger.yaml\ncommand: ./ledger {port}\nseed: 1\ntime: 3\nrate: 150\n"
_CAMPAIGNS = {
    "campaign": _CAMPAIGN + "engines: [guided, library]\n",
    "trials": _CAMPAIGN + "repeats: 2\nexperiments: [{name: blind, engines: library}, {name: bred, engines: guided}]\n",
}
_PRINTED = {
    **{f"report-{name}": f"report {name}" for name in (*_RUNS, "killed", *_CAMPAIGNS)},
    "report-baseline": "report fuzz --baseline baseline.json",
    "show-frames": "show sessions/frames.yaml",
    "show-mqtt": "show sessions/mqtt.yaml",
    "case-fuzz": "report fuzz --case 399",
    "case-blind": "report blind --case {shifted}",
    "case-serve": "report serve --case 100",
    "case-grammar": "report grammar --case 20",
    "case-campaign": "report campaign --case 100",
    "at-blind": "report blind --at {blind}",
    "at-calls": "report calls --at {calls}",
    "analyze-fuzz": "analyze fuzz",
    "analyze-serve": "analyze serve --list",
}
# A server gets concurrent batches after 500 cases. `resumed` goes on with the run `blind`.
_SENT = {
    "lines": ("fuzz sessions/lines.yaml --out run --cases 400", "server lines"),
    "frames": ("fuzz sessions/frames.yaml --out run --cases 400", "server frames"),
    "lines-batched": ("fuzz sessions/lines.yaml --out run --cases 2500", "server lines"),
    "frames-batched": ("fuzz sessions/frames.yaml --out run --cases 2500", "server frames"),
    "grammar": ("fuzz ftp --out run --cases 400", "server lines"),
    "resumed": ("fuzz sessions/lines.yaml --out blind --resume --cases 400", "server lines"),
    "serve-lines": ("serve sessions/lines.yaml --out run --cases 300", "client lines"),
    "serve-frames": ("serve sessions/frames.yaml --out run --cases 300", "client frames"),
}


def command(*words: str) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(["fuzzproto", *words], capture_output=True, text=True)
    if done.returncode not in (0, 1):
        sys.exit(f"fuzzproto {shlex.join(words)}\n{done.stderr}")
    return done


def printed(*words: str) -> Any:
    return json.loads(command(*words, "--json").stdout)


def save(path: Path, content: object) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content, indent=1) + "\n")


def prepare(out: Path) -> None:
    """All paths are relative, also those in the programs, so that none of this machine is stored."""
    shutil.copy(TESTS / "targets/scripted.py", ".")
    for source in (Path(shutil.copy(TESTS / name, ".")) for name in _PROGRAMS):
        flags = ["-g", "-O0", "-w", "-pthread", f"-ffile-prefix-map={Path.cwd()}=."]
        subprocess.run(["cc", *flags, "-o", source.stem, source.name], check=True)
    Path("sessions").mkdir()
    for path in (*(TESTS / "compatibility/inputs").iterdir(), ROOT / "captures/mqtt.pcap"):
        command("import", shutil.copy(path, "."), "--out", f"sessions/{path.stem}.yaml")
    shutil.copytree("sessions", out / "sessions")


def words_of(name: str, recipe: Recipe) -> list[str]:
    words = [recipe.job, "--out", name, "--seed", "1", *shlex.split(recipe.options)]
    if recipe.lines:
        cases = [{"leg": recipe.leg, "text": line + "\n"} for line in recipe.lines]
        save(Path("cases.yaml"), {"version": 1, "cases": cases})
        words += ["--fixed", "cases.yaml"]
    return words + shlex.split(recipe.target)


def kill_at_first_finding(words: list[str]) -> None:
    """That leaves it confirmed but not reduced, in a run that has not ended."""
    with subprocess.Popen(["fuzzproto", *words], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        next(line for line in process.stderr if line.startswith("Finding 1"))
        process.kill()
        process.communicate()


def record_runs(out: Path) -> None:
    Path("once").touch()  # ledger dies of "!once" only while this is there, so that finding stays unconfirmed
    for name, recipe in _RUNS.items():
        command(*words_of(name, recipe))
    kill_at_first_finding(words_of("killed", _KILLED))
    for name, text in _CAMPAIGNS.items():
        for folder in (Path(), out):
            (folder / f"{name}.yaml").write_text(text)
        command("campaign", f"{name}.yaml", "--out", name)

    recipes = {**_RUNS, "killed": _KILLED, **dict.fromkeys(_CAMPAIGNS, Recipe("campaign", "", _LEDGER))}
    save(
        out / "runs.json", {name: {"job": run.job, "target": shlex.split(run.target)} for name, run in recipes.items()}
    )
    (out / "runs").mkdir()
    for name in recipes:
        with zipfile.ZipFile(out / f"runs/{name}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for path in sorted(Path(name).rglob("run.db*")):
                check_neutral(path)
                archive.write(path)


def small_case_with(key: str, run: str) -> int:
    for row in printed("analyze", run, "--list")["list"]:
        text = json.dumps(printed("report", run, "--case", str(row["number"])))
        if f'"{key}"' in text and len(text) < 4000:
            return int(row["number"])
    sys.exit(f"no small case of {run} has the key {key}")


def record_printed(out: Path) -> None:
    baseline = command("report", "killed", "--json").stdout
    for folder in (Path(), out):
        (folder / "baseline.json").write_text(baseline)
    moments = {
        name: printed("report", name, "--case", str(printed("report", name)["cases"]))["sent"][0]["time"]
        for name in ("blind", "calls")
    }
    shifted = small_case_with("shift", "blind")
    for name, line in _PRINTED.items():
        words = [*line.format(**moments, shifted=shifted).split(), "--json"]
        done = command(*words)
        save(out / f"printed/{name}.json", {"words": words, "status": done.returncode, "json": json.loads(done.stdout)})


def heard_from(*words: str) -> list[str]:
    shutil.rmtree("run", ignore_errors=True)
    Path("heard").unlink(missing_ok=True)
    command(*words)
    return [line.split()[0] for line in Path("heard").read_text().splitlines()]


def record_sent(out: Path) -> None:
    save(Path("control.yaml"), {"version": 1, "cases": [{"text": "control"}]})
    for name, (line, role) in _SENT.items():
        words, target = [*line.split(), "--seed", "1", "--feedback", "none"], f"-- ./witness {role} {{port}}".split()
        # What a run of some other case sends too is calibration or a liveness check, which a release may change.
        one_case = ["--out", "run", "--seed", "1", "--strategy", "fixed", "--fixed", "control.yaml", "--cases", "1"]
        overhead = set(heard_from(*words[:2], *one_case, *target))
        # With transcripts there are no batches, and so no trials of how large one may be.
        singly = ["--transcripts"] if words[0] == "fuzz" else []
        heard = [digest for digest in heard_from(*words, *singly, *target) if digest not in overhead]
        folder = words[words.index("--out") + 1]
        counts = {row["name"]: row["cases"] for row in printed("report", folder)["heuristics"]}
        sent = {"words": words + target, "folder": folder, "heuristics": counts, "heard": heard}
        save(out / f"sent/{name}.json", sent)


def command_line() -> dict[str, Any]:
    (script,) = entry_points(group="console_scripts", name="fuzzproto")
    (group,) = (each for each in vars(import_module(script.module)).values() if isinstance(each, click.Group))
    described = {}
    for name, each in {"": group, **group.commands}.items():
        context = click.Context(each, **group.context_settings)
        described[name] = {
            "arguments": " ".join(each.collect_usage_pieces(context)[1:]),
            "options": {
                spelling: option_facts(option)
                for option in each.get_params(context)
                if isinstance(option, click.Option)
                for spelling in option.opts
            },
        }
    return described


def option_facts(option: click.Option) -> dict[str, Any]:
    facts: dict[str, Any] = {"flag": option.is_flag, "repeats": option.multiple, "required": option.required}
    if isinstance(option.type, click.Choice) and not option.metavar:
        facts["choices"] = list(option.type.choices)
    return facts


def parameters(function: Callable[..., object]) -> dict[str, list[str]]:
    positional: list[str] = []
    keywords: list[str] = []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            keywords += get_type_hints(get_args(parameter.annotation)[0])  # Unpack[SomeTypedDict]
        elif parameter.kind is parameter.KEYWORD_ONLY:
            keywords.append(name)
        else:
            positional.append(name)
    return {"positional": positional, "keywords": keywords}


def class_facts(kind: type) -> dict[str, Any]:
    names = {name for name in (*vars(kind), *inspect.get_annotations(kind)) if not name.startswith("_")}
    # A protocol is never made by its users.
    methods = sorted(names) if getattr(kind, "_is_protocol", False) else sorted({*names, "__init__"})
    return {
        "members": sorted(names),
        "methods": {name: parameters(method) for name in methods if inspect.isfunction(method := vars(kind).get(name))},
    }


def interface() -> dict[str, Any]:
    public = {name: getattr(fuzzproto, name) for name in fuzzproto.__all__}
    return {
        "commands": command_line(),
        "campaign": {
            "keys": sorted(("version", "cluster", "experiments", *campaign_file._KEYS)),
            "cluster": ClusterSettings._fields,
            **{name.lower(): sorted(getattr(campaign_file, name)) for name in ("ENGINES", "POLICIES", "PASSES")},
        },
        "names": fuzzproto.__all__,
        "functions": {name: parameters(each) for name, each in public.items() if inspect.isfunction(each)},
        "classes": {name: class_facts(each) for name, each in public.items() if inspect.isclass(each)},
    }


def check_neutral(path: Path) -> None:
    """The user and the host are looked for as in a path or an address, since a short name can be any word."""
    folders = (ROOT, Path.cwd(), Path.home(), sys.prefix, Path(fuzzproto.__file__).parents[1])
    user, host = getpass.getuser(), socket.gethostname()
    marks = (*map(str, folders), f"/{user}/", f"{user}@", f"@{host}", f"//{host}", f'"{host}"')
    if found := re.search("|".join(map(re.escape, marks)).encode(), path.read_bytes()):
        sys.exit(f"{path} holds {found[0].decode()}")


def main(out: Path) -> None:
    out.mkdir()
    os.environ["TZ"] = "UTC"
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        prepare(out)
        record_runs(out)
        record_printed(out)
        record_sent(out)
        save(out / "interface.json", interface())
        for path in (*out.rglob("*.json"), *out.rglob("*.yaml")):
            check_neutral(path)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
