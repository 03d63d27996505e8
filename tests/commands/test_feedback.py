"""Guided runs, against a server whose faults take feedback to find."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from conftest import compiled
from helpers import (
    GAUGE_TALK,
    LEDGER_TALK,
    TARGETS,
    fuzz,
    fuzzproto,
    processes_in,
    refusal,
    report,
    serve,
    session_file,
    slow,
)

pytestmark = pytest.mark.usefixtures("network")
TALK = (b">MODE a\n", b"<210 plain\n", b">READ memo\n", b"<200 here\n")
NOTE = (
    b">NOTE city=paris street=rivoli floor=third room=blue desk=north shelf=upper owner=alice group=staff "
    b"colour=green label=fragile size=large shape=round\n",
    b"<200 noted\n",
)


def first_finding(talk, *words, most=3000, job="fuzz"):
    shutil.rmtree("run", ignore_errors=True)
    (found,) = fuzz(session_file(*talk), "--findings", 1, "--cases", most, *words, status=1, job=job)["findings"]
    return found, found["cases"][-1]["number"]


def finds_nothing(talk, cases, *words):
    shutil.rmtree("run", ignore_errors=True)
    return fuzz(session_file(*talk), "--cases", cases, *words, status=0)["cases"] == cases


def states(folder="run"):
    return {state["name"] for state in report(folder)["feedback"]["states"]}


@pytest.mark.slow
def test_reply_states_find_a_fault_sooner(vault):
    target = ["--", vault, "{port}", "state"]
    found, cases = first_finding(TALK, *target, most=20_000)
    assert found["stack"][0]["function"] == "state" and "211 keyed" in states()
    assert finds_nothing(TALK, 3 * cases, "--feedback", "none", *target)


@pytest.mark.parametrize("forking", [[], *slow(["fork"])])
def test_block_coverage_finds_a_fault_sooner(vault, forking):
    target = ["--", vault, "{port}", "code", *forking]
    found, cases = first_finding(TALK, "--feedback", "blocks", *target)
    assert found["stack"][0]["function"] == "code" and report()["feedback"]["reached"] > 50
    assert finds_nothing(TALK, 3 * cases, *target)


@pytest.mark.slow
def test_block_coverage_works_on_a_stripped_go_program():
    subprocess.run(["go", "build", "-ldflags=-s -w", "-o", "cellar", TARGETS / "cellar.go"], check=True)
    talk = (b">\x01\x80\x81\x82\x83\x84", b"<\x02\x00")
    found, _ = first_finding(talk, "--feedback", "blocks", "--", "./cellar", "{port}", most=20_000)
    assert "main.configure" in found["signature"] and 5 < report()["feedback"]["reached"] < 100


@pytest.mark.slow
def test_coverage_gets_through_nested_comparisons_in_python(monkeypatch):
    Path("sitecustomize.py").write_text("import os\nif 'FUZZPROTO_PORT' in os.environ: os.makedirs('own', 511, True)")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(filter(None, (str(Path.cwd()), os.environ.get("PYTHONPATH")))))
    talk, target = (b">\x01\x80\x81\x82\x83\x84", b"<\x02\x00"), ["--", sys.executable, TARGETS / "gates.py", "{port}"]
    found, cases = first_finding(talk, "--feedback", "edges", *target, most=20_000)
    assert found["signature"].startswith("SIGABRT") and report()["feedback"]["kind"] == "edges"
    assert Path("own").exists()
    assert finds_nothing(talk, 3 * cases, *target)


def test_a_persistent_build_is_kept_running_and_restarted(tmp_path_factory):
    talk, program = (b">USER bob\n", b"<OK\n"), compiled(tmp_path_factory, "looping")
    result = fuzz(session_file(*talk), "--cases", 300, "--", program, "{port}", status=0)
    assert result["unconfirmed"] == result["warnings"] == [] and result["outcomes"]["succeeded"] > 200
    found, _ = first_finding(talk, "--", program, "{port}", "faulty")
    assert found["signature"].startswith("SIGABRT")


@pytest.mark.slow
def test_call_tracing_finds_a_fault_sooner(vault):
    target = ["--skip-check", "disclosure", "--", vault, "{port}", "copy"]  # whose long markers find it too
    _, cases = first_finding(NOTE, "--trace-calls", *target)
    assert 'string 50 "fragile" reaches strcpy' in Path("run/report.html").read_text().replace("&#34;", '"')
    assert finds_nothing(NOTE, 5 * cases, *target)


def test_a_value_that_the_target_compares_with_is_put_in_the_token(vault):
    found, cases = first_finding(TALK, "--trace-calls", "--", vault, "{port}", "operand")
    assert found["stack"][0]["function"] == "operand" and cases < 500


def test_a_fault_that_only_a_failed_allocation_reaches(vault):
    target = ["--", vault, "{port}", "allocation"]
    assert finds_nothing(NOTE, 1000, *target)
    found, _ = first_finding(NOTE, "--fail-calls", *target)
    assert found["cases"][-1]["fault"] == {"call": "allocation", "ordinal": 2}
    assert "allocation number 2 made to fail" in fuzzproto("repro", "run", 1, *target, status=1).stdout
    fuzzproto("repro", "run", 1, "--", vault, "{port}", "mended", status=0)
    assert "give its command" in refusal("repro", "run", 1, "--target", "tcp://127.0.0.1:1")


def test_giving_up_on_a_failed_call_is_no_finding(vault):
    summary = fuzz(session_file(*NOTE), "--fail-calls", "--cases", 100, "--", vault, "{port}", "none", status=0)
    assert not summary["unconfirmed"] and "failed-call" in json.dumps(summary["heuristics"])


@pytest.mark.parametrize(
    ("fault", "more"), [("code", []), ("word", []), *[pytest.param("code", ["fork"], marks=pytest.mark.slow)]]
)
def test_an_instrumented_target_is_guided_unasked(counting_vault, fault, more):
    words = ["fuzz", session_file(*TALK), "--out", "run", "--seed", 1, "--findings", 1, "--cases", 3000]
    done = fuzzproto(*words, "--", counting_vault, "{port}", fault, *more, status=1)
    assert "Feedback: edges" in done.stderr and "started by its fork server" in done.stderr
    assert f"in {fault} " in done.stdout and not processes_in(Path.cwd())


@pytest.mark.slow
def test_edges_are_counted_behind_a_wrapper(counting_vault):
    first_finding(TALK, "--", "sh", "-c", f"{counting_vault} {{port}} word; exit")
    assert report()["feedback"]["kind"] == "edges"


@pytest.mark.slow
@pytest.mark.parametrize("wrapper", [[], ["env"]])
def test_a_map_beyond_the_classic_size(tmp_path_factory, wrapper):
    """AFL++ numbers the ballast's guards first, so the edges that matter lie past the first 64 KiB."""
    Path("ballast.c").write_text('__attribute__((section("__sancov_guards"), used)) unsigned ballast[100000];')
    program = compiled(tmp_path_factory, "vault", "ballast.c", compiler="afl-cc")
    assert int(subprocess.run(program, env={"AFL_DUMP_MAP_SIZE": "1"}, capture_output=True).stdout) > 100_000
    found, _ = first_finding(TALK, "--", *wrapper, program, "{port}", "code", most=10_000)
    assert found["stack"][0]["function"] == "code"


