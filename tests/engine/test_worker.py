"""A job in a process of its own."""

import subprocess
import sys

STOPPED_IN_A_FINALIZER = """
import signal, sys
from fuzzproto.engine.worker import JobPipe
channel = JobPipe()
sys.unraisablehook = channel.on_unraisable
signal.signal(signal.SIGTERM, channel.on_stop)
class Finalized:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)
Finalized()
signal.pause()
"""


def test_a_stop_that_comes_during_a_finalizer_is_neither_lost_nor_printed():
    done = subprocess.run([sys.executable, "-c", STOPPED_IN_A_FINALIZER], capture_output=True, text=True, timeout=30)
    assert (done.returncode, done.stderr) == (0, "")
