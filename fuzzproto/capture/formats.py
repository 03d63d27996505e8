"""Tells the format of a file by its first bytes."""

PCAPNG_MAGIC = b"\n\r\r\n"
# Alexey Kuznetzov's variant, which some routers still write, and the plain magic of the same byte order.
MODIFIED_PCAP_MAGICS = {b"\xa1\xb2\xcd\x34": b"\xa1\xb2\xc3\xd4", b"\x34\xcd\xb2\xa1": b"\xd4\xc3\xb2\xa1"}
CAPTURE_MAGICS = (
    PCAPNG_MAGIC,
    *MODIFIED_PCAP_MAGICS,
    *MODIFIED_PCAP_MAGICS.values(),
    b"\xa1\xb2\x3c\x4d",  # with nanoseconds
    b"\x4d\x3c\xb2\xa1",
)

_CONVERT = "convert it with 'editcap -F pcapng', or save it as pcapng in Wireshark"
_UNPACK = "unpack it first"
_OTHER_FORMATS = {
    b"snoop\0\0\0": ("a Solaris snoop capture", _CONVERT),
    b"GMBU": ("a Microsoft Network Monitor capture", _CONVERT),
    b"RTSS": ("a Microsoft Network Monitor capture", _CONVERT),
    b"XCP\0": ("a NetXRay or Sniffer capture", _CONVERT),
    b"TRSNIFF data": ("a Sniffer capture", _CONVERT),
    b"\x7fver": ("an OmniPeek capture", _CONVERT),
    b"ObserverPktBuffer": ("an Observer capture", _CONVERT),
    b"iptrace ": ("an AIX iptrace capture", _CONVERT),
    b"btsnoop\0": ("a Bluetooth capture", "only traffic over Ethernet or IP can be played"),
    b"LOGG": ("a Vector BLF log of a CAN bus", "only traffic over Ethernet or IP can be played"),
    b"PK\x03\x04": ("a zip archive", f"{_UNPACK}, or export a Fiddler or Charles session as HAR"),
    b"7z\xbc\xaf\x27\x1c": ("a 7z archive", _UNPACK),
    b"Rar!\x1a\x07": ("a RAR archive", _UNPACK),
    b"\x02\x21\x4c\x18": ("compressed in lz4's legacy format", _UNPACK),
    b"\x1f\x9d": ("compressed with compress", _UNPACK),
}


def unsupported_format(head: bytes) -> str | None:
    """What the file is and what to do about it, if its format is known but cannot be read."""
    for magic, (name, remedy) in _OTHER_FORMATS.items():
        if head.startswith(magic):
            return f"{name}, which is not supported; {remedy}"
    return None
