"""How a worker is started, reached and asked to stop. Windows has neither unix sockets nor the signals for that."""

import _thread
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Client, Connection, Listener
from pathlib import Path

_COMMAND = (sys.executable, "-P", "-c", "from fuzzproto.engine.worker import main; main()")
_HAS_SIGNALS = hasattr(socket, "AF_UNIX") and hasattr(signal, "setitimer")
_LOOPBACK, _KEY_SIZE = "127.0.0.1", 32
_TICK = 0.25


def spawn() -> tuple["subprocess.Popen[bytes]", Connection]:
    if _HAS_SIGNALS:
        ours, theirs = socket.socketpair()
        with theirs:  # in a session of its own, since Ctrl-C is for the parent to handle
            command, passed = [*_COMMAND, str(theirs.fileno())], [theirs.fileno()]
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=passed, start_new_session=True)
        return process, Connection(ours.detach())
    key = os.urandom(_KEY_SIZE)
    with Listener((_LOOPBACK, 0), authkey=key) as listener:
        process = subprocess.Popen([*_COMMAND, str(listener.address[1])], stdin=subprocess.PIPE, bufsize=0)
        assert process.stdin
        process.stdin.write(key)
        return process, listener.accept()


def ask_to_stop(process: "subprocess.Popen[bytes]") -> None:
    if not process.stdin:
        process.terminate()
        return
    with suppress(OSError):
        os.write(process.stdin.fileno(), b".")


def connect(on_stop: Callable[..., None]) -> Connection:
    """The worker's side. From now on, it ends when its parent does."""
    signal.signal(signal.SIGTERM, on_stop)
    if _HAS_SIGNALS:
        os.set_inheritable(descriptor := int(sys.argv[1]), False)
        _watch_by_timer(os.getppid())  # and not by a thread, which would keep it from entering a namespace
        return Connection(descriptor)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    connection = Client((_LOOPBACK, int(sys.argv[1])), authkey=sys.stdin.buffer.read(_KEY_SIZE))
    threading.Thread(target=_watch_input, daemon=True).start()
    return connection


def stop_again_soon() -> None:
    timer = threading.Timer(0.01, _interrupt_main)
    timer.daemon = True
    timer.start()


def stop_watching() -> None:
    if _HAS_SIGNALS:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _watch_by_timer(parent: int) -> None:
    def on_tick(*_: object) -> None:
        while os.getppid() == parent:
            if not _is_suspended(parent):
                signal.setitimer(signal.ITIMER_REAL, _TICK)
                return
            time.sleep(_TICK / 2)  # Ctrl-Z reaches only the parent, and the traffic has to stop too
        os._exit(1)  # fuzzproto was killed; the supervisor sees us go, and ends the target

    signal.signal(signal.SIGALRM, on_tick)
    signal.setitimer(signal.ITIMER_REAL, _TICK)


def _is_suspended(process: int) -> bool:
    with suppress(OSError):
        return Path(f"/proc/{process}/stat").read_bytes().rpartition(b")")[2].startswith(b" T")
    return False


def _interrupt_main() -> None:
    if _HAS_SIGNALS:  # a real signal also ends a call that blocks
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    else:
        _thread.interrupt_main(signal.SIGTERM)


def _watch_input() -> None:
    while os.read(sys.stdin.fileno(), 1):
        _interrupt_main()
    os._exit(1)
