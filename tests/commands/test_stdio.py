"""Programs that speak on their standard input and output."""

import sys
from pathlib import Path

import pytest

from helpers import fixed, fuzz, fuzzproto, refusal, session_file

pytestmark = pytest.mark.usefixtures("network")
TALK = (b"<200 ready\n", b">SAY hello\n", b"<200 said\n")
PROGRAM = """
import os, sys
print("200 ready", flush=True)
for line in sys.stdin.buffer:
    if b"%n" in line:
        os.abort()
    if line == b"QUIT\\n":
        sys.exit("no such verb")
    print("200 said", flush=True)
"""
STDIO = ["--target", "stdio:", "--", sys.executable, "-I", "-S", "-c", PROGRAM]


def test_a_fault_is_a_finding_and_an_exit_status_is_not():
    cases = fixed(*(f'leg: 2, text: "{line}\\n"' for line in ("SAY it", "QUIT", "SAY %n", "SAY more")))
    result = fuzz(session_file(*TALK), *cases, *STDIO, status=1)
    assert [(each["case"], each["signature"][:7]) for each in result["findings"]] == [(3, "SIGABRT")]
    assert [result["outcomes"][name] for name in ("succeeded", "closed", "crashed")] == [2, 1, 1]
    assert "Finding 1 came back" in fuzzproto("repro", "run", *STDIO, status=1).stdout


def test_a_server_written_for_inetd_is_reached():
    Path("index.html").write_text("hello\n")
    result = fuzz("http", "--cases", 300, "--target", "stdio:", "--", "busybox", "httpd", "-i", status=0)
    assert result["outcomes"]["succeeded"] > 50 < result["outcomes"]["rejected"] and result["unconfirmed"] == []


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["fuzz", "http", "--target", "stdio:"], "give its command after --"),
        (["fuzz", "http", "--target", "stdio:cat"], "nothing after stdio:"),
        (["fuzz", "http", "--target", "stdio:", "--", "cat", "{port}"], "has no port"),
        (["record", "--listen", "tcp://127.0.0.1:7", "--target", "stdio:", "--out", "a.pcap"], "behind socat"),
        (["serve", "http", "--listen", "stdio:", "--", "cat"], "a program that answers"),
    ],
)
def test_what_cannot_work_is_refused(words, message):
    assert message in refusal(*words)
