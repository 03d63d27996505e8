"""Builders for sessions and captures, and a way to run the command."""

import json
import os
import struct
import subprocess
import sys
import time
from contextlib import suppress
from io import BytesIO
from pathlib import Path

import pytest

from fuzzproto.capture.flow import Flow, Turn
from fuzzproto.capture.read import read_capture
from fuzzproto.infer.tokenize import Tokenizer
from fuzzproto.session.dump import dump_sessions
from fuzzproto.session.load import load_sessions
from fuzzproto.session.model import Side, TransportType

TARGETS = Path(__file__).parent / "targets"
SCRIPTED = [sys.executable, "-I", "-S", str(TARGETS / "scripted.py")]
LEDGER_TALK = (b"<200 ledger\n", b">NAME bob\n", b"<200 hello\n", b">TOTAL\n", b"<200 zero\n")
GAUGE_TALK = (
    b">GA\x01\x5c\xe1\x00\x0bwho are you",
    b"<GA\x81\x5c\xe1\x00\x0bboilerhouse",
    b">GA\x02\x93\x2a\x00\x0eread the level",
    b"<GA\x82\x93\x2a\x00\x04\x00\x17\x01\x04",
)
CLIENT, SERVER = "10.0.0.1:40000", "10.0.0.2:7"


def slow(*values):
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


def flow(*messages, transport=TransportType.TCP):
    """Each message starts with > from the client, or < from the server."""
    turns = []
    for frame, message in enumerate(messages, 1):
        sender, ends = (Side.CLIENT, (CLIENT, SERVER)) if message[:1] == b">" else (Side.SERVER, (SERVER, CLIENT))
        turns.append(Turn(sender, *ends, message[1:], ((0, frame),)))
    return Flow(transport, CLIENT, SERVER, turns)


def session(*messages, transport=TransportType.TCP):
    recorded = flow(*messages, transport=transport)
    return Tokenizer([recorded]).session(recorded)


def session_file(*messages, transport=TransportType.TCP, name="session.yaml"):
    Path(name).write_text(dump_sessions([session(*messages, transport=transport)]))
    return name


def yaml_session(*legs):
    """Each leg is its sender and the text of its tokens."""
    body = ", ".join(f"{{from: {sender}, tokens: [{tokens}]}}" for sender, tokens in legs)
    return load_sessions(f"{{version: 1, sessions: [{{transport: tcp, legs: [{body}]}}]}}".encode(), "test")[0]


def pcap(frames, link_type=1, order="<", magic=0xA1B2C3D4, snaplen=262144):
    records = (
        struct.pack(order + "IIII", 0, 0, min(len(frame), snaplen), len(frame)) + frame[:snaplen]
        for frame in map(bytes, frames)
    )
    return struct.pack(order + "IHHiIII", magic, 2, 4, 0, 0, snaplen, link_type) + b"".join(records)


def read(content):
    return read_capture(BytesIO(content), "test")


def said(found):
    return [(b">" if turn.sender is Side.CLIENT else b"<") + turn.data for turn in found.turns]


def fuzzproto(*words, status=None, stdin=b"", timeout=100):
    done = subprocess.run(["fuzzproto", *map(str, words)], input=stdin, capture_output=True, timeout=timeout)
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert "\nTraceback" not in "\n" + done.stderr and "itself failed" not in done.stderr, done.stderr
    assert status is None or done.returncode == status, done.stdout + done.stderr
    return done


def refusal(*words, **options):
    return fuzzproto(*words, status=2, **options).stderr


def report(folder="run"):
    return json.loads(fuzzproto("report", folder, "--json").stdout)


def fuzz(*words, status=None, timeout=100, job="fuzz"):
    fuzzproto(job, "--out", "run", "--seed", "1", *words, status=status, timeout=timeout)
    return report()


def serve(*words, **options):
    return fuzz(*words, job="serve", **options)


def fixed(*cases):
    """Options that play just these cases, each given as the inside of a YAML mapping."""
    Path("cases.yaml").write_text("version: 1\ncases:\n" + "".join(f"- {{{case}}}\n" for case in cases))
    return ["--fixed", "cases.yaml", "--strategy", "fixed"]


def among_harmless(*words, after=3, leg=2):
    """Options that send each of these lines in a case of its own, starting with the fourth."""
    return fixed(*(f'leg: {leg}, text: "{word}\\n"' for word in ["hello"] * 3 + list(words) + ["hello"] * after))


def one_less(cases):
    """The cases without one case, connection, leg or edit, in every way."""

    def without(items, inner=lambda item: (), may_be_empty=True):
        for at, item in enumerate(items):
            if len(items) > 1 or may_be_empty:
                yield (*items[:at], *items[at + 1 :])
            yield from ((*items[:at], smaller, *items[at + 1 :]) for smaller in inner(item))

    def moves(move):
        return (move._replace(edits=edits) for edits in without(move.edits))

    def smaller(case):
        connections = without(case.connections, lambda connection: without(connection, moves), False)
        return (case._replace(connections=each) for each in connections)

    return list(without(cases, smaller, False))


def is_listening(port):
    return any(
        line.split()[1].endswith(f":{port:04X}") and line.split()[3] in ("0A", "07")
        for table in ("tcp", "udp")
        for line in Path("/proc/net", table).read_text().splitlines()
    )


def processes_in(folder):
    found = []
    for link in Path("/proc").glob("[0-9]*/cwd"):
        with suppress(OSError):
            if link.readlink() == folder and int(link.parent.name) != os.getpid():
                found.append(int(link.parent.name))
    return found


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result
