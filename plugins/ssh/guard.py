"""Decides which payloads may be sent, whatever has made them.

It lists what is allowed, since servers have names of their own for forwarding. An allowed name may have more behind it:
a server then takes it for that name, or for an unknown one.
"""

import re

from . import wire
from .wire import split_string, string

_CHANNEL_TYPES = (b"session",)
_GLOBAL_REQUESTS = (b"keepalive@openssh.com", b"no-more-sessions@openssh.com", b"hostkeys-prove-00@openssh.com")
_PLAIN_REQUESTS = (b"window-change", b"xon-xoff", b"exit-status", b"keepalive@openssh.com", b"eow@openssh.com")
_FAULT_SIGNAL = re.compile(rb"ABRT|BUS|FPE|(?<!K)ILL|SEGV|SYS|TRAP")  # the program's end would look like a crash

# What the model sends. The terminal's name becomes $TERM, so it is part of the environment.
_TERMINAL = string(b"xterm")
_VARIABLES = [
    string(name) + string(value) for name, value in ((b"LANG", b"C"), (b"LC_ALL", b"POSIX"), (b"TZ", b"UTC0"))
]
_COMMANDS = [string(b"echo " + text) for text in (b"fuzzproto", b"in a terminal", b"with new keys")]
_PROGRAMS = {b"exec": _COMMANDS, b"shell": [b""], b"subsystem": [string(b"sftp")]}
_INPUTS = {
    string(b":\n"): b"shell",  # it does nothing, even if a terminal mode erases a part of it
    string(string(b"\x01\0\0\0\x03")): b"subsystem",  # SFTP's INIT
    string(string(b"\x10\0\0\0\x01" + string(b"."))): b"subsystem",  # and REALPATH
}


class PayloadGuard:
    def __init__(self, may_execute: bool) -> None:
        self._may_execute = may_execute
        self._program = b""  # one for each connection, so that no input reaches a program that it is not meant for
        self._has_offered_compression = False

    def allows(self, payload: bytes) -> bool:
        match wire.number_of(payload):
            case wire.KEXINIT:
                self._has_offered_compression |= b"zlib" in payload.lower()
            case wire.NEWKEYS:  # the server would inflate the later payloads into something else
                return not self._has_offered_compression
            case wire.AUTH_REQUEST:
                return not _sets_password(payload)
            case wire.GLOBAL_REQUEST:
                return split_string(payload[1:])[0].startswith(_GLOBAL_REQUESTS)
            case wire.OPEN:
                return split_string(payload[1:])[0].startswith(_CHANNEL_TYPES)
            case wire.CHANNEL_REQUEST:
                name, rest = split_string(payload[5:])
                return self._allows_request(name, rest[1:])
            case wire.DATA:
                return self._may_execute or (payload[5:] in _INPUTS and self._is_only(_INPUTS[payload[5:]]))
            case wire.EXTENDED_DATA:
                return self._may_execute
        return True

    def _allows_request(self, name: bytes, arguments: bytes) -> bool:
        if name.startswith(b"signal"):
            return not _FAULT_SIGNAL.search(arguments.upper())
        if name.startswith(b"pty-req"):
            return self._may_execute or arguments.startswith(_TERMINAL)
        if name.startswith(b"env"):
            return self._may_execute or (name == b"env" and arguments in _VARIABLES)
        if name.startswith(tuple(_PROGRAMS)):
            return self._may_execute or (arguments in _PROGRAMS.get(name, ()) and self._is_only(name))
        return name.startswith(_PLAIN_REQUESTS)

    def _is_only(self, program: bytes) -> bool:
        self._program = self._program or program
        return program == self._program


def _sets_password(request: bytes) -> bool:
    rest = request[1:]
    for _ in range(3):  # the user, the service and the method
        method, rest = split_string(rest)
    _, new_password = split_string(rest[1:])
    return method.startswith(b"password") and any(rest[:1]) and bool(new_password)


def without_lengths(data: bytes) -> bytes:
    """For bytes in which a server may start to read anywhere. No name fits into them, as its length needs zeros."""
    return data.replace(b"\0\0", b"\0\xff")
