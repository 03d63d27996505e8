"""Moves this process, and so the target that it starts, into a network namespace that has only loopback."""

import ctypes
import os
import socket
import struct
import sys
from contextlib import suppress
from pathlib import Path

from fuzzproto.errors import JobError
from fuzzproto.process.namespace_limits import namespace_remedy

_NEW_USER, _NEW_NETWORK = 0x10000000, 0x40000000
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1


def enter_network(namespace: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(namespace, _NEW_NETWORK) != 0:
        raise JobError(f"--isolate cannot change between its namespaces here ({os.strerror(ctypes.get_errno())})")


def isolate(as_root: bool = False) -> None:
    """The process must have one thread. `as_root` lets the target open raw sockets and configure the namespace."""
    if sys.platform != "linux":
        raise JobError("--isolate needs Linux; run the target in a container or virtual machine instead")
    import fcntl

    unshare = ctypes.CDLL(None, use_errno=True).unshare
    user, group = os.geteuid(), os.getegid()
    try:
        if unshare(_NEW_NETWORK) != 0:
            if unshare(_NEW_USER | _NEW_NETWORK) != 0:
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
            # A server that thinks it is root tries to drop privileges that it does not have.
            for name, content in (
                ("setgroups", "deny"),
                ("uid_map", f"{0 if as_root else user} {user} 1"),
                ("gid_map", f"{0 if as_root else group} {group} 1"),
            ):
                Path("/proc/self", name).write_text(content)
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sock:
            fcntl.ioctl(sock, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    except OSError as error:
        raise JobError(
            f"--isolate cannot make a network namespace here ({error.strerror}). {namespace_remedy()}. "
            "Or leave it out, and cut the machine or container off from the network"
        ) from None
    # Any port can be bound without privileges, and at once again after a crash. A client with no route hears us.
    for setting in ("ip_unprivileged_port_start", "tcp_max_tw_buckets", "conf/all/rp_filter", "conf/default/rp_filter"):
        with suppress(OSError):
            Path("/proc/sys/net/ipv4", setting).write_text("0")
