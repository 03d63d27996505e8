"""What must work without Linux, with its modules and calls hidden; and machines that forbid namespaces."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from fuzzproto.process.namespace_limits import namespace_remedy
from helpers import TARGETS, eventually, fuzz, fuzzproto, is_listening, refusal, report, session_file, slow
from recorder import recording

URL = "tcp://127.0.0.1:7300"
TALK = (b"<220 teller\n", b">LOGIN alice\n", b"<230 welcome\n", b">PRICE tea\n", b"<213 four\n")


@pytest.fixture(params=["win32", *slow("darwin")])
def imitate(request, monkeypatch, network):
    def begin():
        monkeypatch.setenv("IMITATED", request.param)
        monkeypatch.setenv("PYTHONPATH", str(TARGETS.parent / "imitation"), prepend=os.pathsep)

    return begin


def test_a_running_target_is_recorded_fuzzed_and_reported(imitate, background):
    background("sh", "-c", f"while :; do {sys.executable} -I -S {TARGETS / 'teller.py'} first 7300; done")
    eventually(lambda: is_listening(7300))
    imitate()
    proxy = recording("--listen", "tcp://127.0.0.1:7301", "--target", URL, "--out", "talk.pcap")
    with proxy, socket.create_connection(("127.0.0.1", 7301)) as client:
        for message in TALK:
            client.sendall(message[1:]) if message.startswith(b">") else client.recv(99)
    assert "PRICE tea" in fuzzproto("show", "talk.pcap", "--flow", 1, status=0).stdout
    Path("log").touch()
    options = ("--target", URL, "--health", "true", "--log", "log", "--findings", 1, "--time", 30)
    (found,) = fuzz("talk.pcap", *options, status=1)["findings"]
    assert found["kind"] == "crash"
    fuzzproto("report", "run", "--html", "page.html", "--junit", "junit.xml", "--sarif", "run.sarif", status=1)
    assert "needs Linux" in refusal("fuzz", "talk.pcap", "--", "server", "{port}")


def test_ctrl_c_ends_a_run_with_its_summary(imitate, background):
    background(sys.executable, TARGETS / "teller.py", "plain", 7300)
    eventually(lambda: is_listening(7300))
    imitate()
    run = background(
        "fuzzproto", "fuzz", session_file(*TALK), "--target", URL, "--out", "run", stderr=subprocess.DEVNULL
    )
    eventually(lambda: Path("run/run.db").exists() and report()["cases"])
    run.send_signal(signal.SIGINT)
    assert run.wait(20) == 0 and report()["ended"] == "interrupted"


def test_ctrl_c_during_the_first_imports_is_one_line(monkeypatch, tmp_path):
    (tmp_path / "click.py").write_text("raise KeyboardInterrupt")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert refusal("--help") == "error: interrupted\n"


@pytest.mark.parametrize(
    ("path", "content", "remedy"),
    [
        ("proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n", "apparmor_restrict_unprivileged_userns=0"),
        ("proc/sys/kernel/apparmor_restrict_unprivileged_userns", "0\n", "It needs root"),
        ("proc/sys/user/max_user_namespaces", "0\n", "user.max_user_namespaces=1000"),
        (".dockerenv", "", "--security-opt seccomp=unconfined"),
    ],
)
def test_what_forbids_namespaces_is_named(path, content, remedy, tmp_path):
    (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / path).write_text(content)
    assert remedy in namespace_remedy(tmp_path)
