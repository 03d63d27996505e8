"""Values of other types, in the place of a value of a self-describing format. Each of them is well-formed."""

import re
import struct
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from fuzzproto.mutate.heuristics.base import TokenHeuristic
from fuzzproto.mutate.sites import FieldInfo
from fuzzproto.session.edits import replace
from fuzzproto.session.numbers import Codec

_DEPTHS = (40, 300, 5000)  # within the usual limits on nesting, just beyond them, and enough to fill a small stack
_VARINT, _BER_LENGTH = Codec("varint"), Codec("ber")


def _hex(*values: str) -> list[bytes]:
    return [bytes.fromhex(value) for value in values]


_CBOR = (
    *_hex(
        "f6", "01", "61 61", "80", "a0", "20", "f5", "41 ff", "f9 3e00"
    ),  # null, 1, "a", [], {}, -1, true, bytes, 1.5
    *_hex("1b ffffffffffffffff", "3b ffffffffffffffff", "60", "40", "f7", "f0"),  # the widest, empty, and unusual
    *_hex("f9 7e00", "fa ff800000", "fb 7fefffffffffffff"),  # NaN, -infinity, the largest float
    *_hex("c2 49 010000000000000000", "c3 49 010000000000000000", "c4 82 21 01", "c1 00"),  # bignums, 0.01, a date
    *_hex("9f ff", "bf ff", "7f 6161 60 ff", "5f ff"),  # of indefinite length
)
_MSGPACK = (
    *_hex("c0", "01", "a1 61", "90", "80", "ff", "c3", "c4 01 ff", "ca 3fc00000"),  # the same types as for CBOR
    *_hex("cf ffffffffffffffff", "d3 8000000000000000", "a0", "c4 00"),
    *_hex("ca 7fc00000", "ca ff800000", "cb 7fefffffffffffff"),
    *_hex("d4 01 00", "c7 00 7f", "d6 ff ffffffff"),  # extensions, of which the last is a timestamp
)
_BER = (
    *_hex("05 00", "02 01 01", "04 01 61", "30 00", "02 01 ff", "01 01 ff", "0c 01 61", "06 03 2b0601", "31 00"),
    *_hex("02 09 00ffffffffffffffff", "02 08 8000000000000000", "04 00", "03 02 0780", "0a 01 7f", "1e 02 0061"),
    *_hex("09 03 80ff03", "09 01 42", "09 01 41"),  # 1.5, NaN, -infinity
    b"\x18\x0f99991231235959Z",
)
_JSON = (
    *(b"null", b"1", b'"a"', b"[]", b"{}", b"-1", b"true", b"1.5", b'""', b"false"),
    *(b"18446744073709551615", b"-9223372036854775808", b"1e999", b"9" * 400, b'"\\u0000"'),
)
_XML_TEXTS = (b"a", b"1", b"-1", b"true", b"1.5", b"NaN", b"18446744073709551615", b"&#97;&amp;&#x10FFFF;")
_XML_MARKUP = (b"<a/>", b"a<a>a</a>a", b"<![CDATA[<a>&]]>", b"<!--a-->", b"<?a a?>")
_XML_ELEMENT = re.compile(rb"""(<([^\s/>]++)(?:[^"'/>]++|"[^"]*+"|'[^']*+')*+)(?:/>|>(.*)</[^<]*+)""", re.DOTALL)
_XML_NIL = b' xmlns:nil="http://www.w3.org/2001/XMLSchema-instance" nil:nil="true"/>'  # a name, which is not fetched


def _nested(value: bytes, *containers: tuple[bytes, bytes]) -> list[bytes]:
    """The value deep inside each kind of container, which is given by what opens and closes it."""
    return [opening * depth + value + closing * depth for depth in _DEPTHS for opening, closing in containers]


def _sized_nest(key: bytes, codec: Codec, value: bytes, depth: int) -> bytes:
    """The value inside so many containers that each have a length."""
    heads, size = [], len(value)
    for _ in range(depth):
        heads.append(key + codec.encode(size))
        size += len(heads[-1])
    return b"".join(reversed(heads)) + value


@cache
def _deep(key: bytes, codec: Codec) -> tuple[bytes, ...]:
    return tuple(_sized_nest(key, codec, b"", depth) for depth in _DEPTHS)


def _cbor(info: FieldInfo) -> Iterator[bytes]:
    yield from _CBOR
    yield b"\xd8\x18" + Codec("cbor-bytes").encode(len(info.data)) + info.data  # as embedded CBOR
    yield from (opening + info.data for opening in (b"\x81", b"\xa1\x61a", b"\xd9\xff\x00"))
    yield from _DEEP["cbor"]


def _msgpack(info: FieldInfo) -> Iterator[bytes]:
    yield from _MSGPACK
    yield from (opening + info.data for opening in (b"\x91", b"\x81\xa1a"))
    yield from _DEEP["msgpack"]


