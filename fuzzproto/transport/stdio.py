"""stdio: is the standard input and output of a program that is started for each conversation, as inetd does it."""

import socket
from dataclasses import dataclass, field
from typing import Self

from fuzzproto.config.settings import PORT_PLACEHOLDER, Settings
from fuzzproto.errors import JobError
from fuzzproto.transport.base import Connector, Stream, Transport
from fuzzproto.transport.sockets import SocketStream


@dataclass(frozen=True)
class Stdio(Transport):
    """The two share a socket pair. Unlike pipes, it suits programs that are written for inetd as well."""

    ours: socket.socket | None = field(default=None, repr=False)
    theirs: socket.socket | None = field(default=None, repr=False)

    scheme = "stdio"
    example = "stdio:"
    is_exclusive = process_per_connection = True

    @classmethod
    def parse(cls, rest: str) -> Self:
        if rest.strip("/"):
            raise ValueError("nothing after stdio:, and the program's command after --")
        return cls()

    def __str__(self) -> str:
        return "stdio:"

    def checked(self, settings: Settings, listening: bool = False) -> Self:
        if listening:
            raise JobError("stdio: is for a program that answers; give it to 'fuzzproto fuzz' as --target")
        if not settings.command:
            raise JobError("stdio: needs a program for 'fuzzproto fuzz' to start; give its command after --")
        if settings.command_has(PORT_PLACEHOLDER):
            raise JobError(f"stdio: has no port; take {PORT_PLACEHOLDER} out of the command")
        settings.refuse(("source",), "needs a target on the network, and stdio: is not")
        return super().checked(settings)

    def for_launch(self, last: Transport | None) -> Self:
        if isinstance(last, Stdio) and last.ours:
            last.ours.close()
        ours, theirs = socket.socketpair()
        ours.setblocking(False)
        return type(self)(ours, theirs)

    @property
    def standard_io(self) -> socket.socket | None:
        return self.theirs

    def connector(self, settings: Settings) -> Connector:
        unused = [self.ours] if self.ours else []

        def connect() -> Stream:
            if not unused:  # a process has only one conversation
                raise ConnectionRefusedError
            return SocketStream(unused.pop())

        return connect
