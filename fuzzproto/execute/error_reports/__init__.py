"""Reads what a target says of its own failures. Each format has a module, and `FORMATS` lists them."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from fuzzproto.execute.error_reports import go, java, node, python, rust, sanitizer, ubsan
from fuzzproto.execute.error_reports.report import ErrorReport, without_colours, without_numbers

__all__ = ["FORMATS", "MARKERS", "ErrorReport", "error_reports", "own_error_reports", "without_numbers"]


class ReportFormat(NamedTuple):
    markers: tuple[str, ...]  # text without any of these holds no such report
    parse: Callable[[Sequence[str]], Iterator[ErrorReport]]  # takes lines


# The gravest first.
FORMATS = (
    ReportFormat(sanitizer.MARKERS, sanitizer.parse),
    ReportFormat(go.MARKERS, go.parse),
    ReportFormat(rust.MARKERS, rust.parse),
    ReportFormat(ubsan.MARKERS, ubsan.parse),
    ReportFormat(python.MARKERS, python.parse),
    ReportFormat(java.MARKERS, java.parse),
    ReportFormat(node.MARKERS, node.parse),
)
MARKERS = tuple(marker for each in FORMATS for marker in each.markers)


def error_reports(text: str, pattern: str | None = None) -> Iterator[ErrorReport]:
    """The gravest first, and then the matches of the user's pattern."""
    text = without_colours(text)
    lines = text.replace("\r\n", "\n").split("\n")
    for markers, parse in FORMATS:
        if any(marker in text for marker in markers):
            yield from parse(lines)
    for match in re.finditer(pattern, text, re.MULTILINE) if pattern else ():
        yield ErrorReport(f'logged "{without_numbers(match[0])}"', is_match=True)


def own_error_reports(text: str, pattern: str | None) -> Iterator[ErrorReport]:
    """Without those that are no failure as long as the target lives."""
    return (report for report in error_reports(text, pattern) if not report.is_harmless)
