from fuzzproto.execute.executor import Failure, FailureKind
from fuzzproto.session.case import Case, Move
from fuzzproto.session.edits import Edit, Repeat
from fuzzproto.target.process import Death
from fuzzproto.triage.signature import signature

CASE = Case(((Move(0, 2, (Edit(5, Repeat(2)),)),),), 0, 2, "repeat")
TRACEBACK = """Traceback (most recent call last):
  File "/srv/app.py", line 9, in handle
    json.loads(text)
  File "/usr/lib/python3.11/json/decoder.py", line 355, in raw_decode
    raise JSONDecodeError(...)
json.decoder.JSONDecodeError: Expecting value: {}
"""


def crash(death, output=""):
    return signature(Failure(FailureKind.CRASH, death, output), CASE)


def test_a_traceback_is_named_by_the_last_own_frame_and_not_by_its_message():
    names = {crash(Death(1, ""), TRACEBACK.format(value)) for value in ("a", "b")}
    assert names == {"json.decoder.JSONDecodeError in handle (app.py:9)"}


def test_an_old_traceback_does_not_name_a_later_signal():
    assert crash(Death(-11, "app+0x10"), TRACEBACK) == "SIGSEGV at app+0x10"


def test_without_a_site_the_mutated_place_tells_failures_apart():
    assert crash(Death(3, "")) == "exit status 3 after leg 3, token 5"
    assert crash(None) == "stopped listening after leg 3, token 5"
