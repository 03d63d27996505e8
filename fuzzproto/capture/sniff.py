"""Live frames from a network interface, through scapy."""

import logging
import select
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from fuzzproto.errors import JobError

_LARGEST_FRAME = 262144
_BUFFER = 1 << 25
_SO_RCVBUFFORCE = 33


class Sniffer:
    def __init__(self, sock: Any, link_type: int) -> None:
        self._socket, self.link_type = sock, link_type

    def frames(self, timeout: float) -> Iterator[bytes]:
        """Yields a bounded number of the waiting frames. If none is waiting, waits up to the timeout for one."""
        for _ in range(10_000):
            if not select.select([self._socket.ins], [], [], timeout)[0]:
                return
            if frame := self._socket.recv_raw(_LARGEST_FRAME)[1]:
                yield frame
            timeout = 0


@contextmanager
def sniffing(interface: str, bpf: str | None) -> Iterator[Sniffer]:
    names = [name for _, name in socket.if_nameindex()]
    if interface not in names:
        raise JobError(f"there is no interface '{interface}'; choose one of: {', '.join(names)}")
    logging.getLogger("scapy.runtime").setLevel(logging.CRITICAL)
    import scapy.arch
    import scapy.layers.inet  # noqa: F401 (registers the link types)
    from scapy.config import conf
    from scapy.error import Scapy_Exception

    # Loopback shows each frame both leaving and arriving, and scapy's sending socket skips those that leave.
    kind: Any = conf.L2socket if interface == conf.loopback_name else conf.L2listen
    try:
        sock = kind(iface=interface, filter=bpf, promisc=False)
    except PermissionError:
        raise JobError("sniffing needs root or CAP_NET_RAW; without them, record with --listen and --target") from None
    except (Scapy_Exception, ImportError) as error:
        raise JobError(f"cannot use the filter '{bpf}' ({error}); check it, and that libpcap is installed") from None
    with sock:
        for option in (socket.SO_RCVBUF, _SO_RCVBUFFORCE):
            with suppress(OSError):
                sock.ins.setsockopt(socket.SOL_SOCKET, option, _BUFFER)
        yield Sniffer(sock, conf.l2types.layer2num.get(sock.LL, 1))
