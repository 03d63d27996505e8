"""After a calm spell, cases are played several at once. Each still gets its own outcome and its own blame."""

from pathlib import Path

import pytest

from helpers import LEDGER_TALK, SCRIPTED, fixed, fuzz, fuzzproto, session_file

pytestmark = pytest.mark.usefixtures("network")
CALM = ['leg: 2, text: "NAME x\\n"'] * 2005


def after_a_calm_spell(ledger, mode, *lines, status):
    cases = fixed(*CALM, *(f'leg: 2, text: "{line}"' for line in lines), *CALM[:20])
    return fuzz(session_file(*LEDGER_TALK), *cases, "--", ledger, "{port}", mode, status=status)


@pytest.mark.parametrize("mode", ["plain", "thread"])
@pytest.mark.slow
def test_a_case_that_keeps_the_server_waiting_does_not_silence_the_others(ledger, mode):
    result = after_a_calm_spell(ledger, mode, "no end of line", "odd\\n", status=0)
    assert {name: cases for name, cases in result["outcomes"].items() if cases} == {
        "succeeded": 2025,
        "rejected": 1,
        "unanswered": 1,
    }


def test_a_crash_in_a_batch_is_put_on_its_case_and_one_that_takes_two_cases_on_both(ledger):
    """The second crash needs two connections that are open at once, so it shows that there were batches."""
    lines = ["!first\\n", *["NAME x\\n"] * 2100, *["!guest\\n"] * 3]
    result = after_a_calm_spell(ledger, "thread", *lines, status=1)
    alone, together = result["findings"]
    assert (alone["case"], alone["hits"], result["unconfirmed"]) == (2006, 1, [])
    assert result["outcomes"]["succeeded"] >= 2025 + 2100
    assert [len(case["connections"]) for case in together["cases"]] == [2]
    assert "2 of 2" in fuzzproto("repro", "run", "--", ledger, "{port}", "thread", status=1).stdout


@pytest.mark.long
def test_a_hang_that_builds_up_over_batches_is_not_lost(ledger):
    (finding,) = after_a_calm_spell(ledger, "thread", "!tire\\n", *["NAME y\\n"] * 20, status=1)["findings"]
    assert finding["kind"] == "hang"


@pytest.mark.slow
def test_a_server_that_grows_slow_is_restarted_and_that_is_no_finding():
    session, cases = session_file(b">PING\n", b"<200 PONG\n"), fixed(*['leg: 1, text: "PING me\\n"'] * 13_000)
    result = fuzz(session, *cases, "--", *SCRIPTED, "hoarder", "{port}", status=0)
    held = [int(line.split()[1]) for line in Path("heard").read_text().splitlines() if line.startswith("holds")]
    assert result["outcomes"]["succeeded"] == 13_000 and held[-1] < max(held) > 8 * 8192
