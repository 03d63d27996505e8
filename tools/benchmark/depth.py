"""How many cases that mutate an inner IKEv2 payload get past charon's integrity check, by its own log."""

import os
import re
import subprocess
from bisect import bisect_left
from collections.abc import Iterator
from pathlib import Path

import peers
from fuzzproto.api.runs import plan_of
from fuzzproto.mutate.plan import Plan
from fuzzproto.mutate.sites import Seeds
from fuzzproto.session.case import Delivery, Move
from fuzzproto.session.model import Side
from fuzzproto.session.render import FlatMessage
from fuzzproto.store.reader import read_run, sent_case

_CASES = 3000
_RATE = 50  # so that the log's times tell the cases apart
_LEAST_SHARE = 0.9
_INNER_START, _CHECK_SIZE = 32, 16
_RECEIVED = re.compile(r"received packet: .* \((\d+) bytes\)")
# After the check, it parses an inner payload, finds none, or refuses what is left of one.
_REACHED = re.compile(
    r"found an encrypted payload\n.*(parsing \S+ payload, |parsed content of encrypted|invalid \S+ payload length)"
)


def _is_inner(flat: FlatMessage, move: Move) -> bool:
    size, is_encrypted = len(flat.recorded), flat.recorded[16:17] == b"\x2e"
    extents = (flat.extent(edit.token) for edit in move.edits)
    return is_encrypted and any(start >= _INNER_START and start < size - _CHECK_SIZE for start, _ in extents)


def _reached(run_folder: Path, log: Path) -> Iterator[bool]:
    run = read_run(run_folder)
    plan = Plan(Seeds(run.sessions, Side.CLIENT, True), plan_of(run))
    flat_legs = [[FlatMessage(leg) for leg in session.legs] for session in run.sessions]
    lines = [line for line in log.read_text(errors="replace").splitlines() if re.match(r"\d{10}\.\d{3} ", line)]
    times = [float(line[:14]) for line in lines]
    for number in range(run.next_case - 1):
        moves = plan[number].connections[0]
        at = next((at for at, move in enumerate(moves) if _is_inner(flat_legs[move.session][move.leg], move)), None)
        (sent, packets), (following, _) = sent_case(run_folder, number), sent_case(run_folder, number + 1)
        if at is None or not sent or not following:
            continue
        sizes = [len(packet.data) for packet in packets if packet.sender is Side.CLIENT and packet.connection == 1][
            1:
        ]  # the first only opens it
        index = sum(move.times for move in moves[:at] if move.delivery is not Delivery.MERGED)
        text = "\n".join(lines[bisect_left(times, sent.time) : bisect_left(times, following.time + 0.002)])
        split = _RECEIVED.split(text)
        alike = [
            after for size, after in zip(split[1::2], split[2::2], strict=True) if [int(size)] == sizes[index:][:1]
        ]
        earlier = sizes[:index].count(sizes[index]) if alike else 0
        yield any(_REACHED.search(after) for after in alike[earlier : earlier + 1])


def _share(name: str, folder: Path, cases: int) -> tuple[int, int]:
    folder.mkdir()
    peer, run = peers.charon(folder, "aes128-sha256-ecp256"), folder / "run"
    options = ["--cases", str(cases), "--rate", str(_RATE), "--seed", "1", "--transcripts", "--out", str(run)]
    options += ["--feedback", "none"]  # so that the plan says what each case is
    options += ["--allow-incomplete"]  # a replayed capture does not get past the key exchange
    environment = {**os.environ, "FUZZPROTO_IKE_PSK": peers.IKE_PSK}
    subprocess.run(
        ["fuzzproto", "fuzz", name, *options, *peer.arguments()], env=environment, check=True, capture_output=True
    )
    results = list(_reached(run, folder / "charon.log"))
    return sum(results), len(results)


def measure(folder: Path) -> bool:
    print("Cases that mutate an inner IKEv2 payload, and reach charon's payload parser:")
    reached, total = _share("ikev2", folder / "ike-model", _CASES)
    print(f"  with the plugin       {reached:5,} of {total:5,}   {reached / total:.1%} (goal {_LEAST_SHARE:.0%})")
    replayed, tried = _share(str(peers.CAPTURES / "ikev2.pcap"), folder / "ike-capture", _CASES // 3)
    print(f"  replaying a capture   {replayed:5,} of {tried:5,}   {replayed / tried:.1%}")
    return reached / total >= _LEAST_SHARE
