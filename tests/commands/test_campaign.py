"""Campaigns, on a local cluster and on one in several network namespaces."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import pytest

import peers
from fuzzproto.api.runs import plan_of
from fuzzproto.mutate.plan import Plan
from fuzzproto.mutate.sites import Seeds
from fuzzproto.store.reader import played_cases, read_run
from helpers import GAUGE_TALK, LEDGER_TALK, eventually, fuzzproto, processes_in, refusal, report, session_file

pytestmark = pytest.mark.usefixtures("network")
DOCS = Path(__file__).parents[2] / "docs"
TALK = (b">MODE a\n", b"<210 plain\n")


def campaign_file(command, talk=TALK, **keys):
    settings = {"version": 1, "inputs": session_file(*talk), "command": command, "seed": 1, **keys}
    Path("team.yaml").write_text(json.dumps(settings))
    return "team.yaml"


def query(text, folder="run"):
    with closing(sqlite3.connect(f"file:{folder}/run.db?mode=rw", uri=True, timeout=30)) as database:
        return database.execute(text).fetchall()


def cases_so_far(least=1):
    with suppress(sqlite3.Error):
        return dict(query(f"SELECT engine, sum(cases) FROM work GROUP BY engine HAVING sum(cases) >= {least}"))
    return {}


def assert_each_planned_case_ran_once():
    run = read_run(Path("run"))
    plan = Plan(Seeds(run.sessions, run.side, False), plan_of(run))
    cases = [case for name in ("library", "cyclic") for case in plan.cases_of(name, range(plan.sizes[name]))]
    due, labels = [case.seed for case in cases], {case.heuristic for case in cases}  # each has a seed of its own
    played = [case.seed for each in played_cases(Path("run")) if (case := each.case()).heuristic in labels]
    assert run.ended == "exhausted" and sorted(played) == sorted(due) and len(due) > 2000


def test_two_engines_share_cases_and_one_report(counting_vault):
    file = campaign_file(f"{counting_vault} {{port}} none", time=8, engines=["guided", "radamsa"])
    fuzzproto("campaign", file, "--out", "run", status=0)
    summary = report()
    guided, radamsa = summary["engines"]
    assert guided["cases"] + radamsa["cases"] == summary["cases"] and radamsa["received"] and summary["ended"] == "time"
    fuzzproto("report", "run", "--case", summary["cases"], status=0)


@pytest.mark.slow
def test_the_example_shares_cases_among_four_kinds_of_engine():
    shutil.copytree(DOCS / "example", "example")
    subprocess.run(["make", "-sC", "example"], check=True, capture_output=True)
    file = Path("example/campaign.yaml")
    file.write_text(file.read_text().replace("time: 30", "time: 20"))
    fuzzproto("campaign", file, "--out", "run")
    engines = {engine["name"]: engine for engine in report()["engines"]}
    assert all(engine["cases"] > 3 and not engine["losses"] for engine in engines.values()) and len(engines) == 4
    assert query("SELECT * FROM discoveries JOIN kept ON kept = id WHERE kept.engine != discoveries.engine")
    assert Path("run/report.html").read_text().partition('class="curves"')[2].count("<polyline style") == 4
    assert not processes_in(Path("example").resolve())


@pytest.mark.slow
def test_a_killed_manager_resumes_and_findings_are_grouped(ledger, background):
    file = campaign_file(f"{ledger} {{port}}", LEDGER_TALK, time=10, engines=[{"engine": "library", "count": 2}])
    manager = background("fuzzproto", "campaign", file, "--out", "run", stderr=subprocess.DEVNULL)
    eventually(lambda: cases_so_far() and query("SELECT id FROM findings WHERE confirmed"), 60)
    manager.kill()
    manager.wait()
    before = report()
    assert "--resume" in refusal("campaign", file, "--out", "run")
    fuzzproto("campaign", file, "--out", "run", "--resume", status=1)
    after = report()
    signatures = [finding["signature"] for finding in after["findings"]]
    assert sorted(name.split()[0] for name in signatures) == ["SIGABRT", "SIGSEGV"]
    assert before["findings"][0]["signature"] == signatures[0] and after["cases"] > before["cases"]
    overlap = "a.rowid < b.rowid AND a.start < b.stop AND b.start < a.stop"
    assert not query(f"SELECT * FROM shares a JOIN shares b USING (strategy) WHERE {overlap}")
    assert "2 of 2" in fuzzproto("repro", "run", "--", ledger, "{port}", status=1).stdout


@pytest.mark.slow
def test_the_manuals_engine_policy_and_pass_work(vault):
    guide = (DOCS / "how-to/extend-a-campaign.md").read_text()
    Path("ours.py").write_text(guide.split("```python\n")[1].partition("```")[0])
    keys = {"plugins": "ours.py", "policy": "small-only", "passes": [["coverage", "branches", "is-text"]]}
    file = campaign_file(f"{vault} {{port}} none", time=20, engines=["shouter", "guided", "solver"], **keys)
    fuzzproto("campaign", file, "--out", "run", status=0)
    assert cases_so_far()["shouter"] > 1 and report()["solver"]["solved"]
    assert query("SELECT max(size) FROM dispatches JOIN kept ON kept = id")[0][0] <= 100
    assert any("vault+0x" in result for (result,) in query("SELECT result FROM passes WHERE pass = 'branches'"))
    assert query("SELECT * FROM passes WHERE pass = 'is-text'")


@pytest.mark.slow
def test_repeats_are_compared(counting_vault):
    experiments = [{"name": "blind", "engines": "library"}, {"name": "bred", "engines": "guided"}]
    file = campaign_file(f"{counting_vault} {{port}} word", time=3, repeats=3, experiments=experiments)
    assert "Mann-Whitney" in fuzzproto("campaign", file, "--out", "run", status=1, timeout=200).stdout
    summary = report()
    (test,), (found,) = summary["tests"], summary["findings"]
    assert test["effect"] == 0 and test["p"] <= 0.1 and found["run"].startswith("bred-")
    assert "bred-3/report.html" in Path("run/report.html").read_text()
    fuzzproto("report", "run", "--junit", "junit.xml", "--sarif", "results.sarif", status=1)
    assert Path("junit.xml").read_text().count("<testsuite ") == 6
    assert len(json.loads(Path("results.sarif").read_text())["runs"][0]["results"]) == 1
    assert json.loads(fuzzproto("analyze", "run", "--json", status=0).stdout)["transactions"] == summary["cases"]
    fuzzproto("repro", "run", 1, "--", counting_vault, "{port}", "word", status=1)
    fuzzproto("campaign", file, "--out", "run", "--resume", status=1)
    assert report()["cases"] == summary["cases"]


@pytest.mark.slow
def test_a_client_and_ctrl_c(gauge, background):

    file = campaign_file(f"{gauge} {{port}}", GAUGE_TALK, test="client", time=600, engines=["random", "radamsa"])
    manager = background("fuzzproto", "campaign", file, "--out", "run", stderr=subprocess.DEVNULL)
    eventually(lambda: len(cases_so_far(20)) == 2, 60)
    os.killpg(manager.pid, signal.SIGINT)
    assert manager.wait(30) in (0, 1) and report()["ended"] == "interrupted" and not processes_in(Path.cwd())


@pytest.mark.parametrize(
    ("keys", "cause"),
    [({"command": "./missing {port}"}, "cannot find the program"), ({"engines": "grammar"}, "needs a grammar")],
)
def test_nothing_starts_before_every_experiment_is_checked(keys, cause):
    experiments = [{"name": "good"}, {"name": "bad", **keys}]
    file = campaign_file("true {port}", time=1, engines="guided", experiments=experiments)
    assert cause in refusal("campaign", file, "--out", "run") and not Path("run").exists()


@pytest.mark.parametrize(
    ("engine", "cause"),
    [
        ("bare", "ours.py, line 3: it must give pairs"),
        *[
            pytest.param({"engine": name, "harness": "sh -c 'exec sleep 60'"}, cause, marks=pytest.mark.slow)
            for name, cause in (("libfuzzer", "-fsanitize=fuzzer"), ("afl++", "afl-fuzz ended"))
        ],
    ],
)
def test_an_engine_that_is_set_up_wrongly_ends_the_campaign(vault, engine, cause):
    Path("ours.py").write_text(
        "import fuzzproto\nclass Bare(fuzzproto.Engine):\n def give(self, most): return [b'abc']"
    )
    file = campaign_file(f"{vault} {{port}} none", time=60, engines=[engine], plugins="ours.py")
    assert cause in refusal("campaign", file, "--out", "run").rpartition("error: ")[2]


@pytest.fixture
def cluster(background):
    """A scheduler and two workers, each in a network namespace of its own on one bridge, set up as the manual says."""
    keys = (DOCS / "how-to/run-on-a-cluster.md").read_text().split("```sh\nopenssl")[1].partition("```")[0]
    subprocess.run(["sh", "-ec", "openssl" + keys], check=True, capture_output=True)
    subprocess.run("ip link add hub up type bridge && ip addr add 10.78.0.1/24 dev hub", shell=True, check=True)

    def start(host, *words):
        wait = f"until ip link set in{host} up 2>/dev/null; do sleep 0.05; done"
        script = f'{wait}; ip link set lo up; ip addr add 10.78.0.{host}/24 dev in{host}; exec "$@" 2>{host}.log'
        tls = ["--tls-ca-file", "ca.pem", "--tls-cert", "member.pem", "--tls-key", "member.key", "--no-dashboard"]
        dask = [Path(sys.executable).with_name("dask"), *words, "--host", f"tls://10.78.0.{host}", *tls]
        process = background("unshare", "-n", "sh", "-c", script, "-", *dask)
        eventually(lambda: Path(f"/proc/{process.pid}/ns/net").readlink() != Path("/proc/self/ns/net").readlink())
        pair = f"ip link add out{host} up master hub type veth peer name in{host} netns {process.pid}"
        subprocess.run(pair.split(), check=True)
        return process

    start(2, "scheduler", "--port", 8786)
    workers = [start(host, "worker", "tls://10.78.0.2:8786", "--no-nanny", "--nthreads", 1) for host in (3, 4)]
    eventually(lambda: sum("Registered to" in log.read_text() for log in Path().glob("*.log")) == 2, 60)
    yield workers
    subprocess.run(["ip", "link", "del", "hub"], check=True)


@pytest.mark.slow
def test_a_lost_workers_share_is_run_and_a_stranger_is_refused(cluster, vault):
    access = {"scheduler": "tls://10.78.0.2:8786", "ca": "ca.pem", "cert": "member.pem", "key": "member.key"}
    keys = {"time": 300, "rate": 300, "engines": [{"engine": "library", "count": 2}]}
    file = campaign_file(f"{vault} {{port}} none", cluster=access, **keys)
    with subprocess.Popen(
        ["fuzzproto", "campaign", file, "--out", "run"], stderr=subprocess.PIPE, text=True
    ) as manager:
        eventually(lambda: len(cases_so_far(300)) == 2, 60)
        cluster[0].kill()
        assert "started again" in manager.communicate(timeout=300)[1] and manager.returncode == 0
    assert len(query("SELECT DISTINCT detail FROM events WHERE event = 'placed'")) == 2
    assert_each_planned_case_ran_once()

    anonymous = "import socket, ssl; c = ssl.create_default_context(cafile='ca.pem'); c.check_hostname = False"
    greeting = "; s = c.wrap_socket(socket.create_connection(('10.78.0.2', 8786), 10)); print(s.recv(99))"
    stranger = subprocess.run([sys.executable, "-c", anonymous + greeting], capture_output=True, text=True)
    assert stranger.stdout in ("", "b''\n") and "certificate" in Path("2.log").read_text().lower()
    own = {"cert": str(peers.certificate(Path.cwd(), "stranger")), "key": "stranger.pem"}
    file = campaign_file(f"{vault} {{port}} none", cluster=access | own, **keys)
    assert "cannot reach the scheduler" in refusal("campaign", file, "--out", "other")
