"""What every transport implements."""

import socket
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from ipaddress import IPv4Interface
from typing import Any, ClassVar, NamedTuple, Protocol, Self

from fuzzproto.config.settings import Settings
from fuzzproto.errors import JobError
from fuzzproto.extend.model import Model
from fuzzproto.session.model import Session

PeerAddress = Any  # as the socket module gives it
OUR_VETH_END, THEIR_VETH_END = "fuzz0", "eth0"


class Layer(Protocol):
    """Sits between a stream's bytes and the plain text, as TLS does. It does no I/O."""

    @property
    def established(self) -> bool: ...

    @property
    def ended(self) -> bool: ...

    @property
    def error(self) -> str: ...

    def decode(self, data: bytes) -> bytes:
        """Returns the plain text so far. What the layer has to say in reply comes with the next `encode`."""

    def encode(self, data: bytes = b"") -> list[bytes]:
        """The packets to send."""

    def close(self) -> list[bytes]:
        """The last packets to send."""


class DatagramLayer(Layer, Protocol):
    """The layer of a stream that carries datagrams. `decode` returns one message at a time, until it has no more."""

    def timer(self) -> float | None:
        """Seconds until a flight of the handshake counts as lost, if one is on its way."""

    def retransmit(self) -> list[bytes]:
        """The packets to send once the timer has run out."""


class Stream(ABC):
    """One open, non-blocking way to the peer. `send` and `receive` raise BlockingIOError if they would have to wait."""

    datagrams = False
    layer: Layer | None = None
    gap = 0.0  # see `PacedStream`

    @abstractmethod
    def fileno(self) -> int:
        """What to wait on for input; -1 if the listener receives for it."""

    def write_fileno(self) -> int:
        """What to wait on when `send` would block, if that is another descriptor."""
        return self.fileno()

    @abstractmethod
    def send(self, data: bytes | memoryview) -> int: ...

    @abstractmethod
    def receive(self) -> bytes:
        """Unless it carries datagrams, an empty result means that the peer has closed it."""

    @abstractmethod
    def close(self, peer_has_closed: bool) -> None: ...

    def discard(self) -> None:
        """Closes it, and drops what has not been read."""
        self.close(peer_has_closed=True)

    def is_connected(self) -> bool:
        return True

    def acknowledge(self) -> None:
        """Is called when a part of a reply has come, and the rest is awaited."""

    def end_sending(self) -> None:
        """Tells the peer that nothing more will come, if the transport can."""


class PacedStream(Stream):
    """A slow line. Each pause in a message is shorter than `gap` seconds, and `send` only queues the bytes."""

    @property
    @abstractmethod
    def sent_by(self) -> float:
        """When they will all have left, by the monotonic clock."""


# It raises ConnectionRefusedError if the target is not there, and JobError for our own trouble.
Connector = Callable[[], Stream]


class Listener(ABC):
    @abstractmethod
    def fileno(self) -> int: ...

    @abstractmethod
    def arrivals(self) -> Iterator[tuple[Stream, PeerAddress]]:
        """The clients that have come since the last call. It does not wait."""

    @abstractmethod
    def close(self) -> None: ...

    @property
    def has_queued(self) -> bool:
        """Whether there is input that `fileno` no longer shows."""
        return False

    def forget_clients(self) -> None:
        """Drops what they have left behind, if that would reach the next one."""


class Interest(NamedTuple):
    """What to wait for on a descriptor."""

    descriptor: int
    is_reading: bool
    is_writing: bool


class Hosts(NamedTuple):
    """The IP addresses of a conversation's two ends."""

    own: str
    peer: str


class VethPair(NamedTuple):
    """The addresses at the ends of a virtual link between our network namespace and the target's."""

    ours: str | None
    theirs: str | None
    our_setup: Sequence[str] = ()  # further arguments for the `ip` command, one call each
    their_setup: Sequence[str] = ()


