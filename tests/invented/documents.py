"""Bodies in self-describing formats. Each holds a constant number and the values, which may be one level down."""

from invented.bodies import MOST_VALUES
from invented.lengths import BerLength, Fixed, Varint, prefixed, take_prefixed
from invented.strict import after, need, take

KEYS = ["name", "path", "data", "user", "note", "topic", "label", "item"]


class Document:
    def __init__(self, pick):
        self.number = pick.choice([1, 2, 7, 100, 300, 20000])
        self.is_nested = pick.random() < 0.5
        self.keys = pick.sample(KEYS, MOST_VALUES)
        self.is_variant = pick.random() < 0.35  # each format says what its variant is
        self.name = type(self).__name__.lower() + ("(nested)" if self.is_nested else "")


class Tagged(Document):
    """What protobuf and BER have in common. A subclass gives `length`, `first`, `group` and `tag`."""

    def write(self, values):
        items = b"".join(self.tag(at) + prefixed(self.length, value) for at, value in enumerate(values))
        return self.first() + (self.group + prefixed(self.length, items) if self.is_nested else items)

    def read(self, data):
        data, values = after(self.first(), data), []
        if self.is_nested:
            data = self.content(self.group, data)
        while data:
            need(len(values) < MOST_VALUES)
            value, data = take_prefixed(self.length, after(self.tag(len(values)), data))
            values.append(value)
        return values

    def content(self, tag, data):
        inside, rest = take_prefixed(self.length, after(tag, data))
        need(not rest)
        return inside


class Protobuf(Tagged):
    """The variant has one repeated field."""

    length, group = Varint(), b"\x12"

    def first(self):
        return b"\x08" + Varint().write(self.number)

    def tag(self, position):
        return bytes([(3 if self.is_variant else position + 2) << 3 | 2])


class Ber(Tagged):
    """The variant has context tags in place of OCTET STRING."""

    length, group = BerLength(), b"\xa3"

    def first(self):
        return b"\x02" + prefixed(self.length, self.number.to_bytes(self.number.bit_length() // 8 + 1))

    def tag(self, position):
        return bytes([0x80 + position if self.is_variant else 4])

    def write(self, values):
        return b"\x30" + prefixed(self.length, super().write(values))

    def read(self, data):
        return super().read(self.content(b"\x30", data))


class Tree(Document):
    """What MessagePack and CBOR have in common. The variant has arrays in place of maps."""

    def tree(self, items):
        if self.is_variant:
            return [self.number, items] if self.is_nested else [self.number, *items]
        named = dict(zip(self.keys, items, strict=False))
        return {"v": self.number, **({"args": named} if self.is_nested else named)}

    def write(self, values):
        is_text = [value.decode(errors="replace").isprintable() and value.isascii() for value in values]
        return self.dump(self.tree([v.decode() if text else v for v, text in zip(values, is_text, strict=True)]))

    def read(self, data):
        def members(node):
            need(isinstance(node, list | dict))
            return list(node.values()) if isinstance(node, dict) else node

        tree = self.load(data)
        items = members(members(tree)[1]) if self.is_nested else members(tree)[1:]
        need(tree == self.tree(items) and all(isinstance(item, str | bytes) for item in items))
        return [item.encode() if isinstance(item, str) else item for item in items]


class Msgpack(Tree):
    def dump(self, tree):
        import msgpack

        return msgpack.packb(tree)

    def load(self, data):
        import msgpack

        return msgpack.unpackb(data)


class Cbor(Tree):
    def dump(self, tree):
        import cbor2

        return cbor2.dumps(tree)

    def load(self, data):
        """Not by cbor2, whose tags build regular expressions and huge numbers in unbounded time."""
        tree, rest = self.item(data, 0)
        need(not rest)
        return tree

    def item(self, data, depth):
        (first,), data = take(data, 1)
        major, argument = divmod(first, 32)
        need(major in (0, 2, 3, 4, 5) and argument < 28 and depth < 3)
        if argument >= 24:
            argument, data = Fixed(1 << argument - 24, "big").read(data)
        if major == 0:
            return argument, data
        if major in (2, 3):
            value, data = take(data, argument)
            return value.decode() if major == 3 else value, data
        need(argument <= MOST_VALUES + 1)
        items = []
        for _ in range(argument if major == 4 else 2 * argument):
            item, data = self.item(data, depth + 1)
            items.append(item)
        return items if major == 4 else dict(zip(items[::2], items[1::2], strict=True)), data


class Xml(Document):
    """The variant has its values in attributes."""

    def __init__(self, pick):
        super().__init__(pick)
        self.declaration = pick.choice([b"", b'<?xml version="1.0" encoding="UTF-8"?>'])

    def write(self, values):
        items = b""
        for key, value in zip(map(str.encode, self.keys), values, strict=False):
            for character, entity in (b"&", b"&amp;"), (b"<", b"&lt;"), (b">", b"&gt;"), (b'"', b"&quot;"):
                value = value.replace(character, entity)
            items += b'<%s value="%s"/>' % (key, value) if self.is_variant else b"<%s>%s</%s>" % (key, value, key)
        if self.is_nested:
            items = b"<args>%s</args>" % items
        return self.declaration + b'<message v="%d">%s</message>' % (self.number, items)

    def read(self, data):
        from xml.etree.ElementTree import fromstring

        need(b"<!DOCTYPE" not in data and b"\0" not in data)  # so that no entity is defined, in UTF-16 either
        parent = fromstring(data)
        need(parent.tag == "message" and parent.attrib == {"v": str(self.number)} and not parent.text)
        if self.is_nested:
            (parent,) = parent
            need(parent.tag == "args" and not (parent.attrib or parent.text or parent.tail))
        need([item.tag for item in parent] == self.keys[: len(parent)])
        for item in parent:
            need(len(item) == 0 and not item.tail)
            need(list(item.attrib) == ["value"] and not item.text if self.is_variant else not item.attrib)
        return [item.get("value", item.text or "").encode() for item in parent]


DOCUMENTS = {"protobuf": Protobuf, "msgpack": Msgpack, "cbor": Cbor, "ber": Ber, "xml": Xml}
