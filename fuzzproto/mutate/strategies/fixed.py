"""The fixed strategy: the user's own cases, from a file. docs/reference/heuristics.md describes the format."""

from collections.abc import Sequence

from fuzzproto.mutate.heuristics.base import is_value
from fuzzproto.mutate.sites import LARGEST_GROWTH, FieldSite, MessageSite, Seeds
from fuzzproto.mutate.strategies.interleave import Interleave
from fuzzproto.session import strict_yaml
from fuzzproto.session.case import Case
from fuzzproto.session.edits import Edit, Splice
from fuzzproto.session.strict_yaml import Node

NAME = "fixed"
VERSION = 1

_Sites = Sequence[tuple[MessageSite, FieldSite]]


class FixedStrategy:
    def __init__(self, seeds: Seeds, content: bytes, origin: str) -> None:
        cases = strict_yaml.parse(content, origin).versioned(VERSION, "cases")
        every_value = [
            (message_site, site)
            for message_site in seeds.message_sites
            for site in message_site.sites
            if is_value(site.info)
        ]
        self._entries = [_entry(node, seeds, every_value) for node in cases.items()]
        self._order = Interleave([len(sites) for _, sites in self._entries])

    def __len__(self) -> int:
        return self._order.total

    def __getitem__(self, number: int) -> Case:
        entry, index = self._order.locate(number)
        change, sites = self._entries[entry]
        message_site, site = sites[index]
        return message_site.edited(NAME, Edit(site.token, change))


def _entry(node: Node, seeds: Seeds, every_value: _Sites) -> tuple[Splice, _Sites]:
    fields = node.fields(("text", "hex", "size", "session", "leg", "token"))
    if ("text" in fields) == ("hex" in fields):
        node.fail("give the value with either 'text:' or 'hex:'")
    value = fields["text"].utf8() if "text" in fields else fields["hex"].hex()
    change = Splice(value, fields["size"].integer(0, LARGEST_GROWTH) if "size" in fields and value else len(value))
    if "leg" in fields:
        sites = _named_sites(fields, seeds)
    elif "token" in fields or "session" in fields:
        node.fail("say which leg is meant, with 'leg:'")
    else:
        sites = every_value
    if seeds.datagrams or seeds.largest or change.size > LARGEST_GROWTH:
        sites = [
            (message_site, site) for message_site, site in sites if change.growth(len(site.info.data)) <= site.info.room
        ]
    if not sites:
        node.fail("this value is too large to be sent")
    return change, sites


def _named_sites(fields: dict[str, Node], seeds: Seeds) -> _Sites:
    session, leg = fields["session"].integer(1) if "session" in fields else 1, fields["leg"].integer(1)
    message_site = seeds.by_leg.get((session - 1, leg - 1))
    if message_site is None:
        fields["leg"].fail(f"session {session} sends no leg {leg}; {_why_unsent(seeds, session - 1, leg - 1)}")
    if "token" not in fields:
        whole = [(message_site, site) for site in message_site.sites if site.info.is_leg]
        return whole or fields["leg"].fail(f"leg {leg} holds a frozen token")
    token = fields["token"].integer()
    named = [(message_site, site) for site in message_site.sites if site.token == token]
    return named or fields["token"].fail(
        f"leg {leg} has no token with id {token}, or it is frozen; 'fuzzproto import' writes a file that lists them"
    )


def _why_unsent(seeds: Seeds, session: int, leg: int) -> str:
    legs = seeds.sessions[session].legs if session < len(seeds.sessions) else ()
    if leg < len(legs) and legs[leg].sender is seeds.side:
        return "it is marked 'send: false', or the target did not get that far in the dry runs"
    return "'fuzzproto show' numbers the legs"
