"""The files of a finding reproduce it by themselves."""

import json
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

from fuzzproto.session.model import TransportType
from helpers import LEDGER_TALK as TALK
from helpers import among_harmless, eventually, fuzz, fuzzproto, is_listening, processes_in, session_file
from invented import Protocol
from invented.harness import server_command
from peers import CAPTURES

pytestmark = pytest.mark.usefixtures("network")
LONG = pytest.mark.long
PORTS = count(7500)  # a port may stay taken for a while after its server has died
BARE_PYTHON = [sys.executable, "-I", "-S"]  # sees no installed package


def script(*words):
    command = [*BARE_PYTHON, "run/findings/1/repro.py", *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert "Traceback" not in done.stderr, done.stderr
    return done


@pytest.fixture
def standalone(background):
    """Runs a finding's script against a fresh target. Returns its exit status and the target's output."""

    def run(number, *command):
        port = str(next(PORTS))
        target = background(*[word.replace("{port}", port) for word in command], stderr=subprocess.PIPE, text=True)
        eventually(lambda: is_listening(int(port)))
        done = subprocess.run([*BARE_PYTHON, f"run/findings/{number}/repro.py", port], capture_output=True)
        assert done.stderr == b""
        target.kill()
        return done.returncode, target.communicate()[1]

    assert subprocess.run([*BARE_PYTHON, "-c", "import fuzzproto"], capture_output=True).returncode == 1
    return run


@pytest.mark.slow
def test_each_script_of_the_practice_server_raises_its_own_exception(standalone):
    command = [*BARE_PYTHON, str(CAPTURES.parent / "fuzzproto/practice/server.py"), "{port}"]
    findings = fuzz(CAPTURES / "practice.pcap", "--findings", 6, "--time", 90, "--", *command, timeout=150)["findings"]
    assert len(findings) == 6
    for finding in findings:
        status, output = standalone(finding["id"], *command)
        line = finding["stack"][0]["place"].rpartition(":")[2]
        assert status == 1 and f"line {line}," in output and finding["signature"].split()[0] in output


@pytest.mark.parametrize(
    "words", [["!lock", "hello", "!force"], ["!fuse"], ["!on-close"], pytest.param(["!block"], marks=LONG)], ids=str
)
@pytest.mark.slow
def test_a_script_reproduces_sequences_late_crashes_and_hangs(ledger, standalone, words):
    fuzz(session_file(*TALK), *among_harmless(*words, after=6), "--", ledger, "{port}", status=1)
    assert standalone(1, ledger, "{port}")[0] == 1


@pytest.mark.slow
def test_a_script_sends_datagrams_and_passes_once_the_bug_is_fixed(ledger, standalone):
    Path("once").touch()
    rearm = ["sh", "-c", 'touch once; exec "$@"', "-"]
    recording = session_file(*TALK[1:], transport=TransportType.UDP)
    fuzz(recording, *among_harmless("!once", leg=1), "--", *rearm, ledger, "{port}", "udp", status=1)
    assert standalone(1, *rearm, ledger, "{port}", "udp")[0] == 1
    assert standalone(1, ledger, "{port}", "udp")[0] == 3
    assert script("--", *rearm, ledger, "{port}", "udp").returncode == 1
    assert script("--", ledger, "{port}", "udp").returncode == 0


@pytest.mark.slow
def test_a_script_sees_the_crash_of_a_child_only_if_it_starts_the_server(ledger, standalone):
    """The server ignores SIGCHLD, and goes on answering."""
    fuzz(session_file(*TALK), *among_harmless("!first"), "--", ledger, "{port}", "fork", status=1)
    for address in ([], [next(PORTS)]):
        done = script(*address, "--", ledger, "{port}", "fork")
        assert done.returncode == 1 and "child process or thread that died of signal 11 (SIGSEGV)" in done.stdout
    for mode in ("plain", "thread", "daemon"):
        assert "SIGSEGV" in script("--", "sh", "-c", '"$@"; exit', "-", ledger, "{port}", mode).stdout
    assert standalone(1, ledger, "{port}", "fork")[0] == 3
    assert script("--", "./absent", "{port}").returncode == script("--", "false", "{port}").returncode == 2
    assert script().returncode == 2
    eventually(lambda: not processes_in(Path.cwd()))


@pytest.mark.slow
def test_a_script_tries_again_for_a_crash_that_comes_and_goes(ledger):
    fuzz(session_file(*TALK), *among_harmless("!race"), "--", ledger, "{port}", "fork", status=1)
    Path("tossed").mkdir(exist_ok=True)  # so the first try passes
    done = script("--", ledger, "{port}", "fork")
    assert done.returncode == 1 and done.stdout.startswith("Tried 2 times.")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("word", "status", "said"),
    [
        ("!warn", 1, "reported a failure"),
        ("!spin", 1, "still busy"),
        ("!hog", 3, "cannot tell"),
        ("ROOM 7", 3, "cannot tell"),
    ],
)
def test_a_script_sees_a_failure_that_the_server_survives_or_says_that_it_cannot(ledger, word, status, said):
    patterns = ["--log-pattern", r"PANIC: table \d+", "--reply-pattern", "^200 res.*"]
    fuzz(session_file(*TALK), *among_harmless(word), *patterns, "--", ledger, "{port}", "fork", status=1)
    done = script("--", ledger, "{port}", "fork")
    assert done.returncode == status and said in done.stdout


