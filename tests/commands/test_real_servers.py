"""Real servers, from the example captures alone."""

from functools import partial

import pytest

import peers
from fuzzproto.mutate.heuristics import HEURISTICS
from helpers import fuzz, fuzzproto, slow

pytestmark = pytest.mark.usefixtures("network")
# Each with the heuristics that cannot apply to its capture.
SERVERS = {
    "http": (peers.lighttpd, set()),
    "https": (partial(peers.lighttpd, tls=True), set()),
    "mqtt": (peers.mosquitto, set()),
    "dns": (peers.dnsmasq, {"swap-legs", "copy-leg", "split", "trickle", "unfinished"}),
}


@pytest.mark.parametrize(
    "limit", [("--cases", 400), pytest.param(("--time", 60), marks=pytest.mark.long)], ids=["short", "minute"]
)
@pytest.mark.parametrize("name", ["http", "mqtt", "dns", *slow("https")])
def test_every_leg_and_heuristic_is_tried_and_nothing_false_is_found(name, limit, tmp_path):
    set_up, inapplicable = SERVERS[name]
    peer = set_up(tmp_path)
    result = fuzz(peer.capture, *limit, *peer.arguments(), status=0)
    print(f"\n{name}: {result['cases']:,} cases in {result['seconds']:.0f} s, {result['outcomes']}")
    assert result["findings"] == result["unconfirmed"] == []
    assert {row["name"] for row in result["heuristics"] if row["cases"]} >= set(HEURISTICS) - {
        "dictionary",
        "wrong-checksum",
        "plain-before-tls",
        "change-type",
        "broken-encoding",
    } - inapplicable
    assert all(row["outcomes"]["succeeded"] and row["cases"] > row["outcomes"]["succeeded"] for row in result["legs"])


@pytest.mark.parametrize("name", SERVERS)
def test_the_capture_replays(name, tmp_path):
    peer = SERVERS[name][0](tmp_path)
    assert fuzzproto("replay", peer.capture, *peer.arguments(), status=0).stdout.count("went as recorded") == 2
