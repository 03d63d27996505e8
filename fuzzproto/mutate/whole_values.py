"""The values of a message, each in one piece. A file's name or a password is often a group of several tokens."""

import re
from collections.abc import Iterator, Sequence
from itertools import product, zip_longest
from typing import TypeVar

from fuzzproto.mutate.index import MessageFields, MutationIndex
from fuzzproto.mutate.sites import FieldSite, MessageSite
from fuzzproto.session.case import Case
from fuzzproto.session.edits import WHOLE_LEG, Change, Edit
from fuzzproto.session.model import Kind, Span, Token
from fuzzproto.session.render import FlatMessage

_ONE_VALUE = re.compile(rb"[\w.+@~!#/\\%-]*\w[\w.+@~!#/\\%*$-]*={0,2}")
_NAME_OR_PATH = re.compile(rb"[a-zA-Z].*[./\\]|[./\\].*[a-zA-Z]")
_AFTER_A_KEY, _VERSION = re.compile(rb'"?: |":|=(?![=\s])'), re.compile(rb"[A-Z]+/\d\.\d")
_First = TypeVar("_First")
_Second = TypeVar("_Second")


def whole_values(fields: MessageFields) -> list[FieldSite]:
    """In wire order, with echoed and calculated ones. An encoded group gives the values of its plain form."""

    def inside(token: Token) -> Iterator[FieldSite]:
        site = fields.sites.get(token.id)
        if not token.children:
            if site and token.kind is not Kind.DELIMITER and not isinstance(token.rule, Span):
                yield site
        elif site and _is_one_value(token, site):
            yield site
        else:
            for child in token.children:
                yield from inside(child)

    return list(inside(fields.flat.tokens[WHOLE_LEG]))


def text_values(index: MutationIndex) -> list[tuple[MessageSite, FieldSite]]:
    """Of all messages in turn, the likeliest to hold a name or a path first. The names of fields are left out."""
    rows = []
    for message in index.seeds.message_sites:
        fields = index[message.move.leg_id]
        values = [site for site in whole_values(fields) if site.info.is_text and _is_chosen_freely(fields.flat, site)]
        ordered = sorted([*values[1:], *values[:1]], key=lambda site: not _NAME_OR_PATH.search(site.info.data))
        rows.append([(message, site) for site in ordered])
    return [pair for column in zip_longest(*rows) for pair in column if pair]


def best_first(first: Sequence[_First], second: Sequence[_Second]) -> Iterator[tuple[_First, _Second]]:
    """All pairs of two lists that each begin with their best items."""
    ranks = sorted(product(range(len(first)), range(len(second))), key=lambda pair: (pair[0] + 1) * (pair[1] + 4))
    return ((first[one], second[other]) for one, other in ranks)


def probe(label: str, message: MessageSite, site: FieldSite, change: Change) -> list[Case]:
    """The clean case with this change, unless the message cannot hold it."""
    if change.growth(len(site.info.data)) > site.info.fit:
        return []
    return [message.edited(label, Edit(site.token, change))._replace(family=label)]


def _is_chosen_freely(flat: FlatMessage, site: FieldSite) -> bool:
    _, end = flat.extent(site.token)
    is_key = _AFTER_A_KEY.match(flat.expanded, end) or _VERSION.fullmatch(site.info.data)
    return not (is_key or flat.tokens[site.token].rule)


def _is_one_value(group: Token, site: FieldSite) -> bool:
    is_plain = not (group.encoding or group.wrapped or site.info.holds_derived)
    return is_plain and bool(_ONE_VALUE.fullmatch(site.info.data))
