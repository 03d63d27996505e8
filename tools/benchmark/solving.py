"""The coverage of real servers with and without the solver, which has the second core."""

from pathlib import Path

import peers
from benchmark import servers
from benchmark.runs import fuzzed
from fuzzproto.session.case import SOLVER
from fuzzproto.store.reader import read_corpus

_SECONDS = 120


def _compare(title: str, peer: peers.Peer, feedback: str, folder: Path) -> bool:
    options = ("--seed", 1, "--time", _SECONDS, "--feedback", feedback)
    plain, solving = fuzzed(peer, folder, *options), fuzzed(peer, folder, *options, "--solve")
    solver_stats, kept = solving["solver"], sum(case.heuristic == SOLVER for case in read_corpus(solving["folder"]))
    print(f"Against {title}, one run of {_SECONDS} s each:")
    for name, run in (("without --solve", plain), ("with --solve", solving)):
        print(f"  {name:16} {run['feedback']['reached']:6,} {feedback}   {run['rate']:6,.0f} cases/s")
    print("  " + ", ".join(f"{name} {count:,}" for name, count in solver_stats.items() if name != "findings"), end="")
    print(f"; the corpus kept {kept:,} solutions")
    return bool(solving["ended"] == "time" and solver_stats["confirmed"] and kept)


def measure(folder: Path) -> bool:
    targets = (
        ("dnsmasq built with afl-cc", servers.afl_dnsmasq(folder), "edges"),
        ("Debian's lighttpd", peers.lighttpd(folder), "blocks"),
    )
    return all([_compare(*server, folder) for server in targets])  # noqa: C419
