"""Each bug of a real program is one finding, with the right function to blame."""

import subprocess
from pathlib import Path

import pytest

from fuzzproto.store.reader import read_run
from helpers import TARGETS, fixed, fuzz, session_file, slow

pytestmark = pytest.mark.usefixtures("network")
TALK = (b">HELLO\n", b"<OK\n", b">BYE\n", b"<OK\n")


def findings_of(*lines, flags=("-g",), wrapper=()):
    """The lines take the place of the two requests in turn."""
    subprocess.run(["cc", "-pthread", *flags, "-o", "kiosk", TARGETS / "kiosk.c"], check=True)
    cases = fixed(*(f'leg: {1 + at % 2 * 2}, text: "{line}\\n"' for at, line in enumerate(lines)))
    assert fuzz(session_file(*TALK), *cases, "--", *wrapper, "./kiosk", "{port}", status=1)["unconfirmed"] == []
    return read_run(Path("run")).findings


def functions(findings):
    return [next(frame.function for frame in finding.stack if frame.own) for finding in findings]


@pytest.mark.slow
def test_one_overflow_is_one_finding_with_variants():
    lines = ("TITLE " + "A" * 99, "AUTHOR " + "<" * 99, "AUTHOR " + "A" * 99, "TICK 32")
    overflow, _ = findings = findings_of(*lines, flags=("-g", "-fsanitize=address"))
    assert (functions(findings), overflow.hits, len(overflow.variants)) == (["escape", "tick_off"], 3, 2)
    assert overflow.variants[0] in Path("run/findings/1/report.md").read_text()


@pytest.mark.parametrize("flag", ["-O0", *slow("-g", "-s")])
def test_assertions_in_a_static_program_are_told_apart(flag):
    findings = findings_of("PAY 0", "REFUND 100", "PAY -1", flags=("-static", flag))
    assert [finding.hits for finding in findings] == [2, 1]
    assert flag == "-s" or functions(findings) == ["pay", "refund"]


@pytest.mark.slow
def test_the_thread_that_spins_is_blamed():
    assert functions(findings_of("COUNT")) == ["count_stock"]


@pytest.mark.parametrize("script", ['while :; do "$@"; done', *slow('"$@"; sleep 99', '"$@" &')])
def test_the_end_of_the_process_that_listens_is_seen_behind_a_wrapper(script):
    (finding,) = findings_of("HI", "EXIT 3", "HI", wrapper=("sh", "-c", script, "sh"))
    assert (finding.what, finding.blamed.number) == ("exit status 3", 1)


def test_an_orderly_shutdown_is_one_finding():
    (finding,) = findings_of("EXIT 0", "EXIT now")
    assert (finding.signature, finding.hits) == ("exit status 0", 2)
