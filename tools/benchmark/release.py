"""Cases per second of this checkout and of the last release, through the command line and with default options."""

import compileall
import os
import sys
from collections.abc import Mapping
from configparser import ConfigParser
from pathlib import Path
from statistics import median

import peers
from benchmark.runs import fuzzed, interleaved, output

RELEASE = "a08961e"
_ROUNDS = 14  # even, so that each goes first as often as the other
_SECONDS = 6
_GOAL = 0.95
_ROOT = Path(__file__).resolve().parents[2]


def install(folder: Path) -> dict[str, str]:
    """Returns the variables that make `fuzzproto` the release, in its workers too.

    There is no network here for pip to build it with. So it is laid out as pip would, and shares this checkout's
    libraries, which also keeps their versions out of the comparison.
    """
    source, site, scripts = (folder / name for name in ("source", "site", "bin"))
    record = site / "fuzzproto-0.dist-info"
    for each in (source, record, scripts):
        each.mkdir(parents=True)
    output("git", "archive", "--output", folder / "release.tar", RELEASE, folder=_ROOT)
    output("tar", "-xf", folder / "release.tar", folder=source)

    settings = ConfigParser(interpolation=None)
    settings.read(source / "setup.cfg")
    for line in settings["options"]["package_dir"].strip().splitlines():
        package, home = line.split(" = ")
        (source / home).rename(site.joinpath(*package.split(".")))
    groups = (f"[{group}]{entries}\n" for group, entries in settings["options.entry_points"].items())
    (record / "entry_points.txt").write_text("".join(groups))
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: fuzzproto\nVersion: 0\n")
    compileall.compile_dir(site, quiet=1)
    (scripts / "fuzzproto").write_text(f"#!{sys.executable}\nimport fuzzproto.__main__\n")
    (scripts / "fuzzproto").chmod(0o755)

    variables = {"PATH": f"{scripts}{os.pathsep}{os.environ['PATH']}", "PYTHONPATH": str(site)}
    where = "import fuzzproto; print(fuzzproto.__file__)"
    if not output(sys.executable, "-P", "-c", where, folder=folder, variables=variables).startswith(str(site)):
        raise RuntimeError(f"another fuzzproto hides the one in {site}")
    return variables


def _compare(peer: peers.Peer, release: Mapping[str, str], folder: Path) -> bool:
    def rate(seed: int, variables: Mapping[str, str] = {}) -> float:
        return float(fuzzed(peer, folder, "--seed", seed, "--time", _SECONDS, variables=variables)["rate"])

    rounds = interleaved(rate, lambda seed: rate(seed, release), _ROUNDS)
    ours, released = (median(rates) for rates in zip(*rounds, strict=True))
    ratios = [now / before for now, before in rounds]  # the machine's speed drifts less within a round than across them
    print(f"Against {peer.command[0]}, medians of {_ROUNDS} interleaved runs of {_SECONDS} s:")
    print(f"  this checkout   {ours:7,.0f} cases/s")
    print(f"  {RELEASE}         {released:7,.0f} cases/s   the checkout is at {median(ratios):.2f}x (goal {_GOAL}x)")
    print(f"  in each round   {' '.join(f'{ratio:.2f}' for ratio in ratios)}")
    return median(ratios) >= _GOAL


def measure(folder: Path) -> bool:
    release = install(folder / RELEASE)
    met = [_compare(peer, release, folder) for peer in (peers.lighttpd(folder), peers.mosquitto(folder))]
    return all(met)
