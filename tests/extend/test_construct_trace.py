"""Fields are found inside every kind of construct, and neither the definition nor the library is changed."""

import construct as c
import pytest

from fuzzproto.infer.layouts.parts import parts_of

BODY = c.Struct("kind" / c.Byte, "text" / c.Prefixed(c.Byte, c.GreedyBytes))
DATA = b"\1\2hi"


class Unchanged(c.Adapter):
    def _decode(self, value, context, path):
        return value


class Table(c.Construct):
    def __init__(self):
        super().__init__()
        self._entries = {1: ("body", BODY)}

    def _parse(self, stream, context, path):
        return self._entries[1][1]._parsereport(stream, context, path)


class Delegating(c.Construct):
    inner = BODY

    def _parse(self, stream, context, path):
        return self.inner.parse_stream(stream)


def reject(value, context):
    raise c.ValidationError


def leaves_of(layout, data):
    return [(part.name, data[part.start : part.end]) for part in parts_of(layout, data).walk() if not part.children]


LAYOUTS = {
    "switch": c.Switch(1, {1: BODY, 2: c.Byte}),
    "default": c.Switch(3, {2: c.Byte}, default=BODY),
    "then": c.IfThenElse(True, BODY, c.Byte),
    "else": c.IfThenElse(False, c.Byte, BODY),
    "select": c.Select(c.Struct("other" / c.Byte, c.Const(b"x")), BODY),
    "hook": c.Select(c.Byte * reject, BODY),
    "lazy bound": c.LazyBound(lambda: BODY),
    "compiled": BODY.compile(),
    "compiled member": c.Struct(BODY.compile()),
    "union": c.Union(0, "body" / BODY, "other" / c.Int16ub),
    "peek": c.Sequence(c.Peek(c.Int16ub), BODY),
    "named tuple": c.NamedTuple("Body", "kind text", BODY),
    "adapter": Unchanged(BODY),
    "private attribute": Table(),
    "class attribute": Delegating(),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_fields_are_found_inside(name):
    assert leaves_of(LAYOUTS[name], DATA) == [("kind", b"\1"), ("text length", b"\2"), ("text", b"hi")]


def test_a_definition_may_contain_itself():
    bound = c.Struct("more" / c.Byte, c.If(c.this.more, c.LazyBound(lambda: bound)))
    cyclic = c.Struct("more" / c.Byte)
    cyclic.subcons.append(c.If(c.this.more, cyclic))
    for layout in (bound, cyclic):
        assert leaves_of(layout, b"\1" * 50 + b"\0") == [("more", b"\1")] * 50 + [("more", b"\0")]


def test_a_lazy_field_is_skipped_by_its_size():
    assert leaves_of(c.LazyArray(1, c.Prefixed(c.Byte, c.GreedyBytes)), b"\2hi") == [("", b"\2hi")]


def test_nothing_is_changed_even_during_the_parse():
    def state():
        return dict(vars(c.Construct)), dict(vars(layout)), list(layout.subcons), dict(switch.cases)

    seen = []
    switch = c.Switch(1, {1: BODY * (lambda value, context: seen.append(state()))})
    layout = c.Struct(switch)
    before = state()
    parts_of(layout, DATA)
    assert seen == [before] and state() == before
