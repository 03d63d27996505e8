"""How often a client runs under `serve`, and in a plain loop against lighttpd."""

import os
import subprocess
import time
from pathlib import Path
from statistics import median

import fuzzproto
import peers

_ROUNDS = 3
_SECONDS = 8
_PORT = "8080"
_LEAST_RATIO = 0.7
_CLIENTS = {  # wget lives so briefly that it shows the fixed cost of a case
    "curl": ["curl", "-s", "-o", "/dev/null", "http://127.0.0.1:{port}/"],
    "busybox wget": ["busybox", "wget", "-q", "-O", "/dev/null", "http://127.0.0.1:{port}/"],
}


def _in_a_loop(client: list[str], folder: Path) -> float:
    command, runs = [word.replace("{port}", _PORT) for word in client], 0
    environment = {**os.environ, "FUZZPROTO_PORT": _PORT}
    with subprocess.Popen(peers.lighttpd(folder).command, env=environment, stderr=subprocess.DEVNULL) as server:
        try:
            time.sleep(0.5)
            deadline = time.monotonic() + _SECONDS
            while time.monotonic() < deadline:
                subprocess.run(command, check=True)
                runs += 1
        finally:
            server.terminate()
    return runs / _SECONDS


def _served(client: list[str], seed: int, folder: Path) -> float:
    report = fuzzproto.serve("http", client, time=_SECONDS, seed=seed, out=folder / f"served-{client[0]}-{seed}")
    return report.cases / report.seconds


def measure(folder: Path) -> bool:
    print(f"Runs of an HTTP client, medians of {_ROUNDS} interleaved runs of {_SECONDS} s:")
    ratios = {}
    for name, client in _CLIENTS.items():
        rounds = [(_served(client, seed, folder), _in_a_loop(client, folder)) for seed in range(1, _ROUNDS + 1)]
        ours, loop = (median(rates) for rates in zip(*rounds, strict=True))
        ratios[name], goal = ours / loop, f" (goal {_LEAST_RATIO}x)" if name == "curl" else ""
        print(f"  {name:13} {ours:5,.0f}/s under serve, {loop:5,.0f}/s in a loop   {ratios[name]:.2f}x{goal}")
    return bool(ratios["curl"] >= _LEAST_RATIO)
