"""Records real clients through `fuzzproto record`."""

import os
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

from helpers import eventually


@contextmanager
def serving(command, port):
    words = [word.replace("{port}", str(port)) for word in command]
    with subprocess.Popen(words, env={**os.environ, "FUZZPROTO_PORT": str(port)}, stderr=subprocess.DEVNULL) as server:
        try:
            tables = [Path("/proc/net", name) for name in ("tcp", "udp", "tcp6")]
            eventually(
                lambda: (
                    Path(str(port)).exists()
                    or (isinstance(port, int) and any(f":{port:04X} 00000000" in table.read_text() for table in tables))
                )
            )
            yield
        finally:
            server.kill()


@contextmanager
def recording(*words, status=0):
    """Yields a list that holds what was shown, once the recording has ended."""
    shown = []
    with subprocess.Popen(["fuzzproto", "record", *words], stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "press Ctrl-C" in process.stderr.readline()
            yield shown
        finally:
            process.send_signal(signal.SIGINT)
            shown.append(process.communicate(timeout=60)[1])
    assert process.returncode == status and "Traceback" not in shown[0], shown


def run(line):
    return subprocess.run(line.split(), check=True, capture_output=True, text=True).stdout
