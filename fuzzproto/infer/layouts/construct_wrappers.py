"""Tells what a construct does to the bytes that it wraps: which encoding it is, or which bit fields it holds."""

import codecs
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import construct

from fuzzproto.infer.layouts.construct_trace import ParseNode
from fuzzproto.session.encodings import decoded, encoding_named
from fuzzproto.session.stdlib_encodings import ENCODINGS

# What the members of these parse is not the message's own bytes.
TRANSFORMS = (
    construct.Transformed,
    construct.Restreamed,
    construct.Tunnel,
    construct.ProcessXor,
    construct.ProcessRotateLeft,
)
_SAMPLE, _TEXT_SAMPLE = bytes(range(256)), "plain téxt".encode()
_BYTE_ORDER_MARKS = {codecs.BOM_UTF16_LE: "utf-16le", codecs.BOM_UTF16_BE: "utf-16be"}

Decoder = Callable[[bytes], Any]


def as_bytes(value: Any) -> bytes | None:
    return (
        value.encode(errors="surrogatepass") if isinstance(value, str) else value if isinstance(value, bytes) else None
    )


def decoder_of(node: ParseNode) -> Decoder | None:
    layout = node.layout
    if isinstance(layout, construct.Transformed):
        return lambda data: layout.decodefunc(data)
    if isinstance(layout, construct.Restreamed):
        unit = layout.decoderunit
        return lambda data: b"".join(layout.decoder(data[at : at + unit]) for at in range(0, len(data), unit))
    if isinstance(layout, construct.Tunnel | construct.Adapter):
        is_text = isinstance(node.children[0].value, str) and isinstance(layout, construct.Adapter)
        return lambda data: layout._decode(data.decode() if is_text else data, node.context, "")
    return None


def encoding_of(written: bytes, plain: bytes, decode: Decoder) -> str | None:
    """The encoding that explains the recorded bytes, and whose output the definition's decoder reads back."""
    fitting = [
        name for name in (*ENCODINGS, "cobs") if plain and decoded(name, written) == plain and _reads(decode, name)
    ]
    return min(fitting, key=lambda name: encoding_named(name).encode(plain) != written, default=None)


def _reads(decode: Decoder, encoding: str) -> bool:
    sample = _TEXT_SAMPLE if encoding.startswith("utf") else _SAMPLE
    try:
        return as_bytes(decode(encoding_named(encoding).encode(sample))) == sample
    except Exception:  # the user's code, on bytes that may not be meant for it
        return False


def byte_order_mark(layout: Any, written: bytes) -> str | None:
    """For a string in UTF-16 that starts with a byte order mark, the encoding of the rest."""
    is_marked = isinstance(layout, construct.StringEncoded) and codecs.lookup(layout.encoding).name == "utf-16"
    return _BYTE_ORDER_MARKS.get(written[:2]) if is_marked else None


def bitwise_member(node: ParseNode) -> tuple[ParseNode, bool] | None:
    """For Bitwise, its member, whose offsets count bits, and whether ByteSwapped stands around it."""
    function = vars(node.layout).get("decodefunc") or vars(node.layout).get("decoder")
    if function is construct.lib.bytes2bits:
        return node.children[0], False
    inner = bitwise_member(node.children[0]) if function is construct.lib.swapbytes else None
    return inner and (inner[0], not inner[1])


class BitMember(NamedTuple):
    name: str
    width: int
    nodes: tuple[ParseNode, ...]  # those around it that hold nothing else


def bit_members(node: ParseNode, name: str, around: tuple[ParseNode, ...] = ()) -> Iterator[BitMember]:
    if isinstance(node.layout, construct.Renamed):
        name = node.layout.name or name
    inner = [child for child in node.children if child.start < child.end]
    width = node.end - node.start
    if isinstance(node.layout, TRANSFORMS) or sum(child.end - child.start for child in inner) != width:
        yield BitMember(name, width, (*around, node))
        return
    for child in inner:
        yield from bit_members(child, name, (*around, node) if len(inner) == 1 else ())


def moved(node: ParseNode, by: int) -> ParseNode:
    """The node of a parse that began at zero, at its place in the message."""
    is_own_stream = isinstance(node.layout, TRANSFORMS)
    kept = len(node.children) - isinstance(node.layout, construct.RestreamData)
    children = [child if is_own_stream or at >= kept else moved(child, by) for at, child in enumerate(node.children)]
    return replace(node, start=node.start + by, end=node.end + by, children=children)
