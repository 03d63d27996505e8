"""The functions and lines that a run's corpus reaches, in words and for the terminal."""

from collections.abc import Iterator
from pathlib import Path

from rich.console import RenderableType
from rich.text import Text

from fuzzproto.coverage.records import CoverageTotals
from fuzzproto.session.text import counted, harmless
from fuzzproto.store.folder import PAGE

_FUNCTIONS_SHOWN, _WORDS_SHOWN = 15, 30


def describe_totals(totals: CoverageTotals) -> str:
    shares = [_share(totals.functions_entered, totals.functions, "function")]
    shares += [_share(totals.lines_reached, totals.lines, "line")] if totals.lines else []
    played = f"The recording and {counted(totals.cases, 'kept case')}"
    return f"{played} reach {' and '.join(shares)}, according to {totals.method}."


def size_unit(totals: CoverageTotals) -> str:
    return "line" if totals.lines else "byte"


def code_coverage_text(totals: CoverageTotals, folder: str) -> Iterator[RenderableType]:
    if totals.never_entered:
        yield Text("The largest functions that were never entered:", "bold")
        for each in totals.never_entered[:_FUNCTIONS_SHOWN]:
            yield Text(harmless(f"  {counted(each.size, size_unit(totals)):>12}  {each.name} ({each.place})"))
        yield ""
    if totals.unused_words:
        yield Text("Words in the program that no recording uses:", "bold")
        yield from (Text(harmless("  " + " ".join(totals.unused_words[:_WORDS_SHOWN]))), "")
    yield Text(describe_totals(totals), "bold")
    yield Text(harmless(f"{'Report:':11}{Path(folder, PAGE)}"))


def _share(part: int, whole: int, noun: str) -> str:
    return f"{part:,} of {counted(whole, noun)} ({part / max(1, whole):.0%})"
