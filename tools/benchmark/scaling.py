"""What edge coverage costs, and what a second job gains."""

import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import peers
from benchmark import servers, toiler
from benchmark.runs import fuzzed

_ROUNDS, _SECONDS = 3, 20
_EDGES_GOAL, _JOBS_GOAL = 0.6, 1.6


def _compare(title: str, peer: peers.Peer, options: Sequence[str], goal: float, folder: Path) -> bool:
    """The first of the options is the measure for the second."""
    rounds = [
        [fuzzed(peer, folder, "--seed", seed, "--time", _SECONDS, *option.split())["rate"] for option in options]
        for seed in range(1, _ROUNDS + 1)
    ]
    before, after = (median(rates) for rates in zip(*rounds, strict=True))
    print(f"Against {title}, medians of {_ROUNDS} interleaved runs of {_SECONDS} s:")
    print(f"  {options[0]:18} {before:7,.0f} cases/s")
    print(f"  {options[1]:18} {after:7,.0f} cases/s   {after / before:.2f}x (goal {goal}x)")
    return bool(after / before >= goal)


def measure(folder: Path) -> bool:
    session = folder / "toiler.yaml"
    session.write_text(toiler.SESSION)
    toiling = peers.Peer(session, "tcp://127.0.0.1:{port}", [sys.executable, toiler.__file__, "{port}"])
    dnsmasq, feedbacks = servers.afl_dnsmasq(folder), ("--feedback none", "--feedback edges")
    is_cheap = _compare("dnsmasq built with afl-cc", dnsmasq, feedbacks, _EDGES_GOAL, folder)
    return (
        _compare("a server bound by the processor", toiling, ("--jobs 1", "--jobs 2"), _JOBS_GOAL, folder) and is_cheap
    )
