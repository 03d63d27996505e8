"""The passwords and tickets in a session, and the changes that certainly make one invalid."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from fuzzproto.mutate.index import MessageFields
from fuzzproto.mutate.sites import FieldSite
from fuzzproto.mutate.whole_values import whole_values
from fuzzproto.session.edits import Change, Edit, Splice, overwrite, replace, truncate
from fuzzproto.session.model import Calculated, Echo

SHORTEST = 4  # bytes of a credential
_SHORTEST_WITH_TAIL, _LONGEST_COUNTER = 6, 10
_KEYWORD = re.compile(
    rb"(?:\A|[\W_])(?:pass(?:word|wd|phrase)?|pwd?|secret|token|ticket|api[-_]?key|bearer|basic|proof)\Z"
    rb"|sess(?:ion)?[-_]?(?:id|key)?\Z|\Asid\Z",
    re.IGNORECASE,
)


class Invalid(Enum):
    WRONG = auto()
    EMPTY = auto()
    SHORTENED = auto()


class Credential(NamedTuple):
    leg: int
    site: FieldSite
    is_issued: bool  # by the server, so we echo it
    is_named: bool  # as a password or the like
    may_be_shortened: bool = False  # the target was seen to check its second half

    def wrong(self) -> Edit:
        """Of the same size, and in digits, which are valid in most alphabets."""
        data = self.site.info.data
        return Edit(self.site.token, Splice(_other_digit(data), len(data)))

    def wrong_tail(self) -> Edit | None:
        """None if a part of it could be another valid one, as with a counter."""
        data = self.site.info.data
        if len(data) < _SHORTEST_WITH_TAIL or self.site.info.codec or (data.isdigit() and len(data) < _LONGEST_COUNTER):
            return None
        tail = data[len(data) // 2 :]
        return Edit(self.site.token, overwrite(_other_digit(tail) * len(tail), len(data) // 2))

    def wrong_and_short(self) -> Edit:
        data = self.site.info.data
        return Edit(self.site.token, Splice(_other_digit(data[:1]), len(data) // 2))

    def empty(self) -> list[Edit]:
        info = self.site.info
        zeros = [] if info.is_text else [Splice(b"\0", len(info.data))]
        return [Edit(self.site.token, change) for change in (replace(b""), *zeros)]

    def shortened(self) -> list[Edit]:
        sizes = (1, len(self.site.info.data) // 2) if self.may_be_shortened else ()
        return [Edit(self.site.token, truncate(size)) for size in sizes]

    def spoiled_by(self, change: Change) -> Invalid | None:
        """None for any other value, which may be that of a second account."""
        data = self.site.info.data
        if not isinstance(change, Splice) or change.end is not None or change.start is None:
            return None
        if change.start == 0 and (change.size == 0 or change == Splice(b"\0", len(data))):
            return Invalid.EMPTY
        if change.start == 0 and len(change.pattern) == 1 and change.size >= len(data) and data.strip(change.pattern):
            return Invalid.WRONG
        is_prefix = change.size == 0 and 0 < change.start <= len(data) // 2
        return Invalid.SHORTENED if is_prefix and self.may_be_shortened else None


def candidates(fields: MessageFields) -> list[Credential]:
    """The values of a message that could be one, in wire order."""
    flat, values = fields.flat, whole_values(fields)
    named = {_last_of_its_encoding(fields, values, at + 1) for at in range(len(values) - 1) if _is_keyword(values[at])}
    found = []
    for at, site in enumerate(values):
        token = flat.tokens[site.token]
        is_named = at in named or bool(_KEYWORD.search(token.name.encode()))
        is_number = token.codec and not token.rule and not is_named
        if not is_number and (len(site.info.data) >= SHORTEST or (is_named and isinstance(token.rule, Calculated))):
            found.append(Credential(fields.message_site.move.leg, site, isinstance(token.rule, Echo), is_named))
    return found


def _is_keyword(site: FieldSite) -> bool:
    return bool(_KEYWORD.search(site.info.data[-32:]))


def _last_of_its_encoding(fields: MessageFields, values: Sequence[FieldSite], at: int) -> int:
    """An encoded login has the name first, and then the password."""
    layers = [fields.flat.layer_of(fields.flat.spans[site.token][0]) for site in values]
    is_newly_encoded = layers[at].start and layers[at] != layers[at - 1]
    return max(other for other, layer in enumerate(layers) if layer == layers[at]) if is_newly_encoded else at


def _other_digit(data: bytes) -> bytes:
    return b"3" if data.count(b"7") > data.count(b"3") else b"7"