@pytest.mark.slow
def test_an_edge_that_varies_by_itself_does_not_fill_the_corpus(counting_vault):
    feedback = fuzz(session_file(*TALK), "--cases", 10_000, "--", counting_vault, "{port}", "none", status=0)[
        "feedback"
    ]
    assert feedback["corpus"] < 80


@pytest.mark.parametrize(("compiler", "feedback"), [("afl-cc", "edges"), ("cc", "blocks")])
@pytest.mark.slow
def test_a_client_is_guided_too(tmp_path_factory, compiler, feedback):
    program = compiled(tmp_path_factory, "gauge", "-DHIDDEN", compiler=compiler)
    only_words = [f"--weight={name}=0" for name in ("byte-sweep", "havoc")] + [
        "--strategy",
        "fixed",
        "--fixed",
        "none.yaml",
    ]
    Path("none.yaml").write_text("version: 1\ncases:\n- {leg: 2, text: nothing}\n")
    summary = serve(
        session_file(*GAUGE_TALK), "--feedback", feedback, "--cases", 60, *only_words, "--", program, "{port}", status=1
    )
    assert any("hidden_name" in str(finding["stack"]) for finding in summary["findings"])


def cases_of(heuristic, summary):
    return next(row["cases"] for row in summary["heuristics"] if row["name"] == heuristic)


