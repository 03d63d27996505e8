"""Memory and disk space over one long run against lighttpd."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import fuzzproto
import peers
from fuzzproto.process.procfs import status_of

_EARLY, _LATE = 100_000, 1_000_000
_WINDOW = 25_000  # cases; each figure is the highest reading within so many before its mark
_MOST_GROWTH = 1.1
_MOST_BYTES = 50
_OUR_GENERATIONS = 3  # the command, its worker and the supervisor; below those is the target


def _family(process: int, generations: int) -> Iterator[int]:
    yield process
    if generations > 1:
        for child in subprocess.run(["pgrep", "-P", str(process)], capture_output=True).stdout.split():
            yield from _family(int(child), generations - 1)


def measure(folder: Path) -> bool:
    peer, run = peers.lighttpd(folder), folder / "long-run"
    options = ["--cases", str(_LATE), "--seed", "1", "--out", str(run)]
    command = ["fuzzproto", "fuzz", str(peer.capture), *options, *peer.arguments()]
    readings: list[tuple[int, int]] = []
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as fuzzing:
        while fuzzing.poll() is None:
            time.sleep(0.5)
            with suppress(fuzzproto.JobError):  # until the run has begun
                memory = sum(int(status_of(each, "VmRSS") or 0) for each in _family(fuzzing.pid, _OUR_GENERATIONS))
                readings.append((fuzzproto.read_report(run).cases, memory))
    early, late = (max(kib for cases, kib in readings if mark - _WINDOW < cases <= mark) for mark in (_EARLY, _LATE))
    report = fuzzproto.read_report(run)
    stored = sum(path.stat().st_size for path in run.rglob("*")) / report.cases
    print("One run against lighttpd; resident memory of all of fuzzproto's processes:")
    print(f"  at {_EARLY:9,} cases  {early / 1024:6.1f} MiB")
    print(f"  at {_LATE:9,} cases  {late / 1024:6.1f} MiB   {late / early:.3f}x (goal {_MOST_GROWTH}x at most)")
    print(f"  the run folder holds {stored:.1f} bytes a case (goal under {_MOST_BYTES})")
    return report.cases == _LATE and late / early <= _MOST_GROWTH and stored < _MOST_BYTES
