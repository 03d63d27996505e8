"""Targets that fuzzproto does not start itself: behind an agent, and devices."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from fuzzproto.session.model import TransportType
from helpers import LEDGER_TALK as TALK
from helpers import SCRIPTED, among_harmless, eventually, fuzz, fuzzproto, is_listening, refusal, report, session_file

pytestmark = pytest.mark.usefixtures("network")
SECRET = "a secret for this test alone"
AGENT = "tls://10.77.0.2:7000"
DEVICE = ["--target", "tcp://127.0.0.1:7401"]


@pytest.fixture
def far_host(background):
    """A second network namespace at the other end of a veth pair. Gives the words that run a command in it."""
    holder = background("unshare", "-n", "sleep", 300)
    eventually(lambda: Path(f"/proc/{holder.pid}/ns/net").readlink() != Path("/proc/self/ns/net").readlink())
    there = ["nsenter", "-n", "-t", str(holder.pid)]
    subprocess.run(f"ip link add near type veth peer name far netns {holder.pid}".split(), check=True)
    for where, end, address in (([], "near", "10.77.0.1/24"), (there, "far", "10.77.0.2/24")):
        script = f"address add {address} dev {end}\nlink set {end} up\nlink set lo up\n"
        subprocess.run([*where, "ip", "-batch", "-"], input=script, text=True, check=True)
    yield there
    subprocess.run(["ip", "link", "delete", "near"], check=True)


@pytest.fixture
def agent(far_host, background, ledger, monkeypatch):
    monkeypatch.setenv("FUZZPROTO_SECRET", SECRET)
    target = ["sh", "-c", 'env > environment; exec "$@"', "-", ledger, "{port}", "everywhere"]
    process = background(*far_host, "fuzzproto", "agent", "--listen", AGENT, "--", *target, stderr=subprocess.PIPE)
    assert b"Waiting" in process.stderr.readline()
    return process


def test_an_agent_in_another_network_relays_failures_and_stacks(agent):
    result = fuzz(session_file(*TALK), "--cases", 200, "--agent", AGENT, status=1)
    assert sorted(finding["signature"].split(" (")[0] for finding in result["findings"]) == [
        "SIGABRT in answer",
        "SIGSEGV in answer",
    ]
    assert result["target"].startswith("tcp://10.77.0.2:") and all(finding["reduced"] for finding in result["findings"])
    assert "2 of 2" in fuzzproto("repro", "run", "--agent", AGENT, status=1).stdout
    assert SECRET not in Path("environment").read_text() and SECRET.encode() not in Path("run/run.db").read_bytes()


def test_a_wrong_secret_is_refused_and_starts_nothing(agent):
    Path("secret").write_text("not the secret of this agent\n")
    assert "different secret" in refusal("fuzz", session_file(*TALK), "--agent", AGENT, "--secret-file", "secret")
    assert b"Refused 10.77.0.1" in agent.stderr.readline()
    # A client that does not care who the agent is must not get in either.
    careless = ["openssl", "s_client", "-quiet", "-connect", AGENT.removeprefix("tls://")]
    subprocess.run(careless, input=b'["hello", 1]\n["launch", false, null, false]\n', capture_output=True, timeout=20)
    assert b"Refused 10.77.0.1" in agent.stderr.readline() and not Path("environment").exists()

    Path("secret").write_bytes(f"\ufeff{SECRET}\r\n".encode())
    fuzzproto("replay", "session.yaml", "--agent", AGENT, "--secret-file", "secret", status=0)


def test_an_agent_needs_a_secret_and_takes_no_command_from_the_fuzzer(monkeypatch):
    monkeypatch.delenv("FUZZPROTO_SECRET", raising=False)
    assert "secret" in refusal("agent", "--listen", "tls://127.0.0.1:7000", "--", "true")
    monkeypatch.setenv("FUZZPROTO_SECRET", SECRET)
    assert "command" in refusal("fuzz", session_file(*TALK), "--agent", "tls://127.0.0.1:7000", "--", "true")


@pytest.mark.parametrize("transport", [TransportType.TCP, TransportType.UDP])
@pytest.mark.slow
def test_a_running_target_is_probed_and_waited_for(ledger, background, transport):
    background("sh", "-c", f"while :; do {ledger} 7401 {transport}; sleep 0.1; done", stderr=subprocess.DEVNULL)
    eventually(lambda: is_listening(7401))
    udp = transport is TransportType.UDP
    recording = session_file(*(b">TOTAL\n", b">NAME bob\n", b"<200 zero\n") if udp else TALK, transport=transport)
    result = fuzz(recording, *among_harmless("!first"), "--target", f"{transport}://127.0.0.1:7401", status=1)
    (finding,) = result["findings"]
    assert (finding["kind"], finding["case"], result["cases"]) == ("crash", 4, 7)


@pytest.fixture
def device(background):
    """Boots a command with its console in a file, and gives the option that reboots it."""

    def boot(*command):
        os.mkfifo("button")
        loop = 'while :; do "$@" >> console 2>&1 & echo $! > pid; cat button; kill -KILL $!; wait; echo > off; done'
        os.mkfifo("off")
        background("sh", "-c", loop, "-", *command, stderr=subprocess.DEVNULL)
        eventually(lambda: is_listening(7401))
        return ["--restart", "sh -c ': > button; cat off'"]

    return boot


def test_a_device_is_restarted_and_its_log_is_followed(ledger, device):
    watching = [*device(ledger, 7401), "--log", "console", "--log-pattern", "PANIC"]
    result = fuzz(session_file(*TALK), *among_harmless("!warn", "hello", "!first"), *DEVICE, *watching, status=1)
    assert [(finding["kind"], finding["case"]) for finding in result["findings"]] == [("error", 4), ("crash", 6)]

    moment, _, line = Path("run/target.log").read_text().splitlines()[0].partition(" ")
    assert line.startswith("PANIC")
    assert "!warn" in fuzzproto("report", "run", "--at", moment, status=0).stdout
    around = json.loads(fuzzproto("report", "run", "--at", moment.partition("T")[2][:8], "--json").stdout)
    assert 4 in [case["number"] for case in around["sent"]]
    assert "cannot read the time" in refusal("report", "run", "--at", "teatime")


@pytest.mark.slow
def test_a_health_check_sees_what_the_protocol_does_not_show(device):
    watching = [*device(*SCRIPTED, "plain", 7401), "--health", "sh -c '! test -e sick-$(cat pid)'"]
    result = fuzz(session_file(b">PING\n", b"<200 PONG\n"), *among_harmless("!sicken", leg=1), *DEVICE, *watching)
    (finding,) = result["findings"]
    assert (finding["signature"].startswith("failed its health check"), finding["case"]) == (True, 4)
    assert "would pass unseen; give --health" in refusal("repro", "run", *DEVICE)


@pytest.mark.slow
def test_triage_finishes_what_a_target_that_stayed_down_left_undone(ledger, background):
    background(ledger, 7401)
    eventually(lambda: is_listening(7401))
    words = ["fuzz", session_file(*TALK), *among_harmless("!first"), "--out", "run", *DEVICE]
    process = background("fuzzproto", *words, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True)
    assert any("to come back" in line for line in process.stderr)
    process.terminate()
    assert process.wait(20) == 2
    assert "!first" in report()["unconfirmed"][0]["cause"]

    fuzzproto("triage", "run", "--", ledger, "{port}", status=1)
    (finding,) = report()["findings"]
    assert (finding["reduced"], len(finding["cases"]), report()["unconfirmed"]) == (True, 1, [])
    assert Path("run/findings/1/repro.py").exists()
