import re

from fuzzproto.execute.error_reports import error_reports
from fuzzproto.oracles.failure import Failure, FailureKind
from fuzzproto.process.target import Frame
from fuzzproto.session.case import Case, Move
from fuzzproto.session.edits import Edit, Repeat
from fuzzproto.triage.signature import look_alike, signature

CASE = Case(((Move(0, 2, (Edit(5, Repeat(2)),)),),), 0, 2, "repeat")
TRACEBACK = """Traceback (most recent call last):
  File "/srv/app.py", line 9, in handle
    json.loads(text)
  File "/usr/lib/python3.11/json/decoder.py", line 355, in raw_decode
    raise JSONDecodeError(...)
json.decoder.JSONDecodeError: Expecting value: {}
"""


def named(output):
    (report,) = error_reports(output)
    return signature(Failure(FailureKind.ERROR, report.what, stack=report.stack), report.stack, [CASE]).text


def test_a_traceback_is_named_by_its_own_frames_and_not_by_its_message():
    names = {named(TRACEBACK.format(value)) for value in ("a", "b")}
    assert names == {"json.decoder.JSONDecodeError in handle (app.py:9)"}


def test_a_logger_may_put_a_margin_before_each_line():
    assert named(re.sub(r"(?m)^(?=.)", "12:00:01 web | ", TRACEBACK)) == named(TRACEBACK)


def test_without_a_stack_the_instruction_and_then_the_mutated_place_tell_failures_apart():
    assert signature(Failure(FailureKind.CRASH, "SIGSEGV", "app+0x10"), (), [CASE]).text == "SIGSEGV at app+0x10"
    assert (
        signature(Failure(FailureKind.CRASH, "exit status 3"), (), [CASE]).text == "exit status 3 after leg 3, token 5"
    )


def test_a_stale_address_on_the_stack_makes_no_other_bug():
    true, stale, other = (
        Failure(FailureKind.CRASH, "SIGABRT", site, callers)
        for site, callers in (("app+0x1", "app+0x2 app+0x3"), ("app+0x9", "app+0x1 app+0x2"), ("app+0x5", "app+0x2"))
    )
    assert look_alike(true, stale) and look_alike(stale, true) and not look_alike(true, other)
    stack = (Frame("abort", "abort.c:79", False), Frame("", "app+0x1", False))
    assert signature(stale, stack, [CASE]) == signature(true, stack, [CASE])
