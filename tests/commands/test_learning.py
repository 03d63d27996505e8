"""Guesses are checked against the live target, and dissectors help where they are installed."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fuzzproto.capture.write import PcapConversation, PcapFile
from fuzzproto.session.model import Side, TransportType
from helpers import fuzzproto, report, session_file
from peers import CAPTURES

pytestmark = pytest.mark.usefixtures("network")
FINE = b"<200 fine\n"


def picky(habit):
    return ["--", sys.executable, str(Path(__file__).parents[1] / "targets/picky.py"), habit, "{port}"]


def told(habit, *messages):
    return fuzzproto("fuzz", session_file(*messages), "--cases", 60, "--seed", 1, "--out", "run", *picky(habit)).stderr


@pytest.mark.slow
def test_a_wrong_length_does_not_hide_the_bug_behind_it():
    assert "is not the length of" in told("false-length", b">\x90\x00\x05alice", FINE)
    assert len(report()["findings"]) == 1
    fuzzproto("repro", "run", *picky("false-length"), status=1)


def test_a_missed_length_is_found():
    message = b">" + bytes(range(200, 230)) + b"\x0e\xe1\xe2kitchen lamp\xf1\xf2\xf3"
    assert "which inference had missed" in told("missed-length", message, FINE)


def test_a_short_length_turns_out_to_be_a_varint():
    assert "is written as varint" in told("varint", b">\x90\x05alice", FINE, b">\x95\x07kitchen", FINE)


def test_types_that_happen_to_rise_are_no_counter():
    assert "is not a counter" in told("rising-types", b">\x01open", FINE, b">\x02read", FINE, b">\x03stop", FINE)


@pytest.mark.parametrize("habit", ["handle", "rising-handle"])
@pytest.mark.slow
def test_a_handle_too_short_to_recognise_is_learned_from_the_replay(habit):
    lessons = told(habit, b">OPEN\n", b"<200 handle 7\n", b">USE 7\n", FINE)
    assert '"7" in leg 2 changes, and is echoed in leg 3' in lessons and "diverges" not in lessons
    assert "went as recorded" in fuzzproto("replay", "session.yaml", *picky("handle"), status=0).stdout


def test_a_checksum_over_an_echo_is_learned_from_the_replay():
    request = b"\x907000123" + bytes([sum(b"\x907000123") % 256])
    lessons = told("summed-handle", b">OPEN\n", b"<200 handle 7000123\n", b">" + request, FINE)
    assert "leg 3 has a checksum that inference had missed" in lessons and "diverges" not in lessons


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ((b">OPEN\n", b"<200 handle 7\n", b">USE 49\n", FINE), "compute something from it"),
        ((b">\x16\x03\x01\x00\x02\x01\x00", b"<\x16\x03\x03\x00\x01\x02"), "'fuzzproto record'"),
    ],
)
@pytest.mark.slow
def test_a_divergence_names_its_likely_cause(messages, cause):
    assert cause in fuzzproto("replay", session_file(*messages), *picky("handle"), status=1).stdout


@pytest.mark.slow
def test_no_cause_is_named_for_a_divergence_that_nothing_explains():
    shown = fuzzproto("replay", session_file(b">HELLO\n", FINE), *picky("handle"), status=1).stdout
    assert "diverges" in shown and "cause" not in shown


def first_tokens(shown):
    return json.loads(shown)["sessions"][0]["legs"][0]["tokens"]


def test_tshark_names_fields_even_in_a_message_that_came_in_pieces():
    connect = bytes.fromhex(
        json.loads(fuzzproto("show", CAPTURES / "mqtt.pcap", "--json").stdout)["sessions"][0]["legs"][0]["hex"]
    )
    with Path("pieces.pcap").open("wb") as file:
        conversation = PcapConversation(PcapFile(file), TransportType.TCP, ("10.0.0.1", 40000), ("10.0.0.2", 1883))
        for at in range(0, len(connect), 5):
            conversation.send(Side.CLIENT, connect[at : at + 5])
    tokens = {token.get("name"): token for token in first_tokens(fuzzproto("show", "pieces.pcap", "--json").stdout)}
    assert (tokens["mqtt.kalive"]["offset"], tokens["mqtt.kalive"]["kind"]) == (10, "number")
    assert tokens["mqtt.clientid_len"]["derived"] == f"length of token {tokens['mqtt.clientid']['id']}"


def test_without_tshark_there_is_one_note_and_inference_does_the_job():
    words = [shutil.which("fuzzproto"), "show", CAPTURES / "mqtt.pcap", "--json"]
    done = subprocess.run(words, env={**os.environ, "PATH": "/nowhere"}, capture_output=True, text=True, check=True)
    assert len(done.stderr.splitlines()) == 1 and "tshark is not installed" in done.stderr
    assert [token["offset"] for token in first_tokens(done.stdout) if token["kind"] == "length"] == [1, 2, 12]