def _json(info: FieldInfo) -> Iterator[bytes]:
    yield from _JSON
    yield from (b"[%s]" % info.data, b'{"a":%s}' % info.data)
    if not re.search(rb'["\\\n\r\t]', info.data):
        yield b'"%s"' % info.data
    yield from _DEEP["json"]


def _protobuf(info: FieldInfo) -> Iterator[bytes]:
    """The same field number with each wire type."""
    key = (_VARINT.decode(info.data) or (8,))[0] & ~7
    number, fixed64, sized, group, group_end, fixed32 = (_VARINT.encode(key | wire_type) for wire_type in range(6))
    yield number + _VARINT.encode(-1)  # the schema decides whether it is negative, and many forget that it can be
    yield from (number + b"\1", sized + b"\1a", fixed32 + struct.pack("<f", 1.5), fixed64 + struct.pack("<d", 1.5))
    yield from (group + group_end, sized + b"\0", sized + b"\1\xff", sized + b"\3\1\2\3")  # the last is a packed list
    yield from (number + _VARINT.encode(value) for value in (0, 2**63 - 1))
    yield from (fixed32 + b"\xff" * 4, fixed64 + b"\xff" * 8)  # NaN, or -1
    yield _sized_nest(sized, _VARINT, info.data, 1)
    yield from _deep(sized, _VARINT)
    yield from (group * depth + group_end * depth for depth in _DEPTHS)


def _ber(info: FieldInfo) -> Iterator[bytes]:
    yield from _BER
    data = info.data
    yield _sized_nest(b"\x30", _BER_LENGTH, data, 1)
    if (tag := re.match(rb"[\x1f\x3f\x5f\x7f\x9f\xbf\xdf\xff][\x80-\xff]*+.|.", data, re.DOTALL)) and (
        length := _BER_LENGTH.decode(data, tag.end())
    ):
        yield from _retagged(tag[0], data[length[1] :])
    yield from _deep(b"\x30", _BER_LENGTH)
    yield from _DEEP["ber"]


def _retagged(tag: bytes, contents: bytes) -> Iterator[bytes]:
    """The same contents under other tags, and in the other of the primitive and constructed forms."""
    form, rest = tag[0] & 0x20, _BER_LENGTH.encode(len(contents)) + contents
    constructed = bytes([tag[0] | 0x20]) + tag[1:]
    members = contents if form else b"\x04" + rest
    yield constructed + b"\x80" + members + b"\0\0"  # of indefinite length
    yield (bytes([tag[0] ^ form]) + tag[1:] + rest) if form else _sized_nest(constructed, _BER_LENGTH, members, 1)
    yield (b"\x30" if form else b"\x04") + rest
    # The other alternatives of a CHOICE differ in their number.
    tag_class = tag[0] & 0xC0 or 0x80
    yield from (bytes([tag_class | form | number]) + rest for number in (*range(10), 30))
    yield from (bytes([other | form]) + rest for other in (0x40, 0x80, 0xC0))
    yield bytes([tag_class | form | 0x1F]) + b"\x8f\xff\xff\xff\x7f" + rest  # the number 2**32 - 1


def _xml(info: FieldInfo) -> Iterator[bytes]:
    if not (element := _XML_ELEMENT.fullmatch(info.data)):
        return
    opening, name, contents = element[1], element[2], element[3] or b""

    def holding(other: bytes) -> bytes:
        return b"%s>%s</%s>" % (opening, other, name)

    yield opening + b"/>"
    yield from map(holding, (*_XML_MARKUP, *_XML_TEXTS, info.data))
    if b"]]>" not in contents:
        yield holding(b"<![CDATA[%s]]>" % contents)
    yield opening + _XML_NIL
    if info.is_outermost:
        yield b'<!DOCTYPE %s [<!ENTITY e "a">]>' % name + holding(b"&e;" + contents)
    yield from map(holding, _DEEP["xml"])


_DEEP = {
    "cbor": _nested(b"\0", (b"\x81", b""), (b"\xa1\x61a", b""), (b"\x9f", b"\xff"), (b"\xd9\xff\x00", b"")),
    "msgpack": _nested(b"\0", (b"\x91", b""), (b"\x81\xa1a", b"")),
    "json": _nested(b"0", (b"[", b"]"), (b'{"a":', b"}")),
    "ber": _nested(b"", (b"\x30\x80", b"\0\0")),
    "xml": _nested(b"", (b"<a>", b"</a>")),
}
_OTHER_VALUES: dict[str, Callable[[FieldInfo], Iterable[bytes]]] = {
    "protobuf": _protobuf,
    "msgpack": _msgpack,
    "cbor": _cbor,
    "ber": _ber,
    "xml": _xml,
    "json": _json,
}

CHANGE_TYPE = TokenHeuristic(
    "change-type", 3, lambda info: bool(info.typed), lambda info: map(replace, _OTHER_VALUES[info.typed](info))
)
