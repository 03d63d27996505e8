"""Cases that are played in part, and on a connection that earlier cases have used."""

import shutil
import sys
from collections import Counter
from pathlib import Path

import pytest

import peers
from fuzzproto.session.model import TransportType
from helpers import TARGETS, fuzz, fuzzproto, report, session_file

pytestmark = pytest.mark.usefixtures("network")
TALK = (
    *(b"<220 teller\n", b">LOGIN alice\n", b"<230 welcome\n", b">PRICE tea\n", b"<213 four\n"),
    *(b">OPEN till\n", b"<350 open\n", b">PAY 4\n", b"<250 paid\n", b">QUIT\n", b"<221 bye\n"),
)


def teller(habit):
    return ["--", sys.executable, TARGETS / "teller.py", habit, "{port}"]


def heard():
    """The connection, the user, whether the till is open, and the message."""
    return [line.split(" ", 3) for line in Path("heard").read_text().splitlines()]


def test_cases_share_connections_and_stay_logged_in():
    run = fuzz(session_file(*TALK), "--cases", 4000, "--weight", "repeat-leg=0", *teller("plain"), status=0)
    messages = heard()
    prices = [
        (number, user) for number, user, _, text in messages if text.startswith("b'PRICE ") and "tea\\n" not in text
    ]
    assert len(prices) > 200 and len({number for number, _ in prices}) < 0.7 * len(prices)
    assert Counter(user for _, user in prices)["alice"] > 0.9 * len(prices)
    distinct = {(number, text) for number, _, _, text in messages}  # one case may repeat a line 70,000 times
    assert len(distinct) < 4 * run["cases"]  # a whole case has five


@pytest.mark.parametrize("option", [["--transcripts"], ["--rate", "5000"]])
def test_some_options_give_each_case_its_own_connection(option):
    run = fuzz(session_file(*TALK), "--cases", 600, *option, *teller("plain"), status=0)
    assert int(heard()[-1][0]) >= run["cases"]


@pytest.mark.slow
def test_a_state_that_an_error_ends_is_set_up_again():
    fuzz(
        session_file(*TALK),
        "--cases",
        4000,
        "--weight",
        "all=0",
        "--weight",
        "integer=1",
        "--weight",
        "long-run=1",
        *teller("forgetful"),
        status=0,
    )
    payments = [is_open for _, _, is_open, text in heard() if text.startswith("b'PAY ") and "PAY 4\\n" not in text]
    assert len(payments) > 200 and payments.count("1") > 0.85 * len(payments)


@pytest.mark.slow
def test_a_failure_that_needs_a_fresh_connection_is_blamed_on_one_message():
    (found,) = fuzz(session_file(*TALK), "--findings", 1, "--time", 30, *teller("first"), status=1)["findings"]
    ((moves,),) = (case["connections"] for case in found["cases"])
    assert [(move["leg"], len(move["edits"])) for move in moves] == [(2, 0), (4, 1)]
    fuzzproto("repro", "run", *teller("first"), status=1)


@pytest.mark.slow
def test_a_failure_that_needs_two_messages_on_a_kept_connection_is_blamed_on_both():
    options = (
        "--findings",
        1,
        "--time",
        30,
        "--weight",
        "all=0",
        "--weight",
        "long-run=1",
        "--weight",
        "format-string=1",
    )
    (found,) = fuzz(session_file(*TALK), *options, *teller("pair"), status=1)["findings"]
    ((moves,),) = (case["connections"] for case in found["cases"])
    assert [(move["leg"], len(move["edits"])) for move in moves] == [(2, 0), (4, 1), (4, 1)]
    fuzzproto("repro", "run", *teller("pair"), status=1)
    fuzzproto("repro", "run", *teller("plain"), status=0)


@pytest.mark.slow
def test_a_server_that_sleeps_before_its_greeting_and_its_farewell_gets_most_cases_on_open_connections():
    options = ("--time", 25, "--skip-check", "bypass", "--skip-check", "disclosure")  # each probe connects anew
    done = fuzzproto("fuzz", session_file(*TALK), "--out", "run", *options, *teller("sleepy"), status=0)
    assert "once the target is idle" in done.stderr + done.stdout
    assert report()["cases"] > 3 * int(heard()[-1][0])


@pytest.mark.slow
def test_independent_datagrams_are_sent_alone(tmp_path):
    def query(number):
        return bytes([0, number, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0]) + b"\x07printer\x06office\x04test\0\0\1\0\1"

    answer = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4\xc0\0\2\7"
    talk = [
        each
        for n in range(9)
        for each in (b">" + query(n), b"<" + query(n)[:2] + b"\x85\x80\0\1\0\1" + query(n)[8:] + answer)
    ]
    peer, counts = peers.dnsmasq(tmp_path), []
    for options in (["--transcripts"], []):
        shutil.rmtree("run", ignore_errors=True)
        (log := tmp_path / "queries").write_text("")
        words = [*peer.arguments(), "--log-queries", f"--log-facility={log}"]
        fuzz(
            session_file(*talk, transport=TransportType.UDP),
            "--cases",
            4000,
            "--weight",
            "repeat-leg=0",
            *options,
            *words,
            status=0,
        )
        counts.append(log.read_text().count("query["))
    assert counts[1] < counts[0] / 2


@pytest.mark.slow
@pytest.mark.parametrize(("oldest", "is_taken"), [("TLSv1.2", True), ("TLSv1.3", False)])
def test_the_quicker_tls_version_is_taken_where_the_server_has_it(oldest, is_taken):
    peer = peers.lighttpd(Path.cwd(), tls=True, extra=f'ssl.openssl.ssl-conf-cmd = ("MinProtocol" => "{oldest}")')
    done = fuzzproto("fuzz", peer.capture, "--cases", 200, "--out", "run", *peer.arguments(), status=0)
    assert ("TLS 1.2" in done.stderr) == is_taken
    result = report()
    assert result["outcomes"]["succeeded"] and not (result["outcomes"]["refused"] or result["unconfirmed"])
