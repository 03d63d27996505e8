"""Debian's AFL++ speaks the older handshake and sends no words, so a stand-in says the rest."""

import sys

import pytest

from fuzzproto.process.server import ServerProcess
from fuzzproto.process.supervisor_client import Probes

STAND_IN = """
import os, struct, sys
def say(*numbers): os.write(199, struct.pack(f"{len(numbers)}I", *numbers))
def hear(): return struct.unpack("I", os.read(198, 4))[0]
words = b"\\x03one\\x05other"
if sys.argv[1] == "new":
    say(0x41464C01)
    assert hear() == 0x41464C01 ^ 0xFFFFFFFF
    say(0x801, 70000, len(words)); os.write(199, words); say(0x41464C01)
else:
    say(0x80000001 | 0x40000000 | 0x10000000 | (70000 - 1) << 1)
    assert hear() == 0x90000001
    say(len(words)); os.write(199, words)
while hear() == 0:
    if not (child := os.fork()):
        while "TracerPid:\\t0" in open("/proc/self/status").read():  # as a client waits for its answer
            os.sched_yield()
        os._exit(7)
    say(child); say(os.waitpid(child, 0)[1])
"""


@pytest.mark.parametrize("handshake", ["old", "new"])
def test_a_handshake_brings_the_size_of_the_map_and_the_dictionary(handshake):
    with ServerProcess([], True, pytest.fail, probes=Probes(forks=True)) as process:
        for _ in range(2):
            process.start([sys.executable, "-ISc", STAND_IN, handshake], {}, hold=False)
            assert process.exit_status(10).code == 7
        assert process.handshake == (70000, [b"one", b"other"])