class Transport(ABC):
    """A way to reach the target, with its address. Subclasses are frozen dataclasses, and print as their URL.

    Only `parse`, `__str__` and `connector` are required. The other defaults suit a target on this machine.
    """

    scheme: ClassVar[str]
    example: ClassVar[str]  # a URL, for error messages
    is_encrypted: ClassVar[bool] = False
    is_network: ClassVar[bool] = False  # it goes by IP address and port
    is_group: ClassVar[bool] = False  # its address is for multicast or broadcast
    has_connections: ClassVar[bool] = True  # the target can tell one conversation from the next
    process_per_connection: ClassVar[bool] = False  # the target is started for each connection, and may then exit

    @classmethod
    @abstractmethod
    def parse(cls, rest: str) -> Self:
        """`rest` is what follows the scheme and its colon. Raises ValueError, with what the URL needs."""

    @abstractmethod
    def __str__(self) -> str: ...

    @abstractmethod
    def connector(self, settings: Settings) -> Connector: ...

    def quicker_connector(self, settings: Settings) -> Connector | None:
        """One whose handshake costs less, but which a server may not accept."""
        return None

    def listener(self, settings: Settings, model: Model | None) -> Listener:
        """For testing a client. A model tells which datagrams belong to one transaction."""
        raise JobError(f"fuzzproto cannot wait for a client on {self}; choose another --listen")

    # Before a job starts.

    def checked(self, settings: Settings, listening: bool = False) -> Self:
        """Refuses settings that do not fit, looks up names, and applies the guard against public addresses."""
        if settings.sni or settings.cert or settings.key or settings.alpn:
            raise JobError(
                "--cert, --key and --alpn need a tls:// or dtls:// URL in --listen"
                if listening
                else "--sni, --alpn, --cert and --key need a tls:// or dtls:// target"
            )
        return self

    def for_sessions(self, sessions: Sequence[Session]) -> Self:
        """Fills in what the URL leaves open and the recording shows."""
        return self

    # What it is like.

    @property
    def datagrams(self) -> bool:
        return False

    @property
    def is_exclusive(self) -> bool:
        """Whether it carries one conversation at a time."""
        return False

    @property
    def takes_batches(self) -> bool:
        """Whether the conversations of several cases can be held at once, and told apart."""
        return not self.datagrams

    @property
    def is_shared_by_copies(self) -> bool:
        """Whether isolated copies of the target would get in each other's way."""
        return False

    @property
    def largest_message(self) -> int | None:
        """In bytes, if that is less than TCP or UDP take. Without datagrams, it limits only what a mutation adds."""
        return None

    @property
    def byte_time(self) -> float:
        """The seconds that each byte spends on its way, on a slow line."""
        return 0.0

    def handshake_remedy(self, listening: bool = False) -> str:
        """What to do if the peer does not complete an encrypted transport's handshake."""
        if listening:
            return "have it accept any certificate, or give one that it trusts with --cert"
        return "check the scheme, --cert and --sni"

    @property
    def port(self) -> int | None:
        return None

    @property
    def needs_port(self) -> bool:
        """Whether a free port has yet to be picked."""
        return False

    @property
    def is_local(self) -> bool:
        return True

    @property
    def veth(self) -> VethPair | None:
        """Set if the isolated target needs a network interface of its own."""
        return None

    def hosts(self, client: str | None) -> Hosts | None:
        """An announced port is followed only between these. `client` has come to our listener, if we are the server."""
        return None

    # For a target that fuzzproto starts.

    def for_launch(self, last: "Transport | None") -> Self:
        """The transport for one run of the target. `last` was that for the run before."""
        return self

    def with_port(self, port: int) -> Self:
        return self

    @property
    def standard_io(self) -> socket.socket | None:
        """What the target gets as its standard input and output. Whoever starts the target closes it."""
        return None

    @property
    def terminal(self) -> str | None:
        """The path of the pseudo-terminal that the target is to open, if it has one."""
        return None

    def has_unread_input(self) -> bool:
        """Whether it is seen to have stopped reading. Only a transport without connections is asked."""
        return False

    def is_taken(self) -> bool:
        """Whether something else listens there already."""
        return False

    def is_ready(self, process: int) -> bool:
        """Whether the target can be reached. `process` is in the same network namespace as the target."""
        return True

    def can_be_bound(self) -> bool:
        return True

    def listening_elsewhere(self) -> "Transport | None":
        """Where a target that is not ready listens instead, if that is a usual mistake."""
        return None

    # For testing a client.

    def own_network(self, settings: Settings) -> IPv4Interface:
        """Our address as clients see it, with its netmask."""
        return IPv4Interface("127.0.0.1/24")

    def client_identity(self, peer: PeerAddress, request: bytes, model: Model | None) -> Hashable:
        """The same for all transactions of one client."""
        return None
