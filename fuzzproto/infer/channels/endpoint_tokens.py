"""Makes tokens of an announced port, and of the addresses in its message."""

import ipaddress
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from fuzzproto.infer.field_map import FieldMap
from fuzzproto.infer.text_tokens import is_text_message
from fuzzproto.session.addresses import AddressForm
from fuzzproto.session.model import Address, Kind, Leg, Port, Rule, Side
from fuzzproto.session.numbers import Codec

_BEFORE_PORT = {
    AddressForm.COMMA: re.compile(rb"(?<![0-9])((?:[0-9]{1,3},){3}[0-9]{1,3}),\Z"),
    AddressForm.TEXT: re.compile(rb"(?<![0-9.])((?:[0-9]{1,3}\.){3}[0-9]{1,3})\W{1,3}\Z"),
}


def with_port(leg: Leg, start: int, end: int, codec: Codec, channel: int, hosts: Mapping[Side, str]) -> Leg:
    field_map = FieldMap.of(leg)
    _derive(field_map, start, end, Kind.PORT, codec, Port(channel))
    for first, last, address in _addresses(leg, start, hosts):
        leaf = field_map.leaves.get((first, last))
        if (last <= start or end <= first) and not (leaf and leaf.kind is Kind.ADDRESS):
            _derive(field_map, first, last, Kind.ADDRESS, None, address)
    return replace(leg, tokens=field_map.build())


def address_before(data: bytes, port_at: int) -> tuple[int, int, AddressForm] | None:
    """The range and form of an IPv4 address in text that stands just before a port."""
    for form, pattern in _BEFORE_PORT.items():
        if found := pattern.search(data, max(0, port_at - 24), port_at):
            return *found.span(1), form
    return None


def _derive(field_map: FieldMap, start: int, end: int, kind: Kind, codec: Codec | None, rule: Rule) -> None:
    if (start, end) not in field_map.leaves:
        field_map.carve(start, end, "", as_leaf=True)
    field_map.leaves[start, end] = field_map.leaves[start, end]._replace(kind=kind, codec=codec, rule=rule)


def _addresses(leg: Leg, port_at: int, hosts: Mapping[Side, str]) -> Iterator[tuple[int, int, Address]]:
    """One that stands just before the port is the sender's, even if a NAT has hidden it from the capture."""
    data = leg.data
    if before := address_before(data, port_at):
        start, end, form = before
        yield start, end, Address(leg.sender, form)
    for side in (leg.sender, leg.sender.other):
        address = ipaddress.ip_address(hosts[side])
        if is_text_message(data):
            form, pattern = (
                AddressForm.TEXT,
                re.compile(rb"(?<![\w.])%s(?![\w]|\.\w)" % re.escape(str(address).encode())),
            )
        else:
            form, pattern = AddressForm(f"ipv{address.version}"), re.compile(re.escape(address.packed))
        yield from ((*found.span(), Address(side, form)) for found in pattern.finditer(data))
