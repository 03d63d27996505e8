"""YAML that people edit. Every scalar stays text, so `no` and `010` mean what they say, and errors name their line."""

import difflib
import re
from collections.abc import Collection
from typing import NoReturn

import yaml

from fuzzproto.errors import JobError

MOST_DEPTH = 200
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_HIGH_BYTE_ESCAPE = re.compile(r"(?<!\\)(?:\\\\)*\\x[89a-fA-F][0-9a-fA-F]")


class Node:
    """One value in a document."""

    def __init__(self, node: yaml.Node, origin: str, source: str) -> None:
        self._node, self._origin, self._source = node, origin, source

    def fail(self, problem: str) -> NoReturn:
        mark = self._node.start_mark
        raise JobError(f"{self._origin}, line {mark.line + 1}, column {mark.column + 1}: {problem}")

    def fields(self, allowed: Collection[str], required: Collection[str] = ()) -> dict[str, "Node"]:
        if not isinstance(self._node, yaml.MappingNode):
            self.fail(f"expected keys and values here, such as '{next(iter(required or allowed))}: ...'")
        found: dict[str, Node] = {}
        for key_node, value in self._node.value:
            key = self._child(key_node)
            name = key.text()
            if name not in allowed:
                key.fail(f"unknown key '{name}'; {_suggestion(name, allowed)}")
            if name in found:
                key.fail(f"'{name}' is given twice")
            found[name] = self._child(value)
        for name in required:
            if name not in found:
                self.fail(f"'{name}' is missing")
        return found

    def items(self) -> list["Node"]:
        if not isinstance(self._node, yaml.SequenceNode) or not self._node.value:
            self.fail("expected a list with at least one entry here, each on a line that starts with '- '")
        return [self._child(item) for item in self._node.value]

    def one_or_more(self) -> list["Node"]:
        return self.items() if self.is_list else [self]

    @property
    def is_list(self) -> bool:
        return isinstance(self._node, yaml.SequenceNode)

    @property
    def is_mapping(self) -> bool:
        return isinstance(self._node, yaml.MappingNode)

    def word(self) -> str:
        """One word of a command. YAML reads a bare {port} as a mapping, so that is turned back into text."""
        written = self._source[self._node.start_mark.index : self._node.end_mark.index]
        return written if self.is_mapping and re.fullmatch(r"\{\w+\}", written) else self.text()

    def text(self) -> str:
        if not isinstance(self._node, yaml.ScalarNode):
            self.fail("expected a single value here; put text in double quotes if it holds { } [ ] or a colon")
        return str(self._node.value)

    def utf8(self) -> bytes:
        text = self.text()
        written = self._source[self._node.start_mark.index : self._node.end_mark.index]
        if written.startswith('"') and _HIGH_BYTE_ESCAPE.search(written):
            self.fail(
                "in YAML, \\x80 to \\xff are characters, not bytes; give raw bytes in hex, or a character as \\u00e9"
            )
        return text.encode(errors="surrogatepass")

    def hex(self) -> bytes:
        try:
            return bytes.fromhex(self.text().replace("0x", "").replace(":", " "))
        except ValueError:
            self.fail(f"expected pairs of hex digits, such as '0d 0a', not '{self.text()[:40]}'")

    def integer(self, least: int = 0, most: int = 2**64 - 1) -> int:
        text = self.text()
        try:
            value = int(text, 16 if "x" in text.lower() else 10)
        except ValueError:
            self.fail(f"expected a whole number, not '{text[:40]}'")
        if not least <= value <= most:
            self.fail(f"expected a number from {least} to {most}, not {text[:40]}")
        return value

    def amount(self) -> float:
        if not re.fullmatch(r"[0-9]{1,6}(\.[0-9]*)?|\.[0-9]+", self.text()):
            self.fail(f"expected a number such as 5 or 0.5, not '{self.text()[:40]}'")
        return float(self.text())

    def positive(self) -> float:
        return self.amount() or self.fail("expected a number above zero")

    def choice(self, allowed: Collection[str]) -> str:
        word = self.text().lower()
        if word not in allowed:
            self.fail(f"unknown value '{self.text()[:40]}'; {_suggestion(word, allowed)}")
        return word

    def flag(self) -> bool:
        return self.choice(("true", "false", "yes", "no", "on", "off")) in ("true", "yes", "on")

    def versioned(self, newest: int, key: str) -> "Node":
        """The contents of a file that has a `version` and one other key."""
        self.check_version(newest)
        return self.fields(("version", key), ("version", key))[key]

    def check_version(self, newest: int) -> None:
        """Call this before checking the keys, since a newer version may have keys that are unknown here."""
        pairs = self._node.value if isinstance(self._node, yaml.MappingNode) else ()
        for version in (self._child(value) for name, value in pairs if name.value == "version"):
            if (number := version.integer(1)) > newest:
                version.fail(
                    f"this is format version {number}, but the newest known here is {newest}; upgrade fuzzproto"
                )

    def _child(self, node: yaml.Node) -> "Node":
        return Node(node, self._origin, self._source)


def parse(content: bytes, origin: str) -> Node:
    try:
        source = content.decode("utf-8-sig")
        _check_structure(source, origin)
        root = yaml.compose(source, _LOADER)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise JobError(f"{origin}, line {line}: this is not UTF-8 text; save the file as UTF-8") from None
    except yaml.MarkedYAMLError as error:
        raise JobError(_syntax_error(error, origin)) from None
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise JobError(f"{origin}, line {line}: a control character; write it as an escape in double quotes") from None
    if root is None:
        raise JobError(f"{origin} is empty")
    return Node(root, origin, source)


def _check_structure(source: str, origin: str) -> None:
    """Aliases can multiply a small file without bound, and deep nesting overflows the parser's stack."""
    depth = 0
    for event in yaml.parse(source, _LOADER):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if depth > MOST_DEPTH:
            problem = f"nested more than {MOST_DEPTH} deep"
        elif isinstance(event, yaml.AliasEvent) or getattr(event, "anchor", None) or getattr(event, "tag", None):
            problem = "YAML anchors, aliases and tags are not supported; put text that starts with & * or ! in quotes"
        else:
            continue
        line = event.start_mark.line + 1 if event.start_mark else 1
        raise JobError(f"{origin}, line {line}: {problem}")


def _syntax_error(error: yaml.MarkedYAMLError, origin: str) -> str:
    mark, context = error.problem_mark, error.context_mark
    position = f"{origin}, line {mark.line + 1}, column {mark.column + 1}" if mark else origin
    begun = f" {error.context} that starts in line {context.line + 1}" if context and error.context else ""
    return f"{position}: {error.problem}{begun}; check the quotes, and indent with spaces"


def _suggestion(word: str, allowed: Collection[str]) -> str:
    close = difflib.get_close_matches(word.lower(), allowed, 1)
    return f"did you mean '{close[0]}'?" if close else f"use one of: {', '.join(allowed)}"
