"""What a run has tested: `replay RUN` and `coverage` on each kind of build, and the warnings of a gap."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import TARGETS, fuzz, fuzzproto, refusal, report, session_file, slow

pytestmark = pytest.mark.usefixtures("network")
TALK = (b">STORE 3\n", b"<200 added\n")
LLVM = "clang -fprofile-instr-generate -fcoverage-mapping"


def built(compiler):
    subprocess.run([*compiler.split(), "-g", "-w", "-o", "pantry", TARGETS / "pantry.c"], check=True)
    return ["./pantry", "{port}"]


def fuzzed(command):
    assert fuzz(session_file(*TALK), "--cases", 100, "--", *command, status=0)["feedback"]["corpus"]


def measured(*words):
    printed = fuzzproto("coverage", "run", "--lcov", "run.info", *words, status=0).stdout
    totals = report()["coverage"]
    assert totals["never_entered"][0]["name"] == "clear_shelves" and "clear_shelves" in printed
    assert "add_jars" not in str(totals["never_entered"])
    assert "SPRINGCLEAN" in totals["unused_words"] and "STORE" not in totals["unused_words"]
    if totals["method"] != "coverage.py":  # none from the library that counts
        source = (TARGETS / "pantry.c").read_text()
        assert all(word in source for word in totals["unused_words"]) and len(totals["never_entered"]) <= 2
    assert all(word in Path("run/report.html").read_text() for word in ("clear_shelves", "SPRINGCLEAN"))
    return totals


def test_it_agrees_with_gcov_on_a_server_without_a_signal_handler():
    fuzzed(command := built("cc --coverage"))
    assert not list(Path().glob("*.gcda"))
    fuzzproto("replay", "run", "--", *command, status=0)
    (counts,) = Path().glob("*.gcda")
    (source,) = json.loads(subprocess.check_output(["gcov", "--json-format", "--stdout", counts]))["files"]
    before = counts.read_bytes()

    totals = measured("--", *command)
    reached = {int(line) for line in re.findall(r"DA:(\d+),[1-9]\d*\n", Path("run.info").read_text())}
    assert reached == {line["line_number"] for line in source["lines"] if line["count"]}
    assert (totals["method"], totals["lines"], totals["lines_reached"]) == ("gcov", len(source["lines"]), len(reached))
    assert counts.read_bytes() == before


@pytest.mark.parametrize(
    ("compiler", "method"),
    [
        ("cc", "breakpoints"),
        *(
            pytest.param(*each, marks=pytest.mark.slow)
            for each in (
                (LLVM, "llvm-cov"),
                (f"{LLVM} -mllvm -runtime-counter-relocation", "llvm-cov"),
                ("cc --coverage -static", "gcov"),
                ("afl-cc -O0", "breakpoints"),
            )
        ),
    ],
)
def test_each_kind_of_build_shows_the_command_that_was_not_recorded(compiler, method):
    fuzzed(built("cc"))
    assert measured("--", *built(compiler))["method"] == method
    assert re.search(r"SF:/.*pantry\.c\n(.*\n)*FNDA:0,(pantry\.c:)?clear_shelves\n", Path("run.info").read_text())


@pytest.mark.slow
@pytest.mark.parametrize("options", [["--sandbox"], ["--isolate"]])
def test_it_works_behind_a_wrapper_on_a_server_that_will_not_stop(options):
    fuzzed(built("cc --coverage"))
    assert measured(*options, "--", "sh", "-c", "./pantry {port} deaf; :")["method"] == "gcov"


@pytest.mark.parametrize("python", [sys.executable, *slow("/usr/bin/python3")])
def test_a_python_server_needs_no_change(python):
    fuzzed(command := [python, TARGETS / "pantry.py", "{port}"])
    totals = measured("--include", "larder", "--include", "pantry", "--", *command)
    assert totals["method"] == "coverage.py" and 0 < totals["lines_reached"] < totals["lines"]


@pytest.mark.slow
def test_it_warns_when_it_has_measured_the_interpreter_instead_of_the_program():
    fuzzed(command := [sys.executable, "-I", TARGETS / "pantry.py", "{port}"])
    assert "functions of Python itself" in fuzzproto("coverage", "run", "--", *command, status=0).stderr


@pytest.mark.slow
def test_a_target_that_cannot_be_measured_is_refused():
    fuzzed(command := built("cc -s"))
    assert "--coverage" in refusal("coverage", "run", "--", *command)
    assert "give its command" in refusal("coverage", "run", "--target", "tcp://127.0.0.1:1")
    built("cc --coverage")
    assert "pantry.c" in refusal("coverage", "run", "--include", "larder", "--", *command)
    next(Path().glob("*.gcno")).unlink()
    assert ".gcno" in refusal("coverage", "run", "--", *command) and report()["coverage"] is None
    built("clang --coverage")
    assert "-fprofile-instr-generate" in refusal("coverage", "run", "--", *command)


def test_a_run_that_has_mutated_nothing_has_not_passed():
    ended = fuzz(session_file(*TALK), "--cases", 1, "--", *built("cc"), status=0)
    assert ended["verdict"] == "unfinished" and "before any case had mutated leg 1" in ended["warnings"][0]
    fuzzproto("report", "run", "--junit", "junit.xml", status=0)
    assert "no case has reached it" in Path("junit.xml").read_text()


def test_a_log_that_never_appears_gets_a_warning():
    ended = fuzz(session_file(*TALK), "--cases", 20, "--log", "typo.log", "--", *built("cc"), status=0)
    assert any("typo.log never existed" in warning for warning in ended["warnings"])
