"""Stacks are read from gdb's machine interface.

The files in gdb_output/ are what gdb 13 said about a small C program, less its notes on settings and libraries.
"""

import time
from io import BytesIO
from pathlib import Path

import pytest

from fuzzproto.process.debugger import _samples, _stack
from fuzzproto.process.gdb import GdbLost, GdbSession
from fuzzproto.process.procfs import INVALID, Code

RECORDED = Path(__file__).parent / "gdb_output"
CODE = [Code(0x401000, 0x402000, 0x1000, "/src/toy"), Code(0x7FFFF7DFB000, 0x7FFFF7F50000, 0x26000, "/lib/libc.so.6")]
INNER = 'frame={level="0",addr="0x0000000000401200",func="inner",file="caf\\303\\251 1.c",line="7"}'


def stack_from(path, resumes=0, beneath_handler=False):
    with path.open("rb") as output:
        gdb = GdbSession(BytesIO(), output, time.monotonic() + 10)
        return _stack(list(_samples(gdb, resumes, lambda: None)), CODE, beneath_handler)


@pytest.fixture
def written(tmp_path):
    def write(*lines):
        (tmp_path / "output").write_text("\n".join(lines))
        return tmp_path / "output"

    return write


def test_a_fault_in_a_signal_handler_ends_at_the_handler():
    stack = stack_from(RECORDED / "handler.mi")
    assert list(map(str, stack)) == ["halt (toy.c:9)", "inner (toy.c:15)", "handler (toy.c:16)"]


def test_a_fault_that_a_handler_passed_on_lies_beneath_it():
    *in_library, caller = stack_from(RECORDED / "handler.mi", beneath_handler=True)
    assert (caller.function, caller.own) == ("main", True)
    assert in_library[-1].function == "__GI_raise" and not any(frame.own for frame in in_library)


def test_a_hang_ends_at_the_function_that_loops():
    assert [frame.function for frame in stack_from(RECORDED / "hang.mi")] == ["b", "spin", "main"]
    assert [frame.function for frame in stack_from(RECORDED / "hang.mi", resumes=4)] == ["spin", "main"]


def test_a_stripped_program_gives_offsets():
    stack = stack_from(RECORDED / "stripped.mi")
    assert [str(frame) for frame in stack if frame.own] == ["toy+0x12bb", "toy+0x14b4", "toy+0x1111"]


def test_a_smashed_stack_gives_the_frames_that_are_left():
    assert list(map(str, stack_from(RECORDED / "smashed.mi"))) == ["badsp (toy.c:20)"]


def test_the_samples_count_when_the_program_or_gdb_exits_midway():
    assert list(map(str, stack_from(RECORDED / "exits.mi", resumes=8))) == ["badsp (toy.c:20)"]


def test_an_overwritten_return_address_is_invalid(written):
    output = written(f'1^done,stack=[{INNER},frame={{level="1",addr="0x4141414141414141",func="??"}}]', "")
    assert list(map(str, stack_from(output))) == ["inner (café 1.c:7)", INVALID]


def test_an_unreadable_frame_does_not_hide_those_before_it(written):
    error = '^error,msg="Cannot access memory at address 0x41414149"'
    (frame,) = stack_from(written(f"1{error}", f"2^done,stack=[{INNER}]", f"3{error}", ""))
    assert frame.function == "inner"


def test_no_stack_comes_of_a_failed_attach_or_half_a_record(written):
    assert stack_from(written('1^error,msg="No registers."', '2^error,msg="No registers."', "")) == ()
    assert stack_from(written(f"1^done,stack=[{INNER}")) == ()


def test_gdb_is_given_up_after_its_deadline(written):
    with written("1^done", "").open("rb") as output, pytest.raises(GdbLost):
        GdbSession(BytesIO(), output, time.monotonic() - 1).ask("-stack-info-depth")
