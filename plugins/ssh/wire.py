"""SSH's message numbers and data types: RFC 4250 and RFC 4251. The readers accept any bytes."""

DISCONNECT, IGNORE, UNIMPLEMENTED, DEBUG, SERVICE_ACCEPT, EXT_INFO = 1, 2, 3, 4, 6, 7
KEXINIT, NEWKEYS, ECDH_INIT, ECDH_REPLY = 20, 21, 30, 31
AUTH_REQUEST, AUTH_FAILURE, AUTH_SUCCESS, BANNER, AUTH_MORE = 50, 51, 52, 53, 60
GLOBAL_REQUEST, REQUEST_SUCCESS, REQUEST_FAILURE = 80, 81, 82
OPEN, OPEN_CONFIRMATION, OPEN_FAILURE, WINDOW_ADJUST, DATA, EXTENDED_DATA = range(90, 96)
EOF, CLOSE, CHANNEL_REQUEST, CHANNEL_SUCCESS, CHANNEL_FAILURE = range(96, 101)


def number_of(payload: bytes) -> int:
    return sum(payload[:1])


def string(value: bytes) -> bytes:
    return len(value).to_bytes(4) + value


def mpint(value: int) -> bytes:
    return string(value.to_bytes(value.bit_length() // 8 + 1) if value else b"")


def split_string(data: bytes) -> tuple[bytes, bytes]:
    """The first string, as far as it is there, and what follows it."""
    end = 4 + int.from_bytes(data[:4])
    return data[4:end], data[end:]


def strings(data: bytes, count: int) -> list[bytes]:
    """Those that are missing are empty."""
    found = []
    for _ in range(count):
        value, data = split_string(data)
        found.append(value)
    return found
