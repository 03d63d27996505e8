"""Turns Ctrl-C and SIGTERM into requests that are handled between two steps."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


class Interrupts:
    def __init__(self) -> None:
        self.count = self._handled = 0

    def on_signal(self, *_: object) -> None:
        self.count += 1

    def take_new(self) -> int:
        """How many have come since the last call."""
        before, self._handled = self._handled, self.count
        return self._handled - before


@contextmanager
def caught_interrupts() -> Iterator[Interrupts]:
    """Only the main thread can catch signals. In any other, none is ever counted."""
    interrupts = Interrupts()
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, interrupts.on_signal))
        yield interrupts
