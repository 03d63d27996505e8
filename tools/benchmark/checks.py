"""Cases per second with the checks that are on by default, and with all of those switched off."""

from pathlib import Path
from statistics import median

import peers
from benchmark.runs import fuzzed, interleaved

_ROUNDS = 8  # even, so that each goes first as often as the other
_SECONDS = 10
_GOAL = 0.9
_CHECKS = ("error", "disclosure", "bypass", "leak", "traversal", "injection")
_WITHOUT = [word for name in _CHECKS for word in ("--skip-check", name)]


def _compare(peer: peers.Peer, folder: Path) -> bool:
    def rate(seed: int, *options: str) -> float:
        return float(fuzzed(peer, folder, "--seed", seed, "--time", _SECONDS, "--sandbox", *options)["rate"])

    rounds = interleaved(rate, lambda seed: rate(seed, *_WITHOUT), _ROUNDS)
    checked, unchecked = (median(rates) for rates in zip(*rounds, strict=True))
    ratios = [with_them / without for with_them, without in rounds]
    print(f"Against {peer.command[0]} under --sandbox, medians of {_ROUNDS} interleaved runs of {_SECONDS} s:")
    print(f"  without the checks  {unchecked:7,.0f} cases/s")
    print(f"  with them           {checked:7,.0f} cases/s   {median(ratios):.2f}x (goal {_GOAL}x)")
    print(f"  in each round       {' '.join(f'{ratio:.2f}' for ratio in ratios)}")
    return median(ratios) >= _GOAL


def measure(folder: Path) -> bool:
    met = [_compare(peer(folder), folder) for peer in (peers.lighttpd, peers.mosquitto, peers.dnsmasq)]
    return all(met)
