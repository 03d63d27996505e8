"""Runs with --solve, against checks that mutation cannot guess."""

import shutil
import zlib
from pathlib import Path

import pytest

import peers
from conftest import compiled
from fuzzproto.session.model import TransportType
from helpers import fuzz, fuzzproto, processes_in, refusal, report, session_file

pytestmark = pytest.mark.usefixtures("network")
FIELDS = bytes.fromhex("9e01c4d2 e71300b5 06") + b"1000001"
TICKET = bytes.fromhex("c1f39a8e")


def frame(sender, kind, payload):
    head = bytes([kind, len(payload)]) + payload
    return sender + head + zlib.crc32(head).to_bytes(4)


LOGIN = frame(b">", 1, b"alice:sesame")
TALK = (LOGIN, frame(b"<", 0x81, TICKET), frame(b">", 2, TICKET + FIELDS), frame(b"<", 0x82, b"shut"))
CLIENT_TALK = (LOGIN, frame(b"<", 0x81, FIELDS))


@pytest.fixture(scope="session")
def safe(tmp_path_factory):
    return compiled(tmp_path_factory, "safe")


def run(program, fault, how, *options, status):
    shutil.rmtree("run", ignore_errors=True)
    talk = CLIENT_TALK if how == "client" else TALK
    session = session_file(*talk, transport=TransportType.UDP if how == "udp" else TransportType.TCP)
    job = "serve" if how == "client" else "fuzz"
    return fuzz(session, "--findings", 1, *options, "--", program, "{port}", fault, how, status=status, job=job)


def solved(program, fault, how="tcp", *options, seconds=60):
    summary = run(program, fault, how, "--solve", "--time", seconds, *options, status=1)
    (found,) = summary["findings"]
    assert found["stack"][0]["function"] == fault and summary["solver"]["findings"] == [found["id"]]
    return summary


def test_a_solution_is_reported_and_reproduces(safe):
    solver_stats = solved(safe, "nested")["solver"]
    assert solver_stats["tried"] >= solver_stats["solved"] >= solver_stats["confirmed"] >= 2
    assert not processes_in(Path.cwd())
    assert "confirmed; it found finding 1" in fuzzproto("report", "run").stdout
    assert "confirmed; it found finding 1" in Path("run/report.html").read_text()
    fuzzproto("repro", "run", 1, "--", safe, "{port}", "nested", status=1)


@pytest.mark.parametrize(("fault", "how"), [("detour", "fork"), ("plain", "client")])
@pytest.mark.slow
def test_it_follows_other_kinds_of_target(safe, fault, how):
    solved(safe, fault, how)


@pytest.mark.slow
def test_a_crash_of_the_solver_costs_one_attempt(safe):
    assert solved(safe, "plain", "kill-once", "--rate", 50)["solver"]["lost"] >= 1


@pytest.mark.slow
def test_the_run_goes_on_when_every_attempt_is_lost(safe):
    options = ["--solve", "--out", "run", "--time", 25, "--feedback", "blocks"]
    done = fuzzproto("fuzz", session_file(*TALK), *options, "--", safe, "{port}", "plain", "kill-always", status=0)
    assert "goes on without the solver" in done.stderr and report()["ended"] == "time"


@pytest.mark.slow
def test_a_real_server_gets_further(tmp_path):
    peer = peers.dnsmasq(tmp_path)
    options = ["--solve", "--feedback", "none", "--rate", 50, "--time", 20]
    solver_stats = fuzz(peer.capture, *options, *peer.arguments(), status=0)["solver"]
    assert solver_stats["confirmed"] >= 3 and not solver_stats["lost"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "how"), [("nested", "tcp"), ("login", "tcp"), ("loop", "tcp"), ("plain", "udp"), ("plain", "client")]
)
def test_the_same_time_is_not_enough_without_it(safe, fault, how):
    solved(safe, fault, how, "--feedback", "blocks", seconds=15)
    assert run(safe, fault, how, "--feedback", "blocks", "--time", 15, status=0)["cases"] > 100


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "how"),
    [("digits", "tcp"), ("word", "tcp"), ("plain", "threads"), ("login", "stdio"), ("loop", "bytewise")],
)
def test_it_follows_the_library_and_any_way_of_reading(safe, fault, how):
    solved(safe, fault, how, "--feedback", "none", "--rate", 20)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("compiler", "flag"), [("cc", "-O2"), ("cc", "-no-pie"), ("cc", "-fsanitize=address"), ("afl-cc", "-O1")]
)
def test_it_needs_no_special_build(tmp_path_factory, compiler, flag):
    summary = run(
        compiled(tmp_path_factory, "safe", flag, compiler=compiler), "nested", "tcp", "--solve", "--time", 60, status=1
    )
    assert summary["solver"]["findings"] == [1]


@pytest.mark.slow
def test_it_works_beside_jobs_on_a_fixed_port_and_after_a_resume(safe):
    target = ["--jobs", 2, "--target", "tcp://127.0.0.1:7000", "--", safe, 7000]
    fuzz(session_file(*TALK), "--solve", "--cases", 50, *target, "nested", status=0)
    fuzzproto("fuzz", "--out", "run", "--resume", "--findings", 1, "--time", 60, *target, "nested", status=1)
    assert report()["solver"]["findings"] == [1]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--target tcp://127.0.0.1:1", "give its command"),
        ("--no-trace -- true {port}", "ptrace"),
        ("--target tls://127.0.0.1:{port} -- true", "through TLS"),
        ("--target unix:///nowhere -- true", "second copy"),
    ],
)
def test_what_cannot_be_followed_is_refused(words, cause):
    assert cause in refusal("fuzz", session_file(*TALK), "--solve", *words.split())
