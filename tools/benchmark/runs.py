"""Runs fuzzproto, or a rival against a server that we start."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import peers
from fuzzproto.report.tables import mutated_cases
from fuzzproto.store.reader import read_run

PORT = "8053"


def output(*command: object, folder: Path, variables: Mapping[str, str] = {}) -> str:
    words, environment = list(map(str, command)), {**os.environ, **variables}
    done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode not in ((0, 1, 3) if "fuzzproto" in words else (0,)):  # its other statuses are verdicts
        raise RuntimeError(f"{shlex.join(words)} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout


def fuzzed(peer: peers.Peer, folder: Path, *options: object, variables: Mapping[str, str] = {}) -> dict[str, Any]:
    """The run's report, with its `folder`, its `rate`, and its `mutated_rate`."""
    run = tempfile.mkdtemp(dir=folder)
    output(
        "fuzzproto", "fuzz", peer.capture, "--out", run, *options, *peer.arguments(), folder=folder, variables=variables
    )
    report: dict[str, Any] = json.loads(output("fuzzproto", "report", run, "--json", folder=folder))
    return report | {
        "folder": Path(run),
        "rate": report["cases"] / report["seconds"],
        "mutated_rate": mutated_rate(Path(run)),
    }


def mutated_rate(folder: Path) -> float:
    """Cases per second, without those that are replayed, trimmed or unchanged."""
    run = read_run(folder)
    return mutated_cases(run) / run.seconds


@contextmanager
def one_core_each() -> Iterator[ThreadPoolExecutor]:
    """What a task starts shares that task's core."""
    free: SimpleQueue[int] = SimpleQueue()
    for core in os.sched_getaffinity(0):
        free.put(core)
    with ThreadPoolExecutor(free.qsize(), initializer=lambda: os.sched_setaffinity(0, {free.get()})) as pool:
        yield pool


def interleaved(one: Callable[[int], float], other: Callable[[int], float], rounds: int) -> list[tuple[float, float]]:
    """Each is given the round's number as its seed. They take turns to go first."""
    results = []
    for seed in range(1, rounds + 1):
        if seed % 2:
            first, second = one(seed), other(seed)
        else:
            second, first = other(seed), one(seed)
        results.append((first, second))
    return results


def campaigned(folder: Path, **keys: object) -> dict[str, Any]:
    """The report of a campaign whose file has these keys."""
    file, run = folder / "campaign.yaml", tempfile.mkdtemp(dir=folder)
    file.write_text(json.dumps({"version": 1, "seed": 1, **keys}))
    output("fuzzproto", "campaign", file, "--out", run, folder=folder)
    return dict(json.loads(output("fuzzproto", "report", run, "--json", folder=folder)))


@contextmanager
def serving(peer: peers.Peer, port: str = PORT, variables: Mapping[str, str] = {}) -> Iterator[None]:
    command = [word.replace("{port}", port) for word in peer.command]
    environment = {**os.environ, **variables, "FUZZPROTO_PORT": port}
    with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as server:
        try:
            time.sleep(0.5)
            yield
        finally:
            server.kill()


def rival(name: str, *arguments: object, folder: Path, port: str = PORT) -> float:
    """Its cases per second."""
    return float(output(sys.executable, "-m", "benchmark.rivals", name, port, *arguments, folder=folder))
