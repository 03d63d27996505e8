"""Whole runs behind a SCRAM login."""

import imaplib
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from scramp import ScramClient

import scram_peers
from conversations import capture, to_server
from fuzzproto.api.runs import _case_maker
from fuzzproto.infer.revise import with_echoes_moved
from fuzzproto.session.dump import dump_sessions
from fuzzproto.session.model import ChannelAction, Side, action_leg
from fuzzproto.session.render import FlatMessage
from fuzzproto.store.reader import played_cases, read_run
from helpers import TARGETS, eventually, fuzz, fuzzproto, is_listening, refusal, serve, session
from recorder import recording
from scram_logins import PASSWORD, USER, recorded_login, smtp

pytestmark = pytest.mark.usefixtures("network")
MAILER = ["--", sys.executable, TARGETS / "scram_mailer.py", PASSWORD, "{port}"]
SENDER, FAREWELL = [b">MAIL FROM:<ann@example.test>\r\n", b"<250 ok\r\n"], [b">QUIT\r\n", b"<221 bye\r\n"]
QUERIES = ("SELECT upper('widget'), 3 + 4", "SELECT n FROM generate_series(1, 5) n WHERE n > 2")
RECORDER = ("--listen", "tcp://127.0.0.1:7600", "--out", "talk.pcap")


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.setenv("FUZZPROTO_PASSWORD", PASSWORD)
    monkeypatch.setenv("PGPASSWORD", PASSWORD)


def mail_capture(*after_login, connections=1):
    talks = (smtp(b"SCRAM-SHA-1", *recorded_login("SCRAM-SHA-1", nonce=f"nonce{n}" * 3)) for n in range(connections))
    steps = ((to_server(25, 40000 + n), said) for n, talk in enumerate(talks) for said in (*talk, *after_login))
    return capture(".", *steps)


def psql(port, options):
    target = f"host=127.0.0.1 port={port} user={USER} dbname=shop {options}"
    return ["psql", "-X", target, *(f"--command={query}" for query in QUERIES)]


def postgres_capture(background, server, options, *recorder_options):
    process = background(*(word.replace("{port}", "5432") for word in server.command))
    eventually(lambda: subprocess.run(psql(5432, ""), capture_output=True).returncode == 0)
    with recording(*RECORDER, "--target", "tcp://127.0.0.1:5432", *recorder_options):
        subprocess.run(psql(7600, options), check=True, capture_output=True)
    process.terminate()
    process.wait(20)
    return "talk.pcap"


@pytest.mark.slow
def test_a_fault_behind_the_login_is_found_reduced_and_reproduced():
    result = fuzz(mail_capture(*SENDER, *FAREWELL), "--findings", 1, "--cases", 500, *MAILER, status=1)
    assert result["warnings"] == []
    assert "crashes from" in result["findings"][0]["cause"]
    fuzzproto("repro", "run", *MAILER, status=1)


@pytest.mark.parametrize("after_login", [FAREWELL, pytest.param(SENDER + FAREWELL, marks=pytest.mark.slow)])
def test_a_wrong_password_makes_the_run_incomplete(after_login, monkeypatch):
    monkeypatch.setenv("FUZZPROTO_PASSWORD", "another")
    done = fuzzproto("fuzz", mail_capture(*after_login), "--cases", 3, *MAILER, status=3)
    assert re.search("Incomplete: .*wrong password", done.stdout + done.stderr)


@pytest.mark.slow
def test_a_target_that_declines_tls_is_played_in_plain_text():
    talk = smtp(b"SCRAM-SHA-1", *recorded_login("SCRAM-SHA-1"))
    recorded = session(talk[0], b">STARTTLS\r\n", b"<220 go\r\n", *talk[1:], *SENDER)
    legs = (*recorded.legs[:3], action_leg(Side.CLIENT, ChannelAction.START_TLS), *recorded.legs[3:])
    legs = tuple(with_echoes_moved(leg, {}) for leg in legs)
    Path("talk.yaml").write_text(dump_sessions([replace(recorded, legs=legs)]))
    done = fuzzproto("replay", "talk.yaml", "--plugin", "scram", *MAILER)
    assert "going on in plain text" in done.stderr and "250 ok" in done.stdout
    assert "starts TLS" not in done.stdout and "Likely cause: the target declines the switch to TLS" in done.stdout


@pytest.mark.slow
def test_a_missing_password_is_named(monkeypatch):
    monkeypatch.delenv("FUZZPROTO_PASSWORD")
    assert "FUZZPROTO_PASSWORD" in refusal("fuzz", mail_capture(), *MAILER)


@pytest.mark.slow
def test_each_connection_of_a_recording_logs_in():
    assert fuzzproto("replay", mail_capture(*SENDER, connections=2), *MAILER, status=0).stdout.count("250 ok") == 2


