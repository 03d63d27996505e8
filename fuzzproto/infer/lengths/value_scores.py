"""Scores the value of a length for being all of one kind, and for ending where that kind ends."""

import re
from collections.abc import Sequence

from fuzzproto.infer.lengths.reading import LengthReading
from fuzzproto.infer.lengths.text_runs import UTF16_RUN

IN_TEXT, IN_LONG_TEXT, IN_KNOWN = 1, 2, 3
ROUND_SIZES = frozenset((16, 20, 32, 48, 64, 128, 256))  # those of keys, hashes and ids

_PRINTABLE = re.compile(rb"[ -~]*")
_PRINTABLE_RUN = re.compile(rb"[ -~]{5,}")
_TEXT = re.compile(rb"(?:[\t\r\n -~]++|[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2})*+")
_LINES = re.compile(rb"(?<![\t -~])(?:[\t -~]*+\r?\n){3,}+[\t -~]*+")
_UTF16 = re.compile(rb"(?:[ -~]\0)++(?:\0\0)?|(?:\0[ -~])++(?:\0\0)?")
_WORD = re.compile(rb"[a-z0-9._/ -]+|[A-Z][a-z]+|[A-Z0-9_ ]+")
_IS_CONTROL = bytes(value < 0x20 for value in range(256))
_LEAST_LINES_SIZE = 60


class ValueScorer:
    def __init__(self, data: bytes, reach: int, known: Sequence[tuple[int, int]]) -> None:
        self._data, self._known, head = data, set(known), data[: reach + 8]
        self._controls = head.translate(_IS_CONTROL)
        texts = [run.span() for run in _PRINTABLE_RUN.finditer(head)]
        self.text_ends = {end for _, end in texts}
        # Marks the offsets within something whole, where no length starts and no value is likely to end. The bytes at
        # the edges of a text may be a length or a tag that happens to be printable.
        spans = [(start + 2, end - 2, IN_TEXT) for start, end in texts]
        spans += [(run.start() + 2, run.end() - 1, IN_LONG_TEXT) for run in UTF16_RUN.finditer(head)]
        lines = (run.span() for run in _LINES.finditer(head)) if head.count(b"\n") > 2 else ()
        spans += [(start + 2, end, IN_LONG_TEXT) for start, end in lines if end - start > _LEAST_LINES_SIZE]
        spans += [(start + 1, min(end, len(head)), IN_KNOWN) for start, end in known if start < len(head)]
        self.within = bytearray(len(head) + 1)
        for start, end, kind in spans:
            self.within[start:end] = bytes([kind]) * (end - start)

    def score(self, reading: LengthReading) -> float | None:
        """Returns None for an impossible value. It also notes in the reading what kind of value it has."""
        data, start, end = self._data, reading.value, reading.end
        size, inside = end - start, 0 if end == len(data) else self.within[end]
        if inside == IN_KNOWN:
            return None
        if self._known and size >= 4 and (start, end) in self._known:
            return 10.5
        if 9 <= data[start] < 0x7F or 0xC2 <= data[start] < 0xF0:
            text = (_PRINTABLE if reading.after - reading.at == 1 and size < 16 else _TEXT).match(data, start, end)
            stop = text.end() if text else start
            if stop == end or (stop == end - 1 > start + 2 and not data[stop]):
                reading.is_text = True
                return self._text_score(reading, stop)
        if size >= 6 and (not data[start]) != (not data[start + 1]) and _UTF16.fullmatch(data, start, end):
            reading.is_text = True
            return min(8.0, 0.8 * size) + (-4.0 if inside else 3.0)
        if self.within[reading.at]:
            return None
        return -4.0 if inside else 1.5 if end in self.text_ends else self._binary_score(reading)

    def _text_score(self, reading: LengthReading, stop: int) -> float:
        """The text ends at `stop`, before any terminating zero."""
        data, start, end = self._data, reading.value, reading.end
        score = min(8.0, (stop - start) * (1.7 if _WORD.fullmatch(data, start, stop) else 1.1))
        if self.within[reading.at]:
            score -= 6.0
        if stop < end or end == len(data) or not 0x20 <= data[end] < 0x7F:
            return score + min(end - start, 3)
        if not 0x20 <= data[min(end + 1, len(data) - 1)] < 0x7F or end + 1 + data[end] in self.text_ends:
            return score - min(score, 3.0)  # a printable tag or length follows
        reading.splits_text = True
        reading.doubt = 3.0 if reading.at else 0.0  # a name at the very start may well have a text behind it
        if data[end - 1 : end + 1].isalpha() and reading.at:
            return -7.0 if end - start < 5 else -3.0
        return -4.0 if end - start < 5 else 0.3 if data[end - 1 : end + 1].isalpha() else 2.0

    def _binary_score(self, reading: LengthReading) -> float:
        data, start, end = self._data, reading.value, reading.end
        size, is_last, is_byte = end - start, end == len(data), reading.after - reading.at == 1
        zeros = data.count(0, start, end)
        if zeros == size:
            reading.doubt = 0.0 if is_last and is_byte else 2.5
            return 0.0 if size == 1 else -1.0
        if not (is_last or data[end - 1] or data[end - 2]) and reading.codec.form == "be" and 0 < data[end] < 0x20:
            return -1.5  # it ends within a number
        if is_byte and not (is_last or data[end - 1]) and end + 1 + data[end] in self.text_ends:
            return -3.0  # it ends within the wide length of a text
        if is_byte and 1 < size <= 0x10 and max(data[start:end]) < 0x10:
            return -1.0  # among small numbers, any of them leads to another
        if size < 8 or zeros > size // 32 + 1 or 4 * self._controls.count(1, start, end) > size + 4:
            reading.doubt = 2.0 if size > 24 and reading.at > 4 and not is_last else 0.0  # it may cut across fields
            return 0.0
        # The value looks random.
        score = 0.0 if size not in ROUND_SIZES else 2.0 if size.bit_count() == 1 else 0.5
        if is_last:
            return score + (1.5 if not is_byte and size <= 0xFF else 0.0)
        if data[end] >= 0x20 and 0 not in data[end : end + 3]:
            return score - 1.0
        return score + (2.5 if score > 1 or not is_byte else 0.0)
