"""Cases per second against real servers, in cold runs. Every case reads the replies."""

from dataclasses import replace
from pathlib import Path
from statistics import median

import peers
from benchmark.runs import fuzzed, output, rival, serving
from benchmark.servers import CAPTURES
from fuzzproto.session.dump import dump_sessions
from fuzzproto.session.load import load_sessions
from fuzzproto.session.model import Side

_ROUNDS = 5
_SECONDS = 5


def _first_legs(peer: peers.Peer, count: int, folder: Path) -> tuple[peers.Peer, list[str]]:
    """A session of so many requests with their replies, and the requests in hex."""
    path = folder / f"{peer.command[0]}.yaml"
    output("fuzzproto", "import", peer.capture, "--flow", 1, "--out", path, folder=folder)
    (session,) = load_sessions(path.read_bytes(), path.name)
    session = replace(session, legs=session.legs[: 2 * count])
    path.write_text(dump_sessions([session]))
    return peer._replace(capture=path), [session.legs[leg].data.hex() for leg in session.sent_by(Side.CLIENT)]


def _compare(whole: peers.Peer, count: int, model: str, goal: float, folder: Path) -> bool:
    peer, requests = _first_legs(whole, count, folder)
    rounds = []
    for seed in range(1, _ROUNDS + 1):
        timed = fuzzed(peer, folder, "--seed", seed, "--time", _SECONDS)
        with serving(peer):
            rounds.append((timed["mutated_rate"], rival(model, _SECONDS, *requests, folder=folder)))
    ours, boofuzz = (median(rates) for rates in zip(*rounds, strict=True))
    print(f"Against {peer.command[0]}, medians of {_ROUNDS} interleaved runs of {_SECONDS} s:")
    print(f"  fuzzproto          {ours:7,.0f} mutated cases/s")
    print(f"  tuned boofuzz      {boofuzz:7,.0f} cases/s   fuzzproto is at {ours / boofuzz:.2f}x (goal {goal}x)")
    return bool(ours / boofuzz >= goal)


def measure(folder: Path) -> bool:
    broker = peers.mosquitto(folder)._replace(capture=CAPTURES / "mqtt.pcap")
    met = [_compare(peers.lighttpd(folder), 1, "http", 4, folder), _compare(broker, 3, "mqtt", 8, folder)]
    return all(met)