@pytest.mark.slow
def test_dovecot_takes_the_login_and_refuses_another_password(background, tmp_path, monkeypatch):
    server, client = scram_peers.dovecot(tmp_path / "dovecot"), ScramClient(["SCRAM-SHA-1"], USER, PASSWORD)

    def answer(challenge):
        if challenge.startswith(b"r="):
            client.set_server_first(challenge.decode())
            return client.get_client_final()
        return "" if challenge else client.get_client_first()

    background(*server.command)
    eventually(lambda: is_listening(1143))
    with recording(*RECORDER, "--target", server.url), imaplib.IMAP4("127.0.0.1", 7600) as imap:
        imap.authenticate("SCRAM-SHA-1", answer)
        imap.list()
    assert "INBOX" in fuzzproto("replay", "talk.pcap", "--target", server.url, status=0).stdout
    monkeypatch.setenv("FUZZPROTO_PASSWORD", "another")
    done = fuzzproto("fuzz", "talk.pcap", "--cases", 1, "--timeout", 5, "--target", server.url, status=3)
    assert "wrong password" in done.stdout + done.stderr
    # It delays a refusal by two seconds.
    done = fuzzproto(
        "fuzz", "talk.pcap", "--time", 5, "--timeout", 1, "--out", "hasty", "--target", server.url, status=3
    )
    assert "check the plugin's secret" in done.stdout + done.stderr


@pytest.mark.slow
def test_postgres_takes_a_login_that_was_recorded_with_channel_binding(background, tmp_path):
    secure, plain = scram_peers.postgres(tmp_path / "secure", tls=True), scram_peers.postgres(tmp_path / "plain")
    # The client binds to the certificate, so the recorder has to show the server's.
    talk = postgres_capture(background, secure, "channel_binding=require", "--listen-cert", "secure/localhost.pem")
    assert "p=tls-server-end-point" in fuzzproto("show", talk).stdout
    assert "generate_series" in fuzzproto("replay", talk, *secure.arguments(), status=0).stdout
    result = fuzz(talk, "--cases", 30, *plain.arguments(), status=0)
    assert any("going on in plain text" in warning for warning in result["warnings"])
    assert f"statement: {QUERIES[1]}" in Path("plain/cluster/log").read_text(errors="replace")


@pytest.mark.slow
def test_postgres_takes_the_login_and_refuses_another_password(background, tmp_path, monkeypatch):
    server = scram_peers.postgres(tmp_path / "postgres")
    talk = postgres_capture(background, server, "sslmode=disable")
    fuzzproto("replay", talk, *server.arguments(), status=0)
    oddities = ["--strategy", "library", "--weight", "all=0", "--weight", "odd-scram=1"]
    (row,) = fuzz(talk, *oddities, *server.arguments(), status=0)["heuristics"]
    assert row["outcomes"]["succeeded"] >= 8  # it ignores extensions, once the proof has covered them
    monkeypatch.setenv("FUZZPROTO_PASSWORD", "another")
    done = fuzzproto("fuzz", talk, "--cases", 3, *server.arguments(), status=3)
    assert "wrong password" in done.stdout + done.stderr


@pytest.mark.slow
def test_psql_logs_in_to_the_recorded_server(background, tmp_path):
    talk = postgres_capture(background, scram_peers.postgres(tmp_path / "postgres"), "sslmode=disable")
    client = ["--", *psql("{port}", "sslmode=disable")]
    assert "WIDGET" in fuzzproto("replay", talk, "--listen", "tcp://127.0.0.1:{port}", *client, status=0).stdout
    assert serve(talk, "--cases", 30, *client, status=0)["cases"] == 30


def mutates_a_query(case, flats):
    """Whether it has edits, and all of them lie in the text of a query."""
    places = [(flats[move.leg], *flats[move.leg].extent(edit.token)) for move in case.moves for edit in move.edits]
    return places and all(
        flat.recorded[:1] == b"Q" and start >= 5 and end < len(flat.recorded) for flat, start, end in places
    )


@pytest.mark.long
def test_most_mutated_queries_get_past_the_login_of_postgres(background, tmp_path):
    """A case is matched with its lines in the log by the process id that the server sends after the login."""
    server = scram_peers.postgres(tmp_path / "postgres")
    talk = postgres_capture(background, server, "sslmode=disable")
    assert fuzz(talk, "--time", 60, "--transcripts", *server.arguments(), status=0, timeout=300)["findings"] == []
    statements = re.findall(
        rb"(?m)^(\d+)\|(?:LOG:  statement:|STATEMENT: ) (.*)", Path("postgres/cluster/log").read_bytes()
    )
    reached = {int(process) for process, text in statements if text not in map(str.encode, QUERIES)}
    run, passed = read_run(Path("run")), []
    flats, case_of = [FlatMessage(leg) for leg in run.sessions[0].legs], _case_maker(run)
    for played in played_cases(Path("run")):
        if mutates_a_query(case_of(played.case()), flats):
            answers = b"".join(each.data for each in played.transcript().packets if each.sender is Side.SERVER)
            key = re.search(rb"(?s)K\0\0\0\x0c(.{4})", answers)
            passed.append(bool(key) and int.from_bytes(key[1]) in reached)
    print(f"\n{run.cases} cases, {run.cases / run.seconds:.0f} a second")
    print(f"PostgreSQL logged a changed statement for {sum(passed)} of the {len(passed)} that mutate a query")
    assert len(passed) > 100 and sum(passed) >= 0.8 * len(passed)
