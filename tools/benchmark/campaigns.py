"""What a second worker gains in a campaign, and how many simulated ones a manager can serve."""

import sys
from pathlib import Path

from benchmark import toiler
from benchmark.runs import campaigned
from benchmark.simulated import served

_ROUNDS, _SECONDS, _GOAL = 3, 20, 1.6
_KEPT_UP = 0.9  # of the simulated batches are logged on time


def _two_workers(folder: Path) -> bool:
    (folder / "toiler.yaml").write_text(toiler.SESSION)
    experiments = [{"name": f"on-{count}", "engines": [{"engine": "random", "count": count}]} for count in (1, 2)]
    command = [sys.executable, toiler.__file__, "{port}"]
    report = campaigned(
        folder, inputs="toiler.yaml", command=command, time=_SECONDS, repeats=_ROUNDS, experiments=experiments
    )
    one, two = (each["cases"]["median"] / _SECONDS for each in report["experiments"])
    print(f"A campaign against a server bound by the processor, medians of {_ROUNDS} interleaved runs of {_SECONDS} s:")
    print(f"  one worker   {one:7,.0f} cases/s")
    print(f"  two workers  {two:7,.0f} cases/s   {two / one:.2f}x (goal {_GOAL}x)")
    return bool(two / one >= _GOAL)


def measure(folder: Path) -> bool:
    scales = _two_workers(folder)
    print("Simulated workers, and the share of their batches that one manager logs on time:")
    for engines in (8, 16, 32, 64, 128, 256, 512):
        share, rate = served(engines, folder)
        print(f"  {engines:4}  {share:4.0%}  {rate:9,.0f} cases/s", flush=True)
        if share < _KEPT_UP:
            break
    return scales
