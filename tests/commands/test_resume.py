"""A run survives whatever stops it."""

import json
import os
import signal
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path
from random import Random

import pytest

import fuzzproto as api
from fuzzproto.session.model import Side
from fuzzproto.store.reader import sent_case
from helpers import LEDGER_TALK as TALK
from helpers import SCRIPTED, eventually, fuzz, fuzzproto, processes_in, refusal, report, session_file, slow

pytestmark = pytest.mark.usefixtures("network")
PING = (b">PING\n", b"<200 PONG\n")
PLAIN = ["--", *SCRIPTED, "plain", "{port}"]
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}


def stored():
    if not Path("run/run.db").exists():
        return 0, {}
    run = api.read_report("run")
    return run.cases, {finding.id: finding.signature for finding in run.findings}


@pytest.mark.parametrize("kills", [2, *slow(20)])
def test_a_run_killed_at_random_moments_resumes_each_time(kills, ledger, background, tmp_path):
    words = ["fuzz", session_file(*TALK), "--out", "run", "--resume", "--seed", 1]
    command = ["--", ledger, "{port}", "fork"]
    moments, cases, findings, announced = Random(4), 0, {}, set()
    for _ in range(kills):
        process = background("fuzzproto", *words, "--time", 60, *command, **QUIET)
        if moments.random() < 0.8:  # the others strike while it starts
            assert any("Ctrl-C" in line for line in process.stderr)
        time.sleep(moments.uniform(0, 1.2))
        assert process.poll() is None
        moments.choice([os.kill, os.killpg])(process.pid, signal.SIGKILL)
        told = process.communicate()[1]
        eventually(lambda: not processes_in(tmp_path))
        cases_now, findings_now = stored()
        assert cases_now >= cases and findings_now.items() >= findings.items()
        announced |= {int(line.split()[1][:-1]) for line in told.splitlines() if line.startswith("Finding ")}
        assert announced <= set(findings_now)
        cases, findings = cases_now, findings_now

    fuzzproto(*words, "--cases", cases + 300, *command, status=1)
    assert stored()[1].items() >= findings.items() and len(stored()[1]) == 2
    assert "2 of 2" in fuzzproto("repro", "run", *command, status=1).stdout
    assert all(len(list(folder.iterdir())) == 4 for folder in Path("run/findings").iterdir())
    with closing(sqlite3.connect("run/run.db")) as database:
        batches = database.execute("SELECT first_case, length(outcomes) FROM batches ORDER BY rowid").fetchall()
    assert [first for first, _ in batches[1:]] == [first + size for first, size in batches[:-1]]


def test_a_resumed_blind_run_plays_the_cases_that_an_unbroken_one_would():
    def sent(folder):
        transcripts = (transcript for _, transcript in (sent_case(Path(folder), number) for number in range(200)))
        return [b"".join(entry.data for entry in each if entry.sender is Side.CLIENT) for each in transcripts]

    blind = ["--feedback", "none", "--transcripts", *PLAIN]
    fuzz(session_file(*PING), "--cases", 200, *blind)
    fuzzproto("fuzz", "session.yaml", "--out", "parts", "--seed", 1, "--cases", 77, *blind, status=0)
    Path("session.yaml").unlink()
    fuzzproto("fuzz", "--out", "parts", "--resume", "--cases", 200, *blind, status=0)
    assert sent("parts") == sent("run") and len(set(sent("run"))) > 150
    assert "another --seed" in refusal("fuzz", "--out", "parts", "--resume", "--seed", 2, *PLAIN)


@pytest.mark.slow
def test_a_second_process_is_refused_but_may_read(background):
    process = background("fuzzproto", "fuzz", session_file(*PING), "--out", "run", "--time", 60, *PLAIN, **QUIET)
    assert any("Ctrl-C" in line for line in process.stderr)
    for words in (["fuzz", "session.yaml", "--out", "run"], ["fuzz", "--out", "run", "--resume"], ["triage", "run"]):
        assert "another fuzzproto is working" in refusal(*words, *PLAIN)
    assert eventually(lambda: report()["cases"]) and process.poll() is None
    assert 'http-equiv="refresh"' in Path("run/report.html").read_text()


@pytest.mark.slow
def test_a_full_disk_stops_the_run_with_its_findings_intact(ledger, background):
    Path("disk").mkdir()
    holder = background("unshare", "-m", "sh", "-c", "mount -t tmpfs -o size=8m none disk && exec sleep 100")
    disk = Path(f"/proc/{holder.pid}/cwd/disk")
    eventually(disk.is_mount)
    inside = ["nsenter", "-m", "-w", "-t", str(holder.pid), "fuzzproto"]
    words = [*inside, "fuzz", session_file(*TALK), "--out", "disk/run", "--resume", "--transcripts"]

    def result():
        return json.loads(subprocess.run([*inside, "report", "disk/run", "--json"], capture_output=True).stdout)

    process = background(*words, "--time", 60, "--", ledger, "{port}", **QUIET)
    assert any(line.startswith("Finding 2") for line in process.stderr)
    subprocess.run(["dd", "if=/dev/zero", f"of={disk}/filler", "bs=4k"], capture_output=True)
    assert "the disk is full" in process.communicate(timeout=60)[1] and process.returncode == 2
    before = result()
    assert len(before["findings"]) == 2

    (disk / "filler").unlink()
    more = ["--cases", str(before["cases"] + 50), "--", ledger, "{port}"]
    assert subprocess.run([*words, *more], capture_output=True).returncode == 1
    assert (result()["cases"], len(result()["findings"])) == (before["cases"] + 50, 2)


def test_transcripts_are_kept_on_request():
    fuzz(session_file(*PING), "--cases", 20, "--transcripts", "--feedback", "none", *PLAIN)
    assert '1 <- "500 what' in fuzzproto("report", "run", "--case", 1, status=0).stdout
    assert "no case 21" in refusal("report", "run", "--case", 21)
