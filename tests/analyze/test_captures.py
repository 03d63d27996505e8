"""Captures made with scapy, as another fuzzer might have left them."""

import csv
import json
import math
from functools import cache
from pathlib import Path
from random import Random

import pytest
from scapy.layers.dhcp import BOOTP
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether

from fuzzproto.analyze.factors import _log_p
from fuzzproto.analyze.selection import TransactionFilter
from fuzzproto.api.analysis import AnalysisRequest, analyze_input
from fuzzproto.capture.write import PcapConversation, PcapFile
from fuzzproto.session.model import Side, TransportType
from helpers import fuzzproto, pcap

BAD = b"\x01\xff\x00"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@cache
def headers(src, dst, ports, size):
    frame = (
        Ether(src="02:00:00:00:00:01", dst="ff:ff:ff:ff:ff:ff")
        / IP(src=src, dst=dst)
        / UDP(sport=ports[0], dport=ports[1])
    )
    return bytes(frame / bytes(size))[:-size]


def datagram(src, dst, ports, data):
    return headers(src, dst, ports, len(data)) + data


def leases(seed, fails):
    """500 whole transactions, in overlapping pairs. Returns each one's option 43, and whether its beacon is missing."""
    random, frames, truth = Random(seed), [], []
    blank = {op: bytes(BOOTP(op=op)) for op in (1, 2)}
    for number in range(500):
        xid, address = random.randbytes(4), f"10.0.0.{10 + number % 3}"
        options = {
            code: random.randbytes(random.randrange(9)) for code in random.sample([3, 6, 12, 15, 42, 66, 121], 4)
        }
        if random.random() < 0.4:
            options[43] = random.choice([BAD, b"", b"\x01\x01\x00", random.randbytes(3), random.randbytes(12)])
        fuzzed = b"".join(bytes([code, len(value)]) + value for code, value in options.items())
        own = []
        for kind, op in ((1, 1), (2, 2), (3, 1), (5, 2)):
            body = (
                blank[op][:4]
                + xid
                + blank[op][8:]
                + b"\x63\x82\x53\x63"
                + bytes([53, 1, kind])
                + fuzzed * (op == 2)
                + b"\xff"
            )
            to = address if number % 2 else "255.255.255.255"
            own.append(
                datagram("10.0.0.1", to, (67, 68), body)
                if op == 2
                else datagram("0.0.0.0", "255.255.255.255", (68, 67), body)
            )
        truth.append((options.get(43), fails(options.get(43), random)))
        beacon = xid if number % 2 else xid.hex().encode() + b" up"
        own += [datagram(address, "10.0.0.1", (40000, 1337), beacon)] * (not truth[-1][1])
        frames[-1:] = [*own[:1], *frames[-1:], *own[1:]]
    Path("night.pcap").write_bytes(pcap([*frames, datagram("10.0.0.7", "10.0.0.1", (5353, 5353), b"other traffic")]))
    return truth


def analysis(*words, name="night.pcap"):
    return json.loads(fuzzproto("analyze", name, "--json", *words, status=0).stdout)


def factors(name="night.pcap", beacon="udp:1337"):
    return analyze_input(AnalysisRequest(name, TransactionFilter(), beacon), [], lambda note: None).factors


def test_the_value_that_loses_the_beacon_ranks_first_and_the_counts_are_exact():
    truth = leases(1, lambda value, _: value == BAD)
    failures, with_it = sum(failed for _, failed in truth), sum(value is not None for value, _ in truth)
    assert analysis()["outcomes"]["succeeded"] == 500
    result = analysis("--beacon", "udp:1337")
    assert (result["transactions"], result["outcomes"]["succeeded"]) == (500, 500 - failures)
    assert [(each["feature"], each["failed"], each["others_failed"]) for each in result["factors"]] == [
        ("DHCP option 43 is 0x01ff00", failures, 0)
    ]
    chosen = analysis("--beacon", "udp:1337", "--with", "option 43", "--csv", "43.csv", "--pcap", "43.pcap")
    assert (chosen["transactions"], chosen["outcomes"]["unproven"]) == (with_it, failures)
    assert analysis("--beacon", "udp:1337", name="43.pcap")["outcomes"] == chosen["outcomes"]
    rows = list(csv.DictReader(Path("43.csv").read_text().splitlines()))
    assert sum("DHCP option 43=0x01ff00" in row["fields"] for row in rows) == failures
    assert analysis("--with", "option 43=01:ff:00", "--without", "option 4")["transactions"] == failures


@pytest.mark.parametrize(
    ("fails", "feature"),
    [
        (lambda value, _: value == b"", "DHCP option 43 is empty"),
        (lambda value, _: value is None, "DHCP option 43 is missing"),
        (lambda value, _: value is not None, "DHCP option 43 is present"),
        (lambda value, _: len(value or b"") > 8, "DHCP option 43 has 12 bytes"),
        (lambda value, random: value == BAD or random.random() < 0.1, "DHCP option 43 is 0x01ff00"),
    ],
)
def test_features_are_named_plainly(fails, feature):
    leases(2, fails)
    assert [factor.feature for factor in factors()] == [feature]


@pytest.mark.parametrize("seed", range(8))
def test_random_failures_have_no_factor(seed):
    leases(seed, lambda _, random: random.random() < (0.03, 0.1, 0.3, 0.6)[seed % 4])
    assert factors() == []


def test_the_tail_is_fishers():
    exact = sum(math.comb(30, k) * math.comb(470, 40 - k) for k in range(9, 31)) / math.comb(500, 40)
    assert math.exp(_log_p(9, 40, 30, 500)) == pytest.approx(exact)


def connections(talks):
    with Path("talks.pcap").open("wb") as stream:
        file = PcapFile(stream)
        for number, (request, answer) in enumerate(talks):
            conversation = PcapConversation(file, TransportType.TCP, ("10.0.0.2", 40000 + number), ("10.0.0.1", 8080))
            conversation.send(Side.CLIENT, request)
            conversation.send(Side.SERVER, answer)
            conversation.close()
    return "talks.pcap"


def test_http_shows_the_kinds_of_request_that_got_no_answer():
    answers = {"GET": b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n", "PUT": b"HTTP/1.1 403 No\r\n\r\n", "=CMD": b""}
    name = connections(
        (f"{method} /{n} HTTP/1.1\r\n\r\n".encode(), answers[method]) for n in range(20) for method in answers
    )
    result = analysis("--csv", "all.csv", name=name)
    assert [result["outcomes"][each] for each in ("succeeded", "rejected", "unanswered")] == [20, 20, 20]
    assert result["unanswered"] == [{"kind": "=CMD", "sent": 20, "unanswered": 20}]
    assert not any(cell.startswith("=") for row in csv.reader(Path("all.csv").read_text().splitlines()) for cell in row)


def test_a_protocol_without_a_model_gets_inferred_fields():
    modes = ["fast", "slow", "safe"] * 20
    name = connections(
        (f"SET mode={mode} n={n}\n".encode(), b"OK\n" * (mode != "slow")) for n, mode in enumerate(modes)
    )
    assert factors(name, None)[0].feature == 'the text after "mode=" is "slow"'
