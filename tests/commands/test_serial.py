"""Serial lines: a pseudo-terminal of fuzzproto's own, and a cable that socat makes."""

import fcntl
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from conftest import compiled
from helpers import eventually, fixed, fuzz, fuzzproto, refusal, report, serve, session_file

pytestmark = pytest.mark.usefixtures("network")
TALK = (b">M\0\4PING", b"<m\0\4pong", b">M\0\x08NAME bob", b"<m\0\5hello")
HALF, PING = 'leg: 3, hex: "4d01f0414141"', 'leg: 1, hex: "4d000450494e47"'


@pytest.fixture(scope="module")
def meter(tmp_path_factory):
    return compiled(tmp_path_factory, "meter")


@pytest.fixture
def cable(background):
    background("socat", "pty,rawer,link=device", "pty,rawer,link=host")
    eventually(lambda: Path("host").exists() and Path("device").exists())
    return f"serial://{Path('host').absolute()}?baud=115200"


def script(*words, bare=True):
    command = [sys.executable, *(["-I", "-S"] if bare else []), "run/findings/1/repro.py", *words]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def test_a_planted_fault_is_found_reduced_and_reproduced(meter, cable):
    command = ["--", meter, "timer", "{pty}"]
    (finding,) = fuzz(session_file(*TALK), "--findings", 1, "--time", 60, *command, status=1)["findings"]
    assert "SIGSEGV" in finding["signature"] and "201" in finding["cause"]
    fuzzproto("repro", "run", *command, status=1)
    assert script(*command).returncode == 1
    assert script(cable, "--", meter, "timer", "device", bare=False).returncode == 1
    assert "pyserial" in script(cable).stderr


@pytest.mark.parametrize("habit", ["timer", "stuck"])
def test_half_a_message_neither_blinds_the_next_case_nor_passes_for_a_hang(meter, habit):
    result = fuzz(session_file(*TALK), *fixed(HALF, PING, HALF, PING), "--", meter, habit, "{pty}", status=0)
    assert (result["outcomes"]["unanswered"], result["outcomes"]["succeeded"], result["unconfirmed"]) == (2, 2, [])


def test_a_backlog_does_not_either(meter):
    cases = fixed("leg: 3, text: x, size: 8000", PING)
    result = fuzz(session_file(*TALK), *cases, "--", meter, "slow", "{pty}", status=0)
    assert (result["outcomes"]["succeeded"], result["unconfirmed"]) == (1, [])


@pytest.mark.slow
def test_a_target_that_stops_reading_has_hung(meter):
    cases = fixed(PING, 'leg: 3, hex: "4d00044c4f434b"', PING)
    (finding,) = fuzz(session_file(*TALK), *cases, "--", meter, "timer", "{pty}", status=1)["findings"]
    assert finding["kind"] == "hang" and script("--", meter, "timer", "{pty}").returncode == 1


@pytest.mark.parametrize("habit", ["timer", pytest.param("stuck", marks=pytest.mark.slow)])
def test_a_running_device_is_brought_back_in_step(meter, cable, background, habit):
    background(meter, habit, "device")
    result = fuzz(session_file(*TALK), *fixed(HALF, PING), "--target", cable, status=0)
    assert (result["outcomes"]["unanswered"], result["outcomes"]["succeeded"], result["unconfirmed"]) == (1, 1, [])


def test_a_value_that_would_take_too_long_on_the_line_is_not_sent(meter, cable, background):
    background(meter, "timer", "device")
    cases, slow_line = fixed("leg: 3, text: x, size: 3000"), cable.replace("115200", "9600")
    assert "too large" in refusal("fuzz", session_file(*TALK), *cases, "--target", slow_line)


@pytest.mark.slow
def test_a_client_on_a_line(meter):
    command = ["--", meter, "client", "{pty}"]
    (finding,) = serve(session_file(*TALK[:2]), "--findings", 1, "--time", 60, *command, status=1)["findings"]
    assert "SIGSEGV" in finding["signature"] and script("serial://{pty}", *command).returncode == 1


def test_recording_between_a_pseudo_terminal_and_a_port(meter, cable, background):
    background(meter, "timer", "device")
    words = ["fuzzproto", "record", "--listen", "serial://{pty}", "--target", cable, "--out", "talk.yaml"]
    recorder = background(*words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    subprocess.run([meter, "client", re.search(r"/dev/pts/\d+", recorder.stdout.readline())[0]], check=True, timeout=9)
    recorder.send_signal(signal.SIGINT)
    assert recorder.wait(20) == 0
    fuzzproto("replay", "talk.yaml", "--target", cable, status=0)


@pytest.mark.slow
def test_jobs_and_resuming(meter):
    command = ["--", meter, "timer", "{pty}"]
    fuzz(session_file(*TALK[:2]), "--cases", 20, "--jobs", 2, *command, status=0)
    done = fuzzproto("fuzz", "--out", "run", "--resume", "--cases", 40, *command, status=0)
    assert report()["cases"] >= 40 and "other cases" not in done.stderr


@pytest.mark.slow
def test_each_trouble_with_the_device_is_named(cable):

    recording = session_file(*TALK)
    assert "no such device" in refusal("replay", recording, "--target", "serial://missing")
    assert "not a serial port" in refusal("replay", recording, "--target", f"serial://{recording}")
    with os.fdopen(os.open("host", os.O_RDWR | os.O_NOCTTY), "rb") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert "busy" in refusal("replay", recording, "--target", cable)
