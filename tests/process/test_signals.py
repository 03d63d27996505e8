"""Tracing must not disturb a target with the signals that it ignores."""

import sys

import pytest

from fuzzproto.process.server import ServerProcess
from fuzzproto.process.supervisor_client import Probes

# As mosquitto does, it waits with a mask of its own, which lets a blocked SIGPIPE through.
WAITER = """
import ctypes, select, signal, sys
for _ in range(2):
    signal.raise_signal(signal.SIGPIPE)
poller, events, no_signals = select.epoll(), ctypes.create_string_buffer(64), ctypes.create_string_buffer(128)
wait = ctypes.CDLL(None).epoll_pwait
sys.exit(10 + sum(wait(poller.fileno(), events, 1, 1, no_signals) < 0 for _ in range(5)))
"""


def test_an_ignored_sigpipe_interrupts_one_wait_at_most():
    with ServerProcess([], True, pytest.fail, probes=Probes()) as process:
        process.start([sys.executable, "-ISc", WAITER], {}, hold=False)
        assert process.exit_status(10).code in (10, 11)
