"""Each parser reads real logs, and logs/titles.txt has the signature that each of them must give.

They are what small programs wrote under gcc 12, clang 14, Go 1.19, Rust 1.63 and 1.95, Java 17 and Node.js 20. Their
folder was renamed, and long ones were cut short.
"""

import re
import time
from pathlib import Path

import pytest

from fakes import PROFILE, WATCHED, named
from fuzzproto.execute.error_reports import MARKERS, error_reports, own_error_reports
from fuzzproto.execute.error_reports.report import BadAccess
from fuzzproto.execute.observation import Observation, Output, TargetState
from fuzzproto.oracles.failure import Failure, FailureKind
from fuzzproto.oracles.registry import Oracles
from fuzzproto.process.target import ExitStatus
from fuzzproto.replay.player import Outcome
from fuzzproto.triage.signature import signature

LOGS = Path(__file__).parent / "logs"
TITLES = dict(re.findall(r"(?m)^([\w-]+): ?(.*)$", (LOGS / "titles.txt").read_text()))


def log(name):
    return (LOGS / f"{name}.log").read_text()


def title(text):
    failures = [Failure(FailureKind.ERROR, report.what, stack=report.stack) for report in error_reports(text)]
    return "; ".join(signature(failure, failure.stack, ()).text for failure in failures)


def judged(text, code=None):
    state = TargetState(None if code is None else ExitStatus(code), Output(text, text, has_report=True))
    return Oracles(WATCHED, PROFILE).judge(named(b"x"), Observation(Outcome.CLOSED, target=state))


@pytest.mark.parametrize("name", sorted(path.stem for path in LOGS.glob("*.log")))
def test_a_log_gives_its_title(name):
    assert title(log(name)) == TITLES[name]
    assert title(f"listening\n{log(name)}closed\n".replace("\n", "\r\n")) == TITLES[name]


@pytest.mark.parametrize("name", ["asan-gcc-copy", "go-http", "java-cause", "node-code", "rust-thread", "rust-old"])
def test_a_logger_may_add_a_margin_and_colours(name):
    assert title(re.sub(r"(?m)^(.*)$", "\x1b[36mweb |\x1b[0m \\1", log(name))) == TITLES[name]


@pytest.mark.parametrize(
    ("name", "access"),
    [
        ("asan-clang-printf", BadAccess("show(char const*) (shop.cc:11)", is_write=False, is_overrun=True)),
        ("asan-gcc-global", BadAccess("motto", is_write=True, is_overrun=True)),
        ("asan-clang-colour", BadAccess("b (line 12) in local(char const*)", is_write=True, is_overrun=True)),
        ("asan-gcc-stale", BadAccess("stale(char const*) (shop.cc:14)", False, False, is_freed=True)),
        ("asan-gcc-null", None),
    ],
)
def test_a_sanitizer_names_the_buffer(name, access):
    assert judged(log(name), -6).access == access


@pytest.mark.parametrize(("name", "code"), [("go-nil", 2), ("rust-index", 101), ("rust-index", -6), ("node-type", 1)])
def test_an_exception_names_a_crash_and_is_an_error_if_the_target_lives(name, code):
    fatal, survived = judged(log(name), code), judged(log(name))
    assert (fatal.kind, survived.kind) == (FailureKind.CRASH, FailureKind.ERROR)
    assert fatal.stack == survived.stack != ()


def test_a_fault_after_a_survived_panic_is_another_failure():
    assert judged(log("rust-thread"), -11).what == "SIGSEGV"


@pytest.mark.parametrize("name", ["java-hang-up", "node-hang-up", "rust-hang-up"])
def test_a_hang_up_counts_only_if_the_target_dies_of_it(name):
    assert judged(log(name)) is None
    assert judged(log(name), 1).stack


def test_a_logged_exception_of_the_programs_own_is_its_way_to_refuse():
    refusals = log("java-logged").replace("java.lang.Number", "shop.Bad"), log("node-logged").replace("Syntax", "Http")
    assert [list(own_error_reports(text, None)) for text in refusals] == [[], []]


def test_all_orderly_exits_have_one_signature():
    failure = judged("", 0)
    assert signature(failure, (), [named(b"x")]).text == "exit status 0"


@pytest.mark.parametrize("filler", ["a", "a.", "1", " ", "(", "<", "\tat a", "\t", "goroutine 1 ", " #1", "[1, ", "\n"])
def test_hostile_output_takes_linear_time(filler):
    flood = filler * (50_000 // len(filler))
    started = time.process_time()
    for name in ("asan-gcc-local", "go-http", "java-cause", "node-code", "rust-old", "ubsan-sum"):
        first, second, rest = log(name).split("\n", 2)
        list(error_reports(f"{''.join(MARKERS)}{flood}\n{first}{flood}\n{second}\n{flood}\n{rest}"))
    assert time.process_time() - started < 5
