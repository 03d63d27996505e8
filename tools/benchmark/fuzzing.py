"""Cases per second against real servers. A case is connect, send one request, read the reply, close."""

from dataclasses import replace
from pathlib import Path
from statistics import median

import peers
from benchmark.runs import fuzzed, output, rival, serving
from fuzzproto.session.dump import dump_sessions
from fuzzproto.session.load import load_sessions

_ROUNDS = 3
_SECONDS = 10
_LOOP_GOAL = 0.5


def _first_exchange(peer: peers.Peer, folder: Path) -> tuple[peers.Peer, bytes]:
    path = folder / f"{peer.command[0]}.yaml"
    output("fuzzproto", "import", peer.capture, "--flow", 1, "--out", path, folder=folder)
    (session,) = load_sessions(path.read_bytes(), path.name)
    path.write_text(dump_sessions([replace(session, legs=session.legs[:2])]))
    return peer._replace(capture=path), session.legs[0].data


def _round(seed: int, peer: peers.Peer, model: str, request: bytes, folder: Path) -> tuple[float, float, float]:
    timed = fuzzed(peer, folder, "--seed", seed, "--time", _SECONDS)
    with serving(peer):
        boofuzz = rival(model, _SECONDS, request.hex(), folder=folder)
    transcribed = fuzzed(peer, folder, "--seed", seed, "--cases", timed["cases"], "--transcripts")
    with serving(peer):
        return timed["rate"], boofuzz, rival("loop", transcribed["folder"], folder=folder)


def _compare(whole: peers.Peer, model: str, goal: float, folder: Path) -> bool:
    peer, request = _first_exchange(whole, folder)
    rounds = [_round(seed, peer, model, request, folder) for seed in range(1, _ROUNDS + 1)]
    ours, boofuzz, loop = (median(rates) for rates in zip(*rounds, strict=True))
    print(f"Against {peer.command[0]}, medians of {_ROUNDS} interleaved runs of {_SECONDS} s:")
    print(f"  fuzzproto          {ours:7,.0f} cases/s")
    print(f"  tuned boofuzz      {boofuzz:7,.0f} cases/s   fuzzproto is at {ours / boofuzz:.2f}x (goal {goal}x)")
    print(f"  bare socket loop   {loop:7,.0f} cases/s   fuzzproto is at {ours / loop:.2f}x (goal {_LOOP_GOAL}x)")
    return bool(ours / boofuzz >= goal and ours / loop >= _LOOP_GOAL)


def measure(folder: Path) -> bool:
    servers = ((peers.lighttpd(folder), "http", 3), (peers.mosquitto(folder), "mqtt", 6))
    return all([_compare(*server, folder) for server in servers])  # noqa: C419
