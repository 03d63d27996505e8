"""Names the state that a reply shows: its start, without the parts that vary."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

_HEAD = 64
_WORDS, _BYTES = 6, 12  # of a reply, not counting bytes that are masked
_BINARY_HEAD = 32
_SEARCHED = 4096  # bytes of a request
_MOST_VALUES = 16  # in one place; the name of a reply with yet another ends there
_DISAGREEMENTS = 2
_SURE_ECHO = 4  # then a reply without it is taken for the answer to another request
_VERDICT_WORDS = 2  # such as "HTTP/1.1 404"
_TEXT = re.compile(rb"[\t -~]{4}|[ -~]{2,3}\r?\n")
_QUOTE = re.compile(rb"[ -~]{4}")
_WORD = re.compile(rb"[^\s\",:=]+")
_NUMBER = re.compile(rb"(?<![a-zA-Z])(?:0x)?[0-9a-fA-F-]*[0-9][0-9a-fA-F-]*|[0-9]+")

_Position = tuple[bool, int]  # whether in text; and which word or byte
_REASON = (True, -1)


class ResponseClassifier:
    """For the replies to one kind of leg."""

    def __init__(self, recorded: bytes = b"") -> None:
        """`recorded` holds the messages of our side. A reply may quote one that came much earlier."""
        self._recorded = recorded
        self._names: dict[bytes, str] = {}
        self._values: defaultdict[_Position, set[object]] = defaultdict(set)
        self._disagreements: Counter[_Position] = Counter()
        self._varying: set[_Position] = set()
        self._example = self._first_request = b""
        self._echoes: Counter[tuple[int, int]] = Counter()  # by byte and bit

    def name(self, reply: bytes, request: bytes) -> str:
        head = reply[:_HEAD]
        if (name := self._names.get(head)) is None:
            if len(self._names) > 1000:
                self._names.clear()
            is_text = _TEXT.match(head)
            name = self._names[head] = self._of_text(head, request) if is_text else self._of_bytes(head, request)
        return name

    def name_reason(self, reason: str) -> str:
        """For a reply that a plugin has put into words."""
        return reason[:_HEAD] if self._is_familiar(_REASON, reason[:_HEAD]) else "..."

    def compare(self, one: bytes, other: bytes) -> None:
        """Two replies to the same case. Where they differ time and again, there is a fresh value."""
        is_text = bool(_TEXT.match(one))
        ours: Sequence[object] = _words(one[:_HEAD]) if is_text else one[:_BINARY_HEAD]
        theirs: Sequence[object] = _words(other[:_HEAD]) if is_text else other[:_BINARY_HEAD]
        if len(ours) == len(theirs) and (not is_text or ours[:1] == theirs[:1]):
            for position in ((is_text, at) for at in range(len(ours)) if ours[at] != theirs[at]):
                self._disagreements[position] += 1
                if self._disagreements[position] == _DISAGREEMENTS:
                    self._varying.add(position)
                    self._names.clear()

    def _of_text(self, head: bytes, request: bytes) -> str:
        parts = []
        for at, word in enumerate(_words(head)):
            is_quoted = at and len(word) > 3 and word in request[:_SEARCHED]
            word = b"*" if is_quoted or (True, at) in self._varying else word
            if not self._is_familiar((True, at), word):
                parts.append(b"...")
                break
            parts.append(word)
        return b" ".join(parts).decode("ascii", "replace") or "(blank)"

    def _of_bytes(self, head: bytes, request: bytes) -> str:
        """What only repeats the request is taken as it was in the first reply."""
        if not self._example:
            self._example, self._first_request = head, request[:_SEARCHED]
        example = self._example
        parts, left = [], _BYTES
        for at, byte in enumerate(head[:_BINARY_HEAD]):
            if (False, at) in self._varying:
                parts.append("**")
                continue
            if (
                at
                and (text := _QUOTE.match(head, at))
                and (text[0] in request[:_SEARCHED] or text[0] in self._recorded)
            ):
                break  # what follows has no fixed place
            if at < len(example) and byte != example[at]:
                if self._is_moved_echo(head, at, request):
                    byte = example[at]
                elif at < len(request):
                    byte = self._without_echoes(at, byte, request[at])
            if not self._is_familiar((False, at), byte):
                if at:  # so many values after the first byte are an id or the like
                    self._varying.add((False, at))
                    self._names.clear()
                parts.append("...")
                break
            parts.append(f"{byte:02x}")
            if not (left := left - 1):
                break
        return " ".join(parts)

    def _is_moved_echo(self, head: bytes, at: int, request: bytes) -> bool:
        """Whether it belongs to an id that the request has at another offset, as the first request had the first id."""
        pairs = (
            slice(start, start + 2) for start in (at - 1, at) if 0 < start < min(len(head), len(self._example)) - 1
        )
        return any(
            self._first_request.count(self._example[pair]) == 1 and head[pair] in request[:_SEARCHED] for pair in pairs
        )

    def _without_echoes(self, at: int, byte: int, asked: int) -> int:
        """A bit is an echo if it has mostly been like the request's when it changed. Flags come back one by one."""
        is_whole = byte == asked
        for bit in (1 << position for position in range(8) if (byte ^ self._example[at]) >> position & 1):
            follows = not (byte ^ asked) & bit
            self._echoes[at, bit] += 1 if follows else -3  # by chance it follows half of the time
            if is_whole or self._echoes[at, bit] > (0 if follows else _SURE_ECHO):
                byte ^= bit
        return byte

    def _is_familiar(self, position: _Position, value: object) -> bool:
        values = self._values[position]
        if len(values) < _MOST_VALUES:
            values.add(value)
        return value in values


def _words(head: bytes) -> list[bytes]:
    """Of the first line. Only a status keeps its digits."""
    line, ending, _ = head.partition(b"\n")
    words = _WORD.findall(line)[: None if ending or len(head) < _HEAD else -1][:_WORDS]
    status = next((at for at, word in enumerate(words[:_VERDICT_WORDS]) if word.isdigit() and len(word) <= 3), None)
    return [word if at == status else _NUMBER.sub(b"#", word) for at, word in enumerate(words)]
