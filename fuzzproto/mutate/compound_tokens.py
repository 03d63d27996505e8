"""Room for a word of several parts, such as a path or a host name, which the recording holds as several tokens."""

import re
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import NamedTuple

from fuzzproto.mutate.sites import FieldSite
from fuzzproto.session.case import Move
from fuzzproto.session.edits import Edit, Repeat, insert, replace
from fuzzproto.session.model import Length, Token
from fuzzproto.session.render import FlatMessage

SEPARATOR = re.compile(rb"[./]")
_UNSPACED = re.compile(rb"[!-~]+")


class CompoundToken(NamedTuple):
    """Either one group of text, or elements in a row that each hold a length and one part."""

    elements: tuple[Token, ...]
    flat: FlatMessage
    is_counted: bool

    @property
    def token(self) -> int:
        return self.elements[0].children[1].id if self.is_counted else self.elements[0].id

    def spelled(self, move: Move, word: bytes, keeps_start: bool = False) -> Move:
        """A word of fewer parts takes the last elements. Those before them are dropped, unless it `keeps_start`."""
        if not self.is_counted:
            return _with(move, [Edit(self.token, replace(word))])
        parts, elements = list(filter(None, SEPARATOR.split(word))), self.elements
        filled = zip(reversed(elements), reversed(parts), strict=False)
        edits = [Edit(element.children[1].id, replace(part)) for element, part in filled]
        if surplus := parts[: -len(elements)]:
            edits.append(Edit(elements[0].id, insert(b"".join(map(self._element, surplus)), 0)))
        elif not keeps_start:
            edits += [Edit(element.id, Repeat(0)) for element in elements[: -len(parts)]]
        return _with(move, edits)

    def _element(self, part: bytes) -> bytes:
        start, end = self.flat.spans[self.elements[0].id]
        return b"".join(self.flat.resolve([Edit(self.token, replace(part))])[start:end])


def compound_tokens_in(flat: FlatMessage, sites: Mapping[int, FieldSite]) -> Iterator[CompoundToken]:
    for token in flat.tokens.values():
        if (
            token.children
            and (site := sites.get(token.id))
            and not site.info.holds_derived
            and is_compound(site.info.data)
        ):
            yield CompoundToken((token,), flat, is_counted=False)
        for is_counted, children in groupby(token.children, lambda child: _is_counted_word(child, sites)):
            if is_counted and len(elements := tuple(children)) > 1:
                yield CompoundToken(elements, flat, is_counted=True)


def is_compound(word: bytes) -> bool:
    return bool(_UNSPACED.fullmatch(word) and SEPARATOR.search(word) and word.strip(b"./"))


def _is_counted_word(token: Token, sites: Mapping[int, FieldSite]) -> bool:
    match token.children:
        case (Token(rule=Length()), Token(children=(), rule=None) as word):
            return token.id in sites and word.id in sites and word.is_text
    return False


def _with(move: Move, edits: list[Edit]) -> Move:
    replaced = {edit.token for edit in edits}
    return move._replace(edits=(*(edit for edit in move.edits if edit.token not in replaced), *edits))
