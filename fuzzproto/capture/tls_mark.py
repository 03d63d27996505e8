"""The TCP option with which a recording in plain text says where TLS began. Other programs ignore it."""

import struct

EXPERIMENTAL_OPTION = 253  # RFC 6994
_EXPERIMENT_ID = b"fz"
_LONGEST_ALPN = 36  # TCP has room for 40 bytes of options


def tls_mark(alpn: str) -> bytes:
    name = alpn.encode() if len(alpn.encode()) <= _LONGEST_ALPN else b""
    return struct.pack("BB2s", EXPERIMENTAL_OPTION, 4 + len(name), _EXPERIMENT_ID) + name + bytes(-len(name) % 4)


def marked_alpn(options: bytes) -> str | None:
    """Takes options that start with an experimental one. Returns None if it is someone else's."""
    return options[4 : options[1]].decode(errors="replace") if options[2:4] == _EXPERIMENT_ID else None
