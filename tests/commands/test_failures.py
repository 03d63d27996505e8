"""Each way of failing is noticed, blamed on the right case, confirmed and reproduced."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from fuzzproto.session.model import TransportType
from fuzzproto.store.reader import read_run
from fuzzproto.store.writer import reopen_run
from helpers import LEDGER_TALK as TALK
from helpers import SCRIPTED, among_harmless, fixed, fuzz, fuzzproto, one_less, refusal, session_file, slow

pytestmark = pytest.mark.usefixtures("network")
PING = (b">PING\n", b"<200 PONG\n")


def only_finding(*words, talk=TALK):
    result = fuzz(session_file(*talk), *words, status=1)
    (finding,) = result["findings"]
    assert result["unconfirmed"] == []
    return finding


@pytest.mark.parametrize("mode", ["fork", *slow("plain", "thread", "daemon", "udp")])
def test_two_bugs_give_two_findings_that_reproduce(ledger, mode):
    recording = session_file(*TALK[1:], transport=TransportType.UDP) if mode == "udp" else session_file(*TALK)
    command = ["--", ledger, "{port}", mode]
    result = fuzz(recording, "--cases", 400, *command, status=1)
    abort, overflow = sorted(result["findings"], key=lambda finding: finding["signature"])
    assert abort["signature"].startswith("SIGABRT in answer (ledger.c:") and '"%n"' in abort["cause"]
    assert overflow["signature"].startswith("SIGSEGV in answer (ledger.c:")
    assert overflow["cause"].endswith("crashes from 195 bytes")
    assert (result["cases"], result["unconfirmed"]) == (400, [])
    assert abort["hits"] + overflow["hits"] == result["outcomes"]["crashed"] > 2
    assert "\nFinding 2: crash, SIG" in fuzzproto("report", "run", status=1).stdout
    assert "2 of 2 findings still fail" in fuzzproto("repro", "run", *command, status=1).stdout


@pytest.mark.parametrize(
    ("word", "mode", "kind", "name"),
    [
        pytest.param("!on-close", "plain", "crash", "SIGSEGV in converse", marks=pytest.mark.slow),
        ("!exit", "plain", "crash", "exit status 3"),
        pytest.param("!recurse", "plain", "crash", "in the recursion of descend", marks=pytest.mark.slow),
        pytest.param("!spin", "plain", "hang", "endless loop in answer", marks=pytest.mark.long),
        pytest.param("!spin", "fork", "hang", "endless loop in answer", marks=pytest.mark.slow),
        pytest.param("!spin", "thread", "hang", "endless loop in answer", marks=pytest.mark.long),
        pytest.param("!block", "plain", "hang", "stopped answering in answer", marks=pytest.mark.slow),
        pytest.param("!hog", "plain", "memory", "memory spike", marks=pytest.mark.slow),
        pytest.param("!hog", "fork", "memory", "memory spike", marks=pytest.mark.slow),
        ("!grind", "plain", "cpu", "CPU spike"),
        ("!warn", "plain", "error", 'logged "PANIC: table N"'),
    ],
)
def test_the_right_case_is_blamed(ledger, word, mode, kind, name):
    limits = ["--log-pattern", r"PANIC: table \d+", *["--cpu-limit", 0.2] * (kind == "cpu")]
    finding = only_finding(*among_harmless(word), *limits, "--", ledger, "{port}", mode)
    assert (finding["kind"], finding["case"], len(finding["cases"])) == (kind, 4, 1)
    assert name in finding["signature"] and word in finding["cause"]
    fuzzproto("repro", "run", "--", ledger, "{port}", mode, status=1)


@pytest.mark.parametrize(
    ("word", "kind", "name"),
    [("!heap", "crash", "heap-buffer-overflow"), ("!overflow", "error", "signed integer overflow")],
)
def test_a_sanitizer_report_names_the_finding(sanitized_ledger, word, kind, name):
    finding = only_finding(*among_harmless(word), "--", sanitized_ledger, "{port}", "fork")
    assert finding["kind"] == kind and finding["signature"].startswith(name)
    assert " in answer (ledger.c:" in finding["signature"]


def test_a_traceback_counts_although_the_server_survives_it():
    cases = among_harmless("!raise one", "!raise two", leg=1)
    finding = only_finding(*cases, "--", *SCRIPTED, "plain", "{port}", talk=PING)
    assert (finding["kind"], finding["hits"]) == ("error", 2)
    assert finding["signature"].startswith("ValueError in converse (scripted.py:")


def test_a_server_that_rightly_waits_for_more_input_has_not_hung():
    cases = among_harmless(*["!await"] * 20, leg=1)
    result = fuzz(session_file(*PING), *cases, "--", *SCRIPTED, "plain", "{port}", status=0)
    assert (result["outcomes"]["unanswered"], result["unconfirmed"]) == (20, [])


@pytest.mark.slow
def test_a_failure_that_needs_two_connections_is_kept_as_just_those(ledger):
    finding = only_finding(*among_harmless("!lock", *["hello"] * 40, "!force"), "--", ledger, "{port}")
    assert [case["number"] for case in finding["cases"]] == [4, 45]
    fuzzproto("repro", "run", 1, "--", ledger, "{port}", status=1)


@pytest.mark.slow
def test_a_reduced_finding_is_lost_without_any_one_leg_or_edit(ledger):
    talk = (*TALK, b">!lock\n", b"<500 what\n", *TALK[1:], b">OPEN sesame\n", b"<500 what\n")
    only_finding(*fixed('leg: 12, text: "!force\\n"'), "--", ledger, "{port}", talk=talk)
    (finding,) = read_run(Path("run")).findings
    assert [move.leg + 1 for move in finding.cases[0].connections[0]] == [6, 12]
    lesser = one_less(finding.cases)
    with reopen_run(Path("run")) as writer:
        for number, cases in enumerate(lesser, 2):
            writer.put_finding(replace(finding, id=number, cases=cases))
    assert f"1 of {len(lesser) + 1} findings" in fuzzproto("repro", "run", "--", ledger, "{port}").stdout


@pytest.mark.slow
def test_a_crash_that_comes_later_is_kept_with_the_cases_that_lead_to_it(ledger):
    finding = only_finding(*among_harmless("!fuse", after=6), "--", ledger, "{port}")
    assert finding["case"] == 4 and "!fuse" in finding["cause"]
    fuzzproto("repro", "run", 1, "--", ledger, "{port}", status=1)


@pytest.mark.slow
def test_a_crash_from_a_timer_is_narrowed_to_its_case(ledger):
    finding = only_finding(*among_harmless("!later", after=12), "--rate", 40, "--", ledger, "{port}")
    assert (finding["case"], len(finding["cases"])) == (4, 1)
    assert [frame["function"] for frame in finding["stack"]][-1] == "expire"
    fuzzproto("repro", "run", 1, "--", ledger, "{port}", status=1)


@pytest.mark.slow
def test_a_crash_that_comes_and_goes_says_how_often(ledger):
    finding = only_finding(*among_harmless("!race"), "--", ledger, "{port}")
    assert 0 < finding["recurred"] < finding["replays"] and "!race" in finding["cause"]


@pytest.mark.slow
def test_a_crash_that_does_not_come_back_is_no_finding(ledger):
    Path("once").touch()
    result = fuzz(session_file(*TALK), *among_harmless("!once"), "--", ledger, "{port}", status=3)
    (doubted,) = result["unconfirmed"]
    assert (result["findings"], result["cases"]) == ([], 7) and len(doubted["cases"]) >= 4
    assert "did not come back" in fuzzproto("repro", "run", 1, "--", ledger, "{port}", status=0).stdout


@pytest.mark.slow
def test_crashes_inside_the_c_library_are_told_apart_by_their_callers(ledger):
    result = fuzz(session_file(*TALK), *among_harmless("!first", "!second", "!first"), "--", ledger, "{port}")
    assert [(finding["signature"].split()[2], finding["hits"]) for finding in result["findings"]] == [
        ("first_caller", 2),
        ("second_caller", 1),
    ]


@pytest.mark.slow
def test_an_overflow_that_wrecks_the_stack_is_one_finding(ledger):
    talk = (TALK[0], b">LABEL red\n", b"<200 labelled\n")
    assert "crashes from" in only_finding("--cases", 300, "--", ledger, "{port}", talk=talk)["cause"]


@pytest.mark.slow
def test_spikes_from_one_field_of_two_like_legs_are_one_finding(ledger):
    talk = (TALK[0], b">ROOM 12\n", b"<200 reserved\n", b">ROOM 7\n", b"<200 reserved\n")
    cases = fixed('leg: 2, token: 2, text: "1000"', 'leg: 4, token: 2, text: "5000"')
    finding = only_finding(*cases, "--", ledger, "{port}", talk=talk)
    assert (finding["kind"], finding["hits"]) == ("memory", 2)


def test_without_gdb_the_instruction_tells_crashes_apart(ledger, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(shutil.which("fuzzproto")).parent))
    result = fuzz(session_file(*TALK), *among_harmless("!first", "!second", "!first"), "--", ledger, "{port}")
    assert [finding["signature"].split("+")[0] for finding in result["findings"]] == ["SIGSEGV at ledger"] * 2


def test_without_a_tracer_crashes_are_still_found(ledger):
    finding = only_finding(*among_harmless("!first"), "--no-trace", "--", ledger, "{port}")
    assert finding["signature"].startswith("SIGSEGV after leg 2")


def test_the_targets_output_stays_text(ledger):
    only_finding(*among_harmless("!escape"), "--", ledger, "{port}")
    assert "\\x1b[2J[bold]gotcha" in fuzzproto("report", "run", status=1).stdout


@pytest.mark.slow
def test_a_fixed_port_can_be_bound_again_after_each_crash(ledger):
    options = ["--target", "tcp://127.0.0.1:7400", "--cases", 300, "--isolate"]
    assert fuzz(session_file(*TALK), *options, "--", ledger, "7400", status=1)["outcomes"]["crashed"] > 5


def test_a_crash_on_the_clean_session_is_an_error(ledger):
    message = refusal("fuzz", session_file(TALK[0], b">!first\n", TALK[2]), "--", ledger, "{port}")
    assert "died with SIGSEGV" in message and "before any fuzzing" in message


def test_a_log_line_that_quotes_its_input_is_one_finding(ledger):
    words = among_harmless("!quote apple", "!quote pear tree", "!warn", "!quote x")
    findings = fuzz(session_file(*TALK), *words, "--log-pattern", "PANIC.*", "--", ledger, "{port}")["findings"]
    assert [finding["hits"] for finding in findings] == [3, 1]


@pytest.mark.slow
def test_repro_does_not_pass_a_finding_from_a_log_that_it_is_not_given(ledger):
    command = ["--", "sh", "-c", 'exec "$@" >>log 2>&1', "-", ledger, "{port}"]
    only_finding(*among_harmless("!warn"), "--log", "log", "--log-pattern", "PANIC", *command)
    assert "give --log again" in fuzzproto("repro", "run", *command, status=3).stdout
    fuzzproto("repro", "run", "--log", "log", *command, status=1)


def test_a_reply_that_matches_the_pattern_is_an_error_and_repro_remembers_the_pattern(ledger):
    words = among_harmless("ROOM 7", "ROOM 8")
    finding = only_finding(*words, "--reply-pattern", "^200 res.*", "--", ledger, "{port}")
    assert (finding["kind"], finding["case"], finding["hits"]) == ("error", 4, 2)
    assert finding["signature"].startswith('replied "200 reserved"')
    assert "came back" in fuzzproto("repro", "run", "--", ledger, "{port}", status=1).stdout


@pytest.mark.slow
def test_a_server_that_pauses_after_it_listens_is_waited_for_after_a_restart():
    talk = session_file(b">PING\n", b"<200 PONG\n", b">PING\n", b"<200 PONG\n")
    cases = fixed('leg: 3, text: "!die\\n"', 'leg: 3, text: "PING again\\n"')
    result = fuzz(talk, *cases, "--", *SCRIPTED, "drowsy", "{port}", status=1)
    assert result["outcomes"]["crashed"] == result["outcomes"]["succeeded"] == 1
