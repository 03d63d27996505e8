"""Any DNS message, as an ordinary construct definition."""

from typing import Any

from construct import (
    Array,
    Bytes,
    Const,
    ExprValidator,
    GreedyBytes,
    GreedyRange,
    Int8ub,
    Int16ub,
    Int32ub,
    Prefixed,
    Rebuild,
    Select,
    Struct,
    Switch,
    len_,
    this,
)

_LABEL = Prefixed(ExprValidator(Int8ub, lambda size, _: 0 < size < 64), GreedyBytes)
_POINTER = ExprValidator(Int16ub, lambda word, _: word >= 0xC000)
_NAME = Struct("label" / GreedyRange(_LABEL), "end" / Select("pointer" / _POINTER, "root label" / Const(0, Int8ub)))
_STRING = Prefixed(Int8ub, GreedyBytes)
_TIMES = ("serial", "refresh", "retry", "expiry", "least TTL")
_TYPE_BITMAPS = "bitmaps" / GreedyRange(Struct("window" / Int8ub, "bitmap" / _STRING))
_HASHING = ("algorithm" / Int8ub, "NSEC3 flags" / Int8ub, "iterations" / Int16ub, "salt" / _STRING)
_DATA = {
    **dict.fromkeys((2, 5, 12, 39), Struct("target" / _NAME)),
    6: Struct("primary" / _NAME, "mailbox" / _NAME, *(name / Int32ub for name in _TIMES)),
    15: Struct("preference" / Int16ub, "target" / _NAME),
    **dict.fromkeys((13, 16, 99), Struct("text" / GreedyRange(_STRING))),
    33: Struct(*(name / Int16ub for name in ("priority", "weight", "port")), "target" / _NAME),
    35: Struct(
        *(name / Int16ub for name in ("order", "preference")),
        *(name / _STRING for name in ("NAPTR flags", "services", "regexp")),
        "target" / _NAME,
    ),
    41: Struct("options" / GreedyRange(Struct("option code" / Int16ub, "option" / Prefixed(Int16ub, GreedyBytes)))),
    46: Struct(
        "type covered" / Int16ub,
        *(name / Int8ub for name in ("algorithm", "labels")),
        *(name / Int32ub for name in ("original TTL", "expiration", "inception")),
        "key tag" / Int16ub,
        "signer" / _NAME,
        "signature" / GreedyBytes,
    ),
    47: Struct("target" / _NAME, _TYPE_BITMAPS),
    50: Struct(*_HASHING, "next hash" / _STRING, _TYPE_BITMAPS),
    51: Struct(*_HASHING),
    257: Struct("CAA flags" / Int8ub, "tag" / _STRING, "value" / GreedyBytes),
}
_QUESTION = Struct("name" / _NAME, "type" / Int16ub, "class" / Int16ub)
_RECORD = Struct(*_QUESTION.subcons, "TTL" / Int32ub, "data" / Prefixed(Int16ub, Switch(this.type, _DATA, GreedyBytes)))
_SECTIONS = ("questions", "answers", "authorities", "additions")


def message(question: Any = _QUESTION) -> Any:
    return Struct(
        "id" / Int16ub,
        "flags" / Int16ub,
        *(f"number of {name}" / Rebuild(Int16ub, len_(this[name])) for name in _SECTIONS),
        *(name / Array(this[f"number of {name}"], question if name == "questions" else _RECORD) for name in _SECTIONS),
    )


def answer_to(size: int) -> Any:
    """The question is one field, which the live one replaces."""
    return message(Struct("asked" / Bytes(size)))


MESSAGE = message()
