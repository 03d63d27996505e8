"""Mutated cases per second behind TLS or a SCRAM login, against those on the same server without."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import peers
import scram_peers
from benchmark import servers
from benchmark.runs import fuzzed, interleaved

_ROUNDS, _SECONDS = 3, 15
_GOAL = 0.5
_SetUp = Callable[[Path], peers.Peer]
_PAIRS: dict[str, tuple[_SetUp, _SetUp]] = {
    "Redis behind TLS": (partial(servers.redis, tls=True), servers.redis),
    "lighttpd behind TLS": (partial(peers.lighttpd, tls=True), peers.lighttpd),
    "PostgreSQL behind SCRAM": (
        partial(servers.postgres, method="scram-sha-256"),
        partial(servers.postgres, method="trust"),
    ),
}


def measure(folder: Path) -> bool:
    def rate(set_up: _SetUp, seed: int) -> float:
        peer, secret = set_up(Path(tempfile.mkdtemp(dir=folder))), {"FUZZPROTO_PASSWORD": scram_peers.PASSWORD}
        return float(fuzzed(peer, folder, "--seed", seed, "--time", _SECONDS, variables=secret)["mutated_rate"])

    print(f"Mutated cases per second, medians of {_ROUNDS} interleaved runs of {_SECONDS} s:")
    ratios = []
    for title, (guarded, plain) in _PAIRS.items():
        rounds = interleaved(partial(rate, guarded), partial(rate, plain), _ROUNDS)
        behind, without = (median(rates) for rates in zip(*rounds, strict=True))
        ratios.append(behind / without)
        print(f"  {title:24} {behind:6,.0f}, without {without:6,.0f}: {ratios[-1]:.2f}x (goal {_GOAL}x)")
    return bool(min(ratios) >= _GOAL)
