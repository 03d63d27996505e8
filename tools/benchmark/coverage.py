"""The edges of dnsmasq that each fuzzer covers, from one capture. Each run has one core for itself and its server."""

import json
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import peers
from benchmark import servers
from benchmark.builds import BUILD
from benchmark.runs import PORT, fuzzed, one_core_each, output, rival, serving
from fuzzproto.process.probes.edges import EdgeMap

_RUNS, _SECONDS = 5, 120
_GOAL = 1.3
_PLOT = BUILD / "coverage.svg"

_Curve = list[tuple[float, int]]  # seconds, and the edges covered by then
_Fuzzer = Callable[[peers.Peer, int, Path], _Curve]


@contextmanager
def _counted() -> Iterator[tuple[Mapping[str, str], _Curve]]:
    """For fuzzers that ignore the map: the server gets one of ours, which is never cleared."""
    edges, started, done = EdgeMap(), time.monotonic(), threading.Event()
    curve: _Curve = []

    def sample() -> None:
        while not done.wait(0.5):
            counts = edges.read()
            curve.append((time.monotonic() - started, len(counts) - counts.count(0)))

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield edges.variables, curve
        time.sleep(0.6)
    finally:
        done.set()
        sampler.join()


def _guided(peer: peers.Peer, seed: int, folder: Path) -> _Curve:
    return list(fuzzed(peer, folder, "--seed", seed, "--time", _SECONDS)["feedback"]["growth"])


def _blind(peer: peers.Peer, seed: int, folder: Path) -> _Curve:
    with _counted() as (variables, curve):
        fuzzed(peer, folder, "--seed", seed, "--time", _SECONDS, "--feedback", "none", variables=variables)
    return curve


def _boofuzz(peer: peers.Peer, seed: int, folder: Path) -> _Curve:
    sessions = json.loads(output("fuzzproto", "show", peer.capture, "--json", folder=folder))["sessions"]
    port, queries = str(int(PORT) + seed), [session["legs"][0]["hex"] for session in sessions]
    with _counted() as (variables, curve), serving(peer, port, variables):
        rival("dns", _SECONDS, *queries, folder=folder, port=port)
    return curve


def _at_start(peer: peers.Peer) -> int:
    with _counted() as (variables, curve), serving(peer, PORT, variables):
        time.sleep(0.6)
    return curve[-1][1]


_FUZZERS: dict[str, _Fuzzer] = {"fuzzproto": _guided, "fuzzproto --feedback none": _blind, "boofuzz": _boofuzz}


def _curves(peer: peers.Peer, folder: Path) -> dict[str, list[_Curve]]:
    with one_core_each() as pool:
        rounds = [
            {name: pool.submit(fuzzer, peer, seed, folder) for name, fuzzer in _FUZZERS.items()}
            for seed in range(1, _RUNS + 1)
        ]
    return {name: [runs[name].result() for runs in rounds] for name in _FUZZERS}


def _plot(curves: Mapping[str, list[_Curve]]) -> None:
    from matplotlib.figure import Figure

    figure, seconds = Figure((7, 3.6), layout="constrained"), range(3, _SECONDS + 1)
    axes = figure.subplots()
    for name, runs in curves.items():
        spread = [[max((edges for at, edges in run if at <= by), default=0) for run in runs] for by in seconds]
        axes.plot(seconds, [median(edges) for edges in spread], label=name)
        axes.fill_between(seconds, list(map(min, spread)), list(map(max, spread)), alpha=0.2)
    axes.set(xlabel="seconds", ylabel="edges of dnsmasq", xlim=(0, _SECONDS), ylim=(0, None))
    axes.legend(loc="lower right")
    figure.savefig(_PLOT, metadata={"Date": None, "Creator": None})


def measure(folder: Path) -> bool:
    peer = servers.afl_dnsmasq(folder)
    at_start, curves = _at_start(peer), _curves(peer, folder)
    _plot(curves)
    print(f"Edges of dnsmasq covered in {_SECONDS} s, in {_RUNS} runs; plotted in {_PLOT}:")
    ends = {name: sorted(run[-1][1] for run in runs) for name, runs in curves.items()}
    for name, edges in ends.items():
        print(f"  {name:26} median {median(edges):5,}   from {edges[0]:,} to {edges[-1]:,}")
    guided, blind, _ = (median(edges) for edges in ends.values())
    print(f"  guided is at {guided / blind:.2f}x of blind (goal {_GOAL}x)")
    print(f"  beyond the {at_start} of starting up, it is at {(guided - at_start) / (blind - at_start):.2f}x")
    return guided / blind >= _GOAL
