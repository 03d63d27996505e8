"""The exit status says whether the code was reached, and a target that shuts us out is no finding."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

import fuzzproto as api
from helpers import TARGETS, eventually, fixed, fuzz, fuzzproto, is_listening, processes_in, report, session_file

pytestmark = pytest.mark.usefixtures("network")
TALK = (b">LOGIN opensesame\n", b"<230 welcome\n", b">SAVE notes\n", b"<250 done\n", b">BYE\n", b"<221 bye\n")
BAD_LOGIN, SAVE, CRASH = 'leg: 1, text: "LOGIN guess\\n"', 'leg: 3, text: "SAVE it\\n"', 'leg: 3, text: "SAVE %n\\n"'


def guarded(habit, port="{port}"):
    return [sys.executable, "-I", "-S", str(TARGETS / "guarded.py"), habit, str(port)]


def played(habit, *cases, status, options=()):
    return fuzz(session_file(*TALK), *fixed(*cases), *options, "--", *guarded(habit), status=status)


def test_a_changed_password_makes_the_run_incomplete_in_every_report():
    result = played("changed", BAD_LOGIN, SAVE, CRASH, status=3)
    assert {name: cases for name, cases in result["outcomes"].items() if cases} == {"rejected": 1, "unreached": 2}
    assert result["incomplete"] and [(each["session"], each["leg"]) for each in result["untested"]] == [(1, 3)]
    reason, divergence = result["warnings"][:2]
    assert reason.startswith("leg 3 could not be tested: leg 1 comes first") and "recorded account" in divergence

    assert reason in fuzzproto("report", "run", status=3).stdout
    fuzzproto("report", "run", "--junit", "junit.xml", "--sarif", "sarif.json", status=3)
    assert ElementTree.parse("junit.xml").find(".//error").get("message") == reason
    (invocation,) = json.loads(Path("sarif.json").read_text())["runs"][0]["invocations"]
    assert not invocation["executionSuccessful"] and len(invocation["toolExecutionNotifications"]) > 1
    assert "leg 3 could not be tested" in Path("run/report.html").read_text()
    assert api.read_report("run").incomplete and api.read_report("run").warnings[0] == reason
    assert "<error" not in fuzzproto("report", "run", "--junit", "-", "--allow-incomplete", status=0).stdout


def test_repro_does_not_pass_a_finding_that_it_cannot_reach():
    played("plain", CRASH, status=1)
    assert "could not be tried" in fuzzproto("repro", "run", "--", *guarded("changed"), status=3).stdout
    with pytest.raises(api.JobError, match="could not be tried"):
        api.repro("run", guarded("changed"))


@pytest.mark.parametrize(
    ("habit", "cases", "culprit"),
    [("lock", [BAD_LOGIN] * 3, "case 3 "), ("plain", [SAVE, 'leg: 3, text: "PASSWORD new\\n"'], "case 2 ")],
)
def test_after_a_lock_out_the_target_is_restarted_and_the_case_is_played_again(habit, cases, culprit):
    result = played(habit, *cases, CRASH, status=1)
    assert result["warnings"][0].startswith(f"after {culprit}") and not result["incomplete"]


@pytest.mark.slow
@pytest.mark.parametrize(("habit", "status", "ending"), [("ban", 0, "exhausted"), ("lock", 3, "locked-out")])
def test_a_target_that_cannot_be_restarted_is_waited_for(habit, status, ending, background):
    background(*guarded(habit, 7300))
    eventually(lambda: is_listening(7300))
    options = ["--target", "tcp://127.0.0.1:7300", "--time", 6]
    result = fuzz(session_file(*TALK), *fixed(*[BAD_LOGIN] * 3, SAVE, SAVE), *options, status=status)
    assert result["findings"] == result["unconfirmed"] == [] and result["ended"] == ending
    assert any("locked fuzzproto out" in warning for warning in result["warnings"])


@pytest.mark.parametrize(
    ("habit", "cases", "warning"),
    [
        ("rebind", 100, "stops listening for a moment"),
        pytest.param("leak", 1500, "descriptors", marks=pytest.mark.slow),
    ],
)
def test_a_gap_in_listening_and_a_leak_are_told_once(habit, cases, warning):
    result = played(habit, *[SAVE] * cases, status=0, options=["--skip-check", "leak"])
    assert len([each for each in result["warnings"] if warning in each]) == 1 and result["unconfirmed"] == []


@pytest.mark.slow
def test_a_crash_after_so_many_connections_is_confirmed_and_reduced():
    (finding,) = played("counted", *[SAVE] * 200, status=1)["findings"]
    assert finding["cause"].endswith("150 times")


@pytest.mark.parametrize(("redirection", "statuses"), [("2>/dev/full", {0}), (">&- 2>&-", {0}), (">/dev/full", {2})])
def test_a_full_or_closed_stream_is_never_a_finding(redirection, statuses):
    words = ["fuzz", session_file(*TALK), "--out", "run", *fixed(SAVE), "--", *guarded("plain")]
    assert subprocess.run(["sh", "-c", f'fuzzproto "$@" {redirection}', "sh", *words]).returncode in statuses
    assert report()["cases"] == 1


def test_a_helper_command_and_its_children_die_with_fuzzproto(background, tmp_path):
    health = "sh -c 'sleep 100 & touch started; wait'"
    process = background("fuzzproto", "fuzz", session_file(*TALK), "--health", health, "--", *guarded("plain"))
    eventually(Path("started").exists)
    process.kill()
    eventually(lambda: not processes_in(tmp_path), seconds=10)
