"""Which IP destinations no router forwards. Standalone scripts embed this file."""


def stays_on_link(address: bytes) -> bool:
    """Whether it is in 224.0.0.0/24 or ff02::/16, or is 255.255.255.255."""
    return address.startswith(b"\xff\x02" if len(address) == 16 else (b"\xe0\0\0", b"\xff\xff\xff\xff"))
