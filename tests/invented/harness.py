"""Records an invented protocol, and runs the real command on the capture."""

import subprocess
import sys
import time
from pathlib import Path

from fuzzproto.capture.write import PcapConversation, PcapFile
from fuzzproto.session.model import Side, TransportType

SERVER = Path(__file__).parents[1] / "targets/invented_server.py"
COMMAND = [sys.executable, "-m", "fuzzproto"]
SECONDS = 15


def server_command(protocol, port="{port}"):
    return [sys.executable, "-I", "-S", str(SERVER), str(protocol.seed), str(port), *["rich"] * protocol.is_rich]


def write_capture(protocol, path):
    transport = TransportType.UDP if protocol.is_udp else TransportType.TCP
    with path.open("wb") as stream:
        conversation = PcapConversation(PcapFile(stream), transport, ("127.0.0.1", 51873), ("127.0.0.1", 23917))
        for turn in protocol.conversation():
            conversation.send(Side.CLIENT if turn.startswith(b">") else Side.SERVER, turn[1:])
        conversation.close()


def is_abort_found(protocol, folder, seconds):
    """Leaves the capture, the command's output and the run in `folder`, which must be new.

    The command is ended as soon as it has confirmed the abort, since reducing it takes as long again.
    """
    folder.mkdir(parents=True)
    capture, run = folder / "capture.pcap", folder / "run"
    write_capture(protocol, capture)
    options = ["--time", str(seconds), "--findings", "1", "--seed", "1", "--out", run]
    command = [*COMMAND, "fuzz", capture, *options, "--", *server_command(protocol)]
    with (
        (folder / "output.txt").open("wb") as output,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process,
    ):
        for line in process.stdout:
            output.write(line)
            if line.startswith(b"Finding 1: crash, SIGABRT"):
                process.kill()
                return True
    return False


def failed_seeds(protocols, folder, seconds=SECONDS):
    """Prints a line for each protocol, and returns the seeds of those in which no grown value was accepted."""
    failed = []
    for protocol in protocols:
        began = time.monotonic()
        kind = "rich" if protocol.is_rich else "plain"
        is_found = is_abort_found(protocol, folder / f"{kind}-{protocol.seed}", seconds)
        verdict = "accepted" if is_found else "FAILED"
        print(f"{protocol.seed:4} {verdict:8} {time.monotonic() - began:5.1f}s {protocol.describe()}", flush=True)
        if not is_found:
            failed.append(protocol.seed)
    print(f"{len(protocols) - len(failed)} of {len(protocols)} accepted")
    return failed
