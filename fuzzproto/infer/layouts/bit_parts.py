"""Makes parts of fields that share bytes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from fuzzproto.infer.layouts.parts import Part
from fuzzproto.session.encodings import BitLayout
from fuzzproto.session.numbers import Codec

_WIDEST = 64  # bits


def packed(fields: Sequence[Part], start: int, data: bytes, order: Literal["be", "le"] = "be") -> Iterator[Part]:
    """Places fields of which only the names and the `bits` are known, the highest first, and yields what holds them.

    A field that fills whole bytes stands alone, and the others are in the smallest groups that do.
    """
    run: list[Part] = []
    for field in fields:
        run.append(field)
        size, spare = divmod(sum(each.bits for each in run), 8)
        if not spare and (order == "be" or field is fields[-1]):
            yield _holder(run, start, data[start : start + size], order if size > 1 else "be")
            run, start = [], start + size


def _holder(fields: list[Part], start: int, written: bytes, order: Literal["be", "le"]) -> Part:
    whole, end = Codec(order, len(written)), start + len(written)
    if len(fields) == 1:
        (field,) = fields
        field.start, field.end, field.codec, field.bits = start, end, whole if field.bits <= _WIDEST else None, 0
        return field
    name, layout = "+".join(field.name for field in fields), BitLayout(tuple(field.bits for field in fields), order)
    if max(layout.widths) > _WIDEST or not BitLayout.named(layout.name):
        return Part(start, end, name)
    above = 0
    for field in fields:
        first, last = (above // 8, -(-(above + field.bits) // 8)) if order == "be" else (0, len(written))
        above += field.bits
        own = replace(whole, width=last - first, mask=(1 << field.bits) - 1 << 8 * last - above)
        own = replace(own, mask=0) if field.bits == 8 * own.width else own
        value, _ = own.decode(written, first) or (0, 0)
        field.start, field.end, field.codec = start + first, start + last, own.matching(written[first:last], value)
    return Part(start, end, name, fields, encoding=layout.name)