@pytest.mark.slow
def test_the_corpus_survives_a_resume_and_seeds_another_run(counting_vault):
    target = ["--", counting_vault, "{port}", "none"]
    first = fuzz(session_file(*TALK), "--cases", 1500, *target, status=0)["feedback"]
    assert "211 keyed" in states()
    fuzzproto("fuzz", "run", "--out", "seeded", "--cases", 500, *target, status=0)
    seeded = report("seeded")
    assert cases_of("inherited", seeded) == first["corpus"] and seeded["feedback"]["reached"] >= first["reached"] - 2
    fuzzproto("fuzz", "--out", "run", "--resume", "--cases", 1800, *target, status=0)
    resumed = report()
    assert cases_of("corpus", resumed) == first["corpus"] <= resumed["feedback"]["corpus"]
    assert resumed["feedback"]["reached"] >= first["reached"]


def test_a_plateau_ends_the_run_and_the_page_draws_the_states(vault):
    words = ["fuzz", session_file(*TALK), "--out", "run", "--plateau", 0.5, "--", vault, "{port}", "none"]
    assert "nothing new" in fuzzproto(*words, status=0).stdout
    summary = report()
    assert summary["ended"] == "plateau" and 0 < summary["feedback"]["chance"] < 0.1
    assert {"210 plain", "200 here", "500 what"} <= states()
    assert "500 what" in Path("run/report.html").read_text().partition("<svg")[2]


def test_jobs_share_a_fixed_port_and_one_list_of_findings(counting_vault):
    options = ["--jobs", 2, "--cases", 6000, "--target", "tcp://127.0.0.1:7000"]
    summary = fuzz(session_file(*TALK), *options, "--", counting_vault, 7000, "word", status=1)
    (found,) = summary["findings"]
    assert summary["cases"] == 6000 and found["hits"] >= 2 and not processes_in(Path.cwd())
    case = fuzzproto("report", "run", "--case", found["cases"][-1]["number"]).stdout
    assert "DEFRAGMENT" in case and "crashed" in case


@pytest.mark.slow
def test_jobs_find_what_one_job_does(ledger):
    def found(jobs):
        shutil.rmtree("run", ignore_errors=True)
        options = ["--jobs", jobs, "--cases", 1500, "--feedback", "none"]
        summary = fuzz(session_file(*LEDGER_TALK), *options, "--", ledger, "{port}", status=1)
        return sorted(str(finding["stack"][:1]) for finding in summary["findings"])

    assert found(3) == found(1)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--feedback edges -- VAULT {port} none", "afl-cc"),
        ("--feedback blocks --no-trace -- VAULT {port} none", "ptrace"),
        ("--feedback edges --target tcp://127.0.0.1:1", "give its command"),
        ("--trace-calls --target tcp://127.0.0.1:1", "give its command"),
        ("--jobs 2 --target tcp://127.0.0.1:1", "give its command"),
    ],
)
def test_what_the_target_cannot_give_is_refused(vault, words, cause):
    assert cause in refusal("fuzz", session_file(*TALK), "--out", "run", *words.replace("VAULT", vault).split())
    assert not Path("run").exists()


def test_the_helper_needs_a_compiler_and_a_dynamic_program(tmp_path_factory, vault, monkeypatch):
    words = ["fuzz", session_file(*TALK), "--trace-calls", "--"]
    assert "static" in refusal(*words, compiled(tmp_path_factory, "vault", "-static"), "{port}", "none")
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path.cwd()))
    monkeypatch.setenv("FUZZPROTO_CC", "no-such-compiler")
    assert "needs a C compiler" in refusal(*words, vault, "{port}", "none")
