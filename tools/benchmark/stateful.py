"""This checkout and the last release on four stateful servers: mutated cases per second, and the branches reached.

The servers are built with afl-cc and ASan. A run's branches are counted by playing its corpus on a build for llvm-cov.
"""

import json
import math
import shutil
import sqlite3
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmark import release, servers
from benchmark.builds import AFL_ASAN, LLVM_COV, Compiler, built
from benchmark.runs import mutated_rate, one_core_each, output
from fuzzproto.mutate.plan import GUIDED_WEIGHTS
from fuzzproto.store.reader import read_corpus, read_run

_ROUNDS, _SECONDS, _EARLY = 3, 120, 20
_RATE_GOAL, _LEAST_RATE, _BRANCH_GOAL = 3.0, 1.5, 1.3


class Trial(NamedTuple):
    rate: float  # of mutated cases
    early: int  # branches, after the first seconds
    branches: int
    run: Path


def _played(
    name: str, compiler: Compiler, words: Sequence[object], folder: Path, variables: Mapping[str, str] = {}
) -> None:
    """Runs a command of fuzzproto against a server that has fresh data. CAPTURE stands for the server's."""
    peer = servers.STATEFUL[name](built(name, compiler), Path(tempfile.mkdtemp(dir=folder)))
    arguments = [peer.capture if word == "CAPTURE" else word for word in words]
    output(*servers.confined(folder), "fuzzproto", *arguments, *peer.arguments(), folder=folder, variables=variables)


def branches(name: str, run: Path, seconds: float, folder: Path) -> int:
    """Those that the recording reaches, with the cases that the run had kept by then."""
    scratch = Path(tempfile.mkdtemp(dir=folder))
    with closing(sqlite3.connect(shutil.copy(run / "run.db", scratch))) as database, database:
        database.execute("DELETE FROM corpus WHERE seconds > ?", (seconds,))
    _played(name, LLVM_COV, ["replay", scratch], folder, {"LLVM_PROFILE_FILE": f"{scratch}/%c%m.profraw"})
    output("llvm-profdata", "merge", *scratch.glob("*.profraw"), "-o", "merged", folder=scratch)
    report = output(
        "llvm-cov", "export", "-summary-only", "-instr-profile=merged", built(name, LLVM_COV), folder=scratch
    )
    return int(json.loads(report)["data"][0]["totals"]["branches"]["covered"])


def trial(name: str, seed: int, seconds: float, folder: Path, variables: Mapping[str, str] = {}) -> Trial:
    out = Path(tempfile.mkdtemp(dir=folder))
    _played(name, AFL_ASAN, ["fuzz", "CAPTURE", "--out", out, "--seed", seed, "--time", seconds], folder, variables)
    return Trial(mutated_rate(out), branches(name, out, _EARLY, folder), branches(name, out, math.inf, folder), out)


class Comparison(NamedTuple):
    rate: float
    is_early: bool  # the branches that the release ends with were reached in the first seconds
    branches: float  # of those beyond the recording's


def _medians(label: str, trials: Sequence[Trial]) -> tuple[float, float, float]:
    columns = [each.rate for each in trials], [each.early for each in trials], [each.branches for each in trials]
    rates, early, last = (" ".join(f"{value:6,.0f}" for value in column) for column in columns)
    print(f"  {label:14} mutated cases/s {rates}   branches at {_EARLY} s {early}   at {_SECONDS} s {last}")
    return median(columns[0]), median(columns[1]), median(columns[2])


def _compare(name: str, ours: Sequence[Trial], released: Sequence[Trial], folder: Path) -> Comparison:
    recorded = branches(name, ours[0].run, -1, folder)
    print(f"{name}, whose recording reaches {recorded:,} branches:")
    rate, early, last = _medians("this checkout", ours)
    old_rate, _, old_last = _medians(release.RELEASE, released)
    result = Comparison(rate / old_rate, early >= old_last, (last - recorded) / (old_last - recorded))
    print(f"  rate {result.rate:.2f}x, branches beyond the recording's {result.branches:.2f}x")
    print(f"  kept of 1,000 cases: {_yields(ours)}")
    return result


def _yields(trials: Sequence[Trial]) -> str:
    """Of the heuristics that need feedback, and of all others together."""
    played, kept = Counter[str](), Counter[str]()
    for each in trials:
        for key, cases in read_run(each.run).tallies.items():
            played[key.heuristic if key.heuristic in GUIDED_WEIGHTS else "others"] += cases
        kept.update(case.heuristic if case.heuristic in GUIDED_WEIGHTS else "others" for case in read_corpus(each.run))
    return ", ".join(f"{name} {1000 * kept[name] / cases:.1f}" for name, cases in sorted(played.items()))


def measure(folder: Path) -> bool:
    versions: Sequence[Mapping[str, str]] = ({}, release.install(folder / "stateful"))
    with one_core_each() as pool:
        trials = {
            (name, version, seed): pool.submit(trial, name, seed, _SECONDS, folder, versions[version])
            for seed in range(1, _ROUNDS + 1)
            for name in servers.STATEFUL
            for version in (seed % 2, 1 - seed % 2)
        }

    def of(name: str, version: int) -> list[Trial]:
        return [each.result() for key, each in trials.items() if key[:2] == (name, version)]

    results = [_compare(name, of(name, 0), of(name, 1), folder) for name in servers.STATEFUL]
    rates, gain = [each.rate for each in results], median(each.branches for each in results)
    early = sum(each.is_early for each in results)
    print(f"Median rate {median(rates):.2f}x (goal {_RATE_GOAL}x), least {min(rates):.2f}x (goal {_LEAST_RATE}x)")
    print(f"Median of new branches {gain:.2f}x (goal {_BRANCH_GOAL}x)")
    print(f"The release's last branches were reached within {_EARLY} s on {early} of {len(results)} servers")
    return median(rates) >= _RATE_GOAL and min(rates) >= _LEAST_RATE and early == len(results) and gain >= _BRANCH_GOAL
