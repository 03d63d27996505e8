"""Cases per second against lighttpd: connect, send one request, read the reply, close."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import peers

_ROUNDS = 3
_SECONDS = "10"
_PORT = "8080"
_LEAST_RATIO = 2.0


def _output(*command: str | Path, folder: Path) -> str:
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def _rival(name: str, peer: peers.Peer, folder: Path) -> float:
    shown = json.loads(_output("fuzzproto", "show", peer.capture, "--json", folder=folder))
    request = shown["sessions"][0]["legs"][0]["hex"]
    environment = {**os.environ, "FUZZPROTO_PORT": _PORT}
    with subprocess.Popen(peer.command, env=environment, stderr=subprocess.DEVNULL) as server:
        try:
            time.sleep(0.5)
            script = Path(__file__).with_name("rivals.py")
            return float(_output(sys.executable, script, name, _PORT, _SECONDS, request, folder=folder))
        finally:
            server.terminate()


def _fuzzproto(seed: int, peer: peers.Peer, folder: Path) -> float:
    run = f"run-{seed}"
    options = ["--flow", "1", "--time", _SECONDS, "--seed", str(seed), "--out", run]
    _output("fuzzproto", "fuzz", peer.capture, *options, *peer.arguments(), folder=folder)
    report = json.loads(_output("fuzzproto", "report", run, "--json", folder=folder))
    return float(report["cases"] / report["seconds"])


def measure(folder: Path) -> bool:
    peer = peers.lighttpd(folder)
    rounds = [
        (_fuzzproto(seed, peer, folder), _rival("boofuzz", peer, folder), _rival("loop", peer, folder))
        for seed in range(1, _ROUNDS + 1)
    ]
    ours, boofuzz, loop = (median(rates) for rates in zip(*rounds, strict=True))
    print(f"Against lighttpd, medians of {_ROUNDS} interleaved runs of {_SECONDS} s:")
    print(f"  fuzzproto          {ours:7,.0f} cases/s")
    print(
        f"  tuned boofuzz      {boofuzz:7,.0f} cases/s   fuzzproto is at {ours / boofuzz:.2f}x (goal {_LEAST_RATIO}x)"
    )
    print(f"  bare socket loop   {loop:7,.0f} cases/s   fuzzproto is at {ours / loop:.2f}x")
    return bool(ours / boofuzz >= _LEAST_RATIO)
