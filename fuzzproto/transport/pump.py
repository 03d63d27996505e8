"""Moves the bytes of all open connections, whichever role they play and whichever transports they use.

It turns a Twisted reactor by hand, so that its callers are plain functions. A stream goes on the reactor only when it
has to be waited for, since Twisted's own connection machinery costs more than a whole case.
"""

import select
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Generic, TypeVar

from fuzzproto.transport.base import Listener, PeerAddress, Stream
from fuzzproto.transport.connection import Connection

_SHORTEST_WAIT = 0.001
_MOST_OPEN = 500  # below the usual limit on descriptors; further clients wait in the backlog

_Connection = TypeVar("_Connection", bound=Connection)


class _FdWatcher:
    """A descriptor on the reactor. It only notes that it is ready, since the reactor would swallow an exception."""

    def __init__(self, descriptor: int, on_ready: Callable[[], None]) -> None:
        self._descriptor, self._on_ready = descriptor, on_ready

    def fileno(self) -> int:
        return self._descriptor

    def logPrefix(self) -> str:
        return "fuzzproto"

    def doRead(self) -> None:
        self._on_ready()

    doWrite = doRead

    def connectionLost(self, reason: object) -> None:
        self._on_ready()

    readConnectionLost = connectionLost


class Pump(Generic[_Connection]):
    def __init__(self, reactor: Any = None, clock: Callable[[], float] = time.monotonic) -> None:
        self._reactor, self.clock = reactor or _new_reactor(), clock
        self.connections: list[_Connection] = []
        self._unfinished: list[_Connection] = []
        self._watchers: dict[_Connection, tuple[_FdWatcher, _FdWatcher]] = {}  # for reading, and for writing
        self._ready: dict[_Connection, None] = {}
        self._handshaking: list[_Connection] = []  # over datagrams, which may have to be sent again
        self._listener: Listener | None = None
        self.last_turn = 0.0  # when the last turn's wait ended

    def add(self, *connections: _Connection) -> None:
        now = self.clock()
        self.connections += connections
        self._unfinished = [*self._unfinished, *connections]
        for connection in connections:
            connection.start(now)
            if connection.layer and connection.stream.datagrams:
                self._handshaking.append(connection)

    def unfinished(self) -> list[_Connection]:
        self._unfinished = [connection for connection in self._unfinished if not connection.finished]
        return self._unfinished

    def turn(self, wait: float = 0, accept: Callable[[Stream, PeerAddress], object] | None = None) -> bool:
        """Waits that long at most, and does what can be done. Returns whether there was anything.

        `accept` is given each client that has come to the listener, and is to `add` a connection for it.
        """
        if self._handshaking:
            wait = self._retransmit(wait)
        ready = self._wait(wait) if wait else self._unfinished
        has_accepted = False
        if accept and self._listener:
            for stream, peer in self._listener.arrivals() if len(self.connections) < _MOST_OPEN else ():
                accept(stream, peer)
                has_accepted = True
            ready = self._unfinished  # the listener may have received for any of them
        now = self.last_turn = self.clock()
        if len(ready) > 1:  # all system calls first: Python runs twice as fast when none comes between
            ready = [connection for connection in ready if connection.fetch()]
        return bool([connection for connection in ready if connection.poll(now)]) or has_accepted

    def close_finished(self) -> list[_Connection]:
        """Returns those that it has closed."""
        finished = [connection for connection in self.connections if connection.finished]
        if finished:
            self.connections = list(self.unfinished())
            self._close(finished)
        return finished

    def release(self, connection: _Connection) -> None:
        """Gives it back to the caller, still open."""
        self.connections.remove(connection)
        self._unwatch(connection)

    def close_all(self) -> None:
        connections, self.connections, self._unfinished = self.connections, [], []
        self._close(connections)

    def listen(self, listener: Listener) -> None:
        self._listener = listener
        self.wake_on(listener.fileno())

    def wake_on(self, descriptor: int) -> None:
        """Ends a wait in `turn` whenever there is something to read there."""
        self._reactor.addReader(_FdWatcher(descriptor, lambda: None))

    def has_waiting_client(self, wait: float = 0) -> bool:
        """Whether one comes within the wait. It is left in the listener's queue."""
        assert self._listener
        return self._listener.has_queued or bool(select.select([self._listener], [], [], wait)[0])

    def discard_waiting_clients(self) -> None:
        assert self._listener
        for _ in range(_MOST_OPEN):
            if not self.has_waiting_client():
                break
            for stream, _ in list(self._listener.arrivals()):
                stream.discard()
        self._listener.forget_clients()

    def _retransmit(self, wait: float) -> float:
        """Returns the wait, shortened to when that is next due."""
        self._handshaking = [each for each in self._handshaking if not (each.is_open or each.finished)]
        timers = [timer for each in self._handshaking if (timer := each.retransmit()) is not None]
        return min(wait, min(timers) + _SHORTEST_WAIT) if timers else wait

    def _wait(self, seconds: float) -> list[_Connection]:
        if self._listener and self._listener.has_queued:
            return self._unfinished
        passing: list[_FdWatcher] = []  # for this wait only, since a channel's socket may be closed at any time
        for connection in self.connections:
            if connection.finished:
                self._unwatch(connection)
            elif connection.has_channels:
                passing += self._watch_channels(connection)
            elif connection.stream.fileno() >= 0:
                self._watch(connection)
        self._ready.clear()
        self._reactor.doIteration(seconds)
        for watcher in passing:
            self._reactor.removeReader(watcher)
            self._reactor.removeWriter(watcher)
        return list(self._ready)

    def _watch_channels(self, connection: _Connection) -> Iterator[_FdWatcher]:
        for descriptor, is_reading, is_writing in connection.interests():
            watcher = _FdWatcher(descriptor, partial(self._ready.__setitem__, connection, None))
            if is_reading:
                self._reactor.addReader(watcher)
            if is_writing:
                self._reactor.addWriter(watcher)
            yield watcher

    def _watch(self, connection: _Connection) -> None:
        reactor = self._reactor
        if connection not in self._watchers:
            stream, on_ready = connection.stream, partial(self._ready.__setitem__, connection, None)
            reader = writer = _FdWatcher(stream.fileno(), on_ready)
            if stream.write_fileno() != stream.fileno():
                writer = _FdWatcher(stream.write_fileno(), on_ready)
            self._watchers[connection] = reader, writer
        reader, writer = self._watchers[connection]
        (reactor.addReader if connection.is_reading else reactor.removeReader)(reader)
        (reactor.addWriter if connection.outbox else reactor.removeWriter)(writer)

    def _unwatch(self, connection: _Connection) -> None:
        if watchers := self._watchers.pop(connection, None):
            reader, writer = watchers
            self._reactor.removeReader(reader)
            self._reactor.removeWriter(writer)

    def _close(self, connections: list[_Connection]) -> None:
        for connection in connections:
            if self._watchers:
                self._unwatch(connection)
            connection.close()


def _new_reactor() -> Any:
    """One of our own rather than the global one, which could not be started twice."""
    if not hasattr(select, "poll"):
        from twisted.internet.selectreactor import SelectReactor

        return SelectReactor()
    from twisted.internet.pollreactor import PollReactor

    return PollReactor()  # type: ignore[no-untyped-call]
