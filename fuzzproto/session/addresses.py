"""The ways in which a message holds an IP address. Standalone scripts embed this file."""

import ipaddress
from enum import Enum


class AddressForm(str, Enum):  # noqa: UP042 (scripts run on Python 3.10, which lacks StrEnum)
    TEXT = "text"
    COMMA = "comma"  # 127,0,0,1
    IPV4 = "ipv4"  # four bytes
    IPV6 = "ipv6"

    def __str__(self) -> str:
        return self.value

    @property
    def is_text(self) -> bool:
        return self in (AddressForm.TEXT, AddressForm.COMMA)

    def encode_host(self, host: str) -> bytes:
        """An address that does not fit the form becomes loopback, so that it names nobody else."""
        address = ipaddress.ip_address(host.partition("%")[0])
        if self is AddressForm.TEXT:
            return str(address).encode()
        if (address.version == 6) != (self is AddressForm.IPV6):
            address = ipaddress.ip_address("::1" if self is AddressForm.IPV6 else "127.0.0.1")
        return str(address).replace(".", ",").encode() if self is AddressForm.COMMA else address.packed
