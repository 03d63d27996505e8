"""Starting, stopping and cleaning up."""

import os
import pty
import signal
import socket
import sqlite3
import stat
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import pytest

from helpers import SCRIPTED, eventually, fuzz, fuzzproto, processes_in, refusal, report, session_file
from peers import CAPTURES

pytestmark = pytest.mark.usefixtures("network")
PING = (b">PING\n", b"<200 PONG\n")
PLAIN = ["--", *SCRIPTED, "plain", "{port}"]


def start(*words):
    process = subprocess.Popen(
        ["fuzzproto", "fuzz", session_file(*PING), "--out", "run", "--time", "60", *words],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    assert any("Ctrl-C" in line for line in process.stderr)
    eventually(lambda: report()["cases"])
    return process


def test_the_demo_finds_every_defect():
    assert "6 findings" in fuzzproto("demo", status=0).stdout


def test_ctrl_c_ends_with_the_summary(tmp_path):
    with start(*PLAIN) as process:
        os.killpg(process.pid, signal.SIGINT)
        assert "interrupted" in process.communicate(timeout=20)[0] and process.returncode == 0
    assert report()["ended"] == "interrupted" and processes_in(tmp_path) == []


@pytest.mark.parametrize("options", [[], ["--no-trace"]])
def test_nothing_is_left_behind_when_fuzzproto_is_killed(tmp_path, options):
    wrapper = ["--", "sh", "-c", 'setsid sleep 100 & "$@"', "-", *PLAIN[1:]]
    with start(*options, *wrapper) as process:
        assert len(processes_in(tmp_path)) == 6
        os.killpg(process.pid, signal.SIGKILL)
    eventually(lambda: not processes_in(tmp_path))
    assert report()["ended"] is None


def test_isolation_gives_the_target_its_own_network_even_without_privileges():
    command = ["--", "sh", "-c", 'readlink /proc/self/ns/net > namespace; exec "$@"', "-", *SCRIPTED, "plain", "80"]
    words = ["fuzzproto", "replay", session_file(*PING), "--isolate", "--target", "tcp://127.0.0.1:80", *command]
    subprocess.run(["unshare", "--map-user=1234", "--map-group=1234", *words], check=True)
    assert Path("namespace").read_text().strip() != str(Path("/proc/self/ns/net").readlink())


def test_the_same_seed_sends_the_same_bytes():
    logs = []
    for folder, seed in (("a", 5), ("b", 5), ("c", 6)):
        options = ["--strategy", "random", "--weight", "all=0", "--weight", "random-bytes=1", "--cases", 50]
        fuzzproto("fuzz", session_file(*PING), *options, "--seed", seed, "--out", folder, *PLAIN, status=0)
        logs.append([line for line in Path("heard").read_text().splitlines() if line != str(PING[0][1:])])
        Path("heard").unlink()
    assert logs[0] == logs[1] != logs[2]


def test_the_run_is_private_versioned_and_never_overwritten():
    assert fuzz(session_file(*PING), "--cases", 50, *PLAIN)["cases"] == 50
    assert [stat.S_IMODE(Path(name).stat().st_mode) for name in ("run", "run/run.db")] == [0o700, 0o600]
    assert "never overwritten" in refusal("fuzz", "session.yaml", "--out", "run", *PLAIN)
    assert "no finding 3" in refusal("repro", "run", 3, *PLAIN)
    with closing(sqlite3.connect("run/run.db")) as database:
        assert database.execute("SELECT sum(length(outcomes)) FROM batches").fetchone() == (50,)
        database.execute("PRAGMA user_version = 99")
    assert "upgrade fuzzproto" in refusal("report", "run")


def test_a_terminal_gets_a_live_table():
    screen, terminal = pty.openpty()
    words = ["fuzzproto", "fuzz", session_file(*PING), "--time", "2", *PLAIN]
    shown = b""
    with subprocess.Popen(words, stderr=terminal, stdout=subprocess.DEVNULL, env={**os.environ, "TERM": "xterm"}):
        os.close(terminal)
        with suppress(OSError):
            while data := os.read(screen, 65536):
                shown += data
    assert all(word in shown for word in (b"cases/s", b"left", b"succeeded", b"\x1b["))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "Addresses in a recording are never used"),
        (["--", "true"], "where will the target listen"),
        (["--", "./absent", "{port}"], "cannot run './absent': No such file"),
        (["--", "sh", "-c", "echo bad config; exit 4", "{port}"], "exit status 4 before it listened"),
        (["--target", "tcp://127.0.0.1:7499"], "connection refused"),
        pytest.param(["--target", "udp://127.0.0.1:7499"], "connection refused", marks=pytest.mark.slow),
        pytest.param(["--target", "unix://absent"], "cannot connect", marks=pytest.mark.slow),
        (["--target", "tcp://127.0.0.1:7499", "--isolate"], "give the target's command"),
        pytest.param(
            ["--target", "tcp://127.0.0.1:7499", "--source", "10.9.9.9"], "--source must be", marks=pytest.mark.slow
        ),
        (["--time", "nan", *PLAIN], "above zero"),
        pytest.param(["--weight", "nope=1", *PLAIN], "long-run", marks=pytest.mark.slow),
        pytest.param(
            ["--weight", "all=0", "--strategy", "library", "--timeout", "0.05", *PLAIN],
            "no case to try",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_job_that_cannot_start_names_the_cause(words, message):
    assert message in refusal("fuzz", CAPTURES / "http.pcap", *words)


def test_a_port_that_someone_else_holds_is_left_alone():
    with socket.create_server(("127.0.0.1", 7498)) as other:
        other.setblocking(False)
        assert "already listens" in refusal(
            "fuzz", session_file(*PING), "--target", "tcp://127.0.0.1:7498", "--", "true"
        )
        with pytest.raises(BlockingIOError):
            other.accept()
