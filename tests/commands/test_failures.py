"""Each way of failing is noticed, blamed on the right case, confirmed and reproduced."""

import subprocess
from pathlib import Path

import pytest

from fuzzproto.session.model import Transport
from helpers import eventually, fixed, fuzz, fuzzproto, refusal, report, session_file

pytestmark = pytest.mark.usefixtures("network")
TALK = (b"<200 ledger\n", b">NAME bob\n", b"<200 hello\n", b">TOTAL\n", b"<200 zero\n")
HARMLESS = 'leg: 2, text: "hello\\n"'


def among_harmless(*words, after=3):
    return fixed(*[HARMLESS] * 3, *(f'leg: 2, text: "{word}\\n"' for word in words), *[HARMLESS] * after)


@pytest.mark.parametrize("mode", ["plain", "fork", "thread", "daemon", "udp"])
def test_two_bugs_give_two_findings_that_reproduce(ledger, mode):
    recording = session_file(*TALK[1:], transport=Transport.UDP) if mode == "udp" else session_file(*TALK)
    command = ["--", ledger, "{port}", mode]
    result = fuzz(recording, "--cases", 400, *command, status=1)
    assert sorted(finding["signature"].split("+")[0] for finding in result["findings"]) == [
        "SIGABRT at ledger",
        "SIGSEGV at ledger",
    ]
    assert (result["cases"], result["unconfirmed"]) == (400, [])
    assert sum(finding["hits"] for finding in result["findings"]) == result["outcomes"]["crashed"] > 2
    assert fuzzproto("repro", "run", *command, status=1).stdout.count("came back") == 2


@pytest.mark.parametrize(
    ("word", "kind", "name"),
    [("!on-close", "crash", "SIGSEGV"), ("!exit", "crash", "exit status 3"), ("!spin", "hang", "stopped answering")],
)
def test_the_right_case_is_blamed(ledger, word, kind, name):
    result = fuzz(session_file(*TALK), *among_harmless(word), "--", ledger, "{port}", status=1)
    (finding,) = result["findings"]
    assert (finding["kind"], finding["case"], len(finding["cases"])) == (kind, 4, 1)
    assert name in finding["signature"] and word in finding["cause"]
    assert result["outcomes"]["rejected"] == 6


def test_a_target_that_blocks_without_spinning_has_hung_too(ledger):
    (finding,) = fuzz(session_file(*TALK), *among_harmless("!block"), "--", ledger, "{port}", status=1)["findings"]
    assert finding["kind"] == "hang" and "!block" in finding["cause"]


def test_a_crash_that_comes_later_is_kept_with_the_cases_that_lead_to_it(ledger):
    (finding,) = fuzz(session_file(*TALK), *among_harmless("!fuse", after=6), "--", ledger, "{port}", status=1)[
        "findings"
    ]
    assert b"!fuse\n".hex() in str(finding["cases"])
    fuzzproto("repro", "run", 1, "--", ledger, "{port}", status=1)


def test_a_crash_from_a_timer_is_narrowed_to_its_case(ledger):
    options = [*among_harmless("!later", after=12), "--rate", 40]
    (finding,) = fuzz(session_file(*TALK), *options, "--", ledger, "{port}", status=1)["findings"]
    assert (finding["case"], len(finding["cases"])) == (4, 1)
    fuzzproto("repro", "run", 1, "--", ledger, "{port}", status=1)


def test_a_crash_that_does_not_come_back_is_no_finding(ledger):
    Path("once").touch()
    result = fuzz(session_file(*TALK), *among_harmless("!once"), "--", ledger, "{port}", status=0)
    assert (result["findings"], len(result["unconfirmed"]), result["cases"]) == ([], 1, 7)
    assert "did not come back" in fuzzproto("repro", "run", 1, "--", ledger, "{port}", status=0).stdout


def test_crashes_inside_the_c_library_are_told_apart_by_their_callers(ledger):
    result = fuzz(session_file(*TALK), *among_harmless("!first", "!second", "!first"), "--", ledger, "{port}")
    assert [finding["hits"] for finding in result["findings"]] == [2, 1]


def test_a_sanitizer_report_names_the_finding(sanitized_ledger):
    (finding,) = fuzz(session_file(*TALK), *among_harmless("!heap"), "--", sanitized_ledger, "{port}", "fork")[
        "findings"
    ]
    assert finding["signature"].startswith("heap-buffer-overflow in answer (ledger.c:")


def test_without_a_tracer_crashes_are_still_found(ledger):
    result = fuzz(session_file(*TALK), *among_harmless("!first"), "--no-trace", "--", ledger, "{port}", status=1)
    assert [finding["signature"] for finding in result["findings"]] == ["SIGSEGV after leg 2"]


def test_the_targets_output_stays_text(ledger):
    fuzz(session_file(*TALK), *among_harmless("!escape"), "--", ledger, "{port}")
    assert "\\x1b[2J[bold]gotcha" in fuzzproto("report", "run", status=1).stdout


def test_a_fixed_port_can_be_bound_again_after_each_crash(ledger):
    options = ["--target", "tcp://127.0.0.1:7400", "--cases", 300, "--isolate"]
    assert fuzz(session_file(*TALK), *options, "--", ledger, "7400", status=1)["outcomes"]["crashed"] > 5


@pytest.fixture
def running(request):
    """Starts a target that fuzzproto knows nothing of."""

    def start(*command):
        process = subprocess.Popen(command, start_new_session=True, stderr=subprocess.DEVNULL)
        request.addfinalizer(lambda: (subprocess.run(["kill", "-KILL", "--", f"-{process.pid}"]), process.wait()))
        eventually(lambda: ":1CE9 " in Path("/proc/net/tcp").read_text() + Path("/proc/net/udp").read_text())

    return start


@pytest.mark.parametrize("transport", list(Transport))
def test_a_running_target_is_probed_and_waited_for(ledger, running, transport):
    running("sh", "-c", f"while :; do {ledger} 7401 {transport}; sleep 0.3; done")
    udp = transport is Transport.UDP
    recording = (
        session_file(b">TOTAL\n", b">NAME bob\n", b"<200 zero\n", transport=transport) if udp else session_file(*TALK)
    )
    result = fuzz(recording, *among_harmless("!first"), "--target", f"{transport}://127.0.0.1:7401", status=1)
    (finding,) = result["findings"]
    assert (finding["kind"], finding["case"], result["cases"]) == ("crash", 4, 7)


def test_a_running_target_that_stays_down_leaves_the_suspect_on_record(ledger, running):
    running(ledger, "7401")
    words = ["fuzz", session_file(*TALK), *among_harmless("!first"), "--out", "run", "--target", "tcp://127.0.0.1:7401"]
    with subprocess.Popen(
        ["fuzzproto", *words], stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True
    ) as process:
        assert any("to come back" in line for line in process.stderr)
        process.terminate()
        assert process.wait(20) == 2
    assert "!first" in report()["unconfirmed"][0]["cause"]


def test_a_crash_on_the_clean_session_is_an_error(ledger):
    message = refusal("fuzz", session_file(TALK[0], b">!first\n", TALK[2]), "--", ledger, "{port}")
    assert "died with SIGSEGV" in message and "before any fuzzing" in message
