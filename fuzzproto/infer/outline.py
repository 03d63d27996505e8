"""Tokenizes a message cheaply: its framing length and checksums, and one token for each stretch between them."""

from collections.abc import Sequence
from functools import lru_cache

from fuzzproto.infer.field_map import FieldMap
from fuzzproto.infer.text_tokens import text_end
from fuzzproto.infer.token_tree import FieldRange
from fuzzproto.session.model import Kind, Token


def outline_tokens(data: bytes, envelope: Sequence[FieldRange]) -> tuple[Token, ...]:
    if not envelope:
        return (Token(0, Kind.STRING if data and text_end(data, 0, len(data)) == len(data) else Kind.BLOB, data),)
    tokens, start = [], 0
    for blank in _blank_tokens(len(data), tuple(envelope)):
        end = start + len(blank.data)
        tokens.append(Token(blank.id, blank.kind, data[start:end], (), blank.codec, blank.rule))
        start = end
    return tuple(tokens)


@lru_cache(maxsize=1024)
def _blank_tokens(size: int, envelope: tuple[FieldRange, ...]) -> tuple[Token, ...]:
    """Messages of one shape differ only in their bytes."""
    field_map = FieldMap(bytes(size))
    for field in envelope:
        field_map.claim(field)
    return field_map.build()
