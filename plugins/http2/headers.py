"""Header fields as lines of text."""

from collections.abc import Iterable

_LINE_END = b"\r\n"


def header_text(fields: Iterable[tuple[bytes, bytes]]) -> bytes:
    return b"".join(b"%s: %s\r\n" % (name, value) for name, value in fields)


def with_body(text: bytes, body: bytes) -> bytes:
    return text + _LINE_END + body


def split_body(payload: bytes) -> tuple[bytes, bytes | None]:
    text, empty_line, body = payload.partition(2 * _LINE_END)
    return text, body if empty_line else None


def header_fields(text: bytes) -> list[tuple[bytes, bytes]]:
    """A line without a name stays in the value before it, so that a line break can be injected there."""
    fields: list[tuple[bytes, list[bytes]]] = []
    for line in text.removesuffix(_LINE_END).split(_LINE_END) if text else ():
        colon = line.find(b":", 1)  # a pseudo-header's name starts with one
        if colon > 0:
            fields.append((line[:colon], [line[colon + 1 :].removeprefix(b" ")]))
        elif fields:
            fields[-1][1].append(line)
        else:
            fields.append((line, []))
    return [(name, _LINE_END.join(lines)) for name, lines in fields]


def headers_of(payload: bytes) -> dict[bytes, bytes]:
    text, _ = split_body(payload)
    return dict(header_fields(text))
