"""Puts the live addresses of the two sides in the place of a packet's recorded ones."""

from dataclasses import replace
from ipaddress import ip_address, ip_network

from fuzzproto.capture.link_scope import stays_on_link
from fuzzproto.infer.raw.protocols import DESTINATION_FIELDS, IP_HEADERS, SOURCE_FIELDS
from fuzzproto.session.addresses import AddressForm
from fuzzproto.session.model import Address, Kind, Side, Token, joined

_FORMS = {4: AddressForm.IPV4, 16: AddressForm.IPV6}
_SOLICITED_NODES = ip_network("ff02::1:ff00:0/104")  # each such group stands for one recorded host
_HEADER_WEIGHT = 0.2  # most faults there end in the target's kernel, and never reach the program


def with_live_addresses(layer: Token, sender: Side) -> Token:
    sources = {joined([field]) for field in layer.children if (layer.name, field.name) in SOURCE_FIELDS}
    is_header = layer.name in IP_HEADERS

    def live(field: Token) -> Token:
        key, data = (layer.name, field.name), joined([field])
        if key not in SOURCE_FIELDS | DESTINATION_FIELDS or len(data) not in _FORMS:
            return field
        field = replace(field, weight=0.0) if is_header else field  # a packet with other addresses is not sent
        if not any(data) or (stays_on_link(data) and ip_address(data) not in _SOLICITED_NODES):
            return field
        is_own = key in SOURCE_FIELDS or (data in sources and not is_header)  # ARP announces by asking for itself
        rule = Address(sender if is_own else sender.other, _FORMS[len(data)])
        return replace(field, kind=Kind.ADDRESS, data=data, children=(), rule=rule)

    return replace(layer, children=tuple(map(live, layer.children)), weight=_HEADER_WEIGHT if is_header else 1.0)