@pytest.mark.slow
def test_a_script_does_not_vouch_for_a_server_that_its_command_did_not_start(ledger, background):
    fuzz(session_file(*TALK), *among_harmless("!first"), "--", ledger, "{port}", "fork", status=1)
    port = next(PORTS)
    background("sh", "-c", 'until [ -e asked ]; do sleep 0.02; done; exec "$@"', "-", ledger, port, "fork")
    done = script(port, "--", "sh", "-c", "touch asked; exec sleep 60")
    assert done.returncode == 3 and "not among the processes" in done.stdout


def with_ticket_and_checksum(wanted):
    protocols = map(Protocol, range(40))
    return [each.seed for each in protocols if each.frame.checksum and each.ticket_size and not each.is_udp][:wanted]


def with_ticket_inside(feature):
    protocols = (Protocol(seed, rich=True) for seed in range(400))
    return next(each.seed for each in protocols if feature in each.features and each.ticket_size and not each.is_udp)


@pytest.mark.parametrize(
    ("seed", "feature"),
    [
        *(pytest.param(seed, None, marks=[LONG] * (at > 0)) for at, seed in enumerate(with_ticket_and_checksum(10))),
        pytest.param(None, "hdlc", marks=pytest.mark.slow),
        *(pytest.param(None, feature, marks=[LONG]) for feature in ("blocks", "base64-of-gzip")),
    ],
)
def test_every_file_follows_fresh_tickets_and_checksums(standalone, seed, feature):
    protocol = Protocol(with_ticket_inside(feature), rich=True) if feature else Protocol(seed)
    turns, command = protocol.conversation(), server_command(protocol)
    (finding,) = fuzz(session_file(*turns), "--findings", 1, "--time", 60, "--", *command, status=1)["findings"]
    assert "crashes from" in finding["cause"]

    assert standalone(1, *command)[0] == 1
    assert "SIGABRT" in fuzzproto("replay", "run/findings/1/session.yaml", "--", *command, status=1).stdout
    shown = json.loads(fuzzproto("show", "run/findings/1/traffic.pcap", "--json").stdout)["sessions"][0]["legs"]
    assert [leg["from"] for leg in shown] == ["client", "server"] * protocol.planted[0] + ["client"]
    assert feature or len(shown[-1]["hex"]) // 2 >= len(turns[2 * protocol.planted[0]][1:]) + 40
    written = Path("run/findings/1/report.md").read_text()
    assert "crashes from" in written and "python3 repro.py tcp://" in written
