"""An analysis in words, for the terminal and the HTML report, and as JSON."""

from collections.abc import Iterator
from typing import Any

from rich.text import Text

from fuzzproto.analyze.analysis import Analysis, RequestCounts
from fuzzproto.analyze.factors import Factor
from fuzzproto.analyze.transactions import Transaction
from fuzzproto.replay.player import Outcome
from fuzzproto.session.text import counted, harmless, quoted

_KINDS_SHOWN = 12


def counts_of(analysis: Analysis) -> str:
    total = analysis.outcomes.total()
    subject = counted(total, "transaction") + (f" of {analysis.among:,}" if total != analysis.among else "")
    listed = ", ".join(f"{count:,} {outcome}" for outcome, count in analysis.outcomes.most_common())
    failed = total - analysis.outcomes[Outcome.SUCCEEDED]
    return f"{subject}, of which {failed:,} failed: {listed}." if total else f"{subject}."


def verdict_of(analysis: Analysis) -> str:
    sample = f", in a sample of {analysis.sampled:,}" if analysis.sampled < analysis.outcomes.total() else ""
    tested = f"{counted(analysis.tested, 'feature')} of the {analysis.side}'s messages{sample}"
    if analysis.outcomes[Outcome.SUCCEEDED] in (0, analysis.outcomes.total()):
        return "With only one result, there is nothing to compare."
    if not analysis.factors:
        return f"Nothing goes with failure more than chance would, among {tested}."
    later = " Each is counted without those that have an earlier one." if len(analysis.factors) > 1 else ""
    return f"This goes with failure, among {tested}.{later}"


def shares_of(factor: Factor) -> tuple[str, str, str]:
    """The share of failures with the feature, the share without it, and the corrected p-value."""
    shares = ((factor.failed, factor.transactions), (factor.others_failed, factor.others))
    having, lacking = (f"{failed:,} of {total:,} ({failed / total:.0%})" for failed, total in shares)
    return having, lacking, f"{factor.p:.0e}" if factor.p > 1e-99 else "< 1e-99"


def request_line(row: RequestCounts) -> str:
    line = f"{row.kind or 'empty'}: {row.unanswered:,} of {row.sent:,}"
    return f"{line}, never answered" if row.unanswered == row.sent else line


def analysis_text(analysis: Analysis) -> Iterator[Text]:
    yield Text(counts_of(analysis), "bold")
    if analysis.outcomes:
        yield Text(verdict_of(analysis))
    for number, factor in enumerate(analysis.factors, 1):
        yield Text(harmless(f"{number:3}. {factor.feature}"), "bold")
        yield Text("     failed with it: {}; without: {}; p {}".format(*shares_of(factor)))
    if analysis.requests:
        yield Text("Requests that got no answer at all:")
        yield from (Text(harmless(f"     {request_line(row)}")) for row in analysis.requests[:_KINDS_SHOWN])
        if len(analysis.requests) > _KINDS_SHOWN:
            yield Text(f"     and {len(analysis.requests) - _KINDS_SHOWN:,} more kinds")


def transaction_line(transaction: Transaction) -> Text:
    details = transaction.details()
    what = details.description or f"{counted(len(details.messages), 'message')}, {quoted(details.messages[0].data, 24)}"
    return Text(harmless(f"{transaction.number:6}  {details.id:8}  {transaction.outcome:10}  {details.client}  {what}"))


def transaction_json(transaction: Transaction) -> dict[str, Any]:
    details = transaction.details()
    return {
        "number": transaction.number,
        "id": details.id,
        "outcome": transaction.outcome,
        "client": details.client,
        "messages": len(details.messages),
        "heuristic": details.heuristic,
        "description": details.description,
    }


def analysis_json(analysis: Analysis) -> dict[str, Any]:
    return {
        "transactions": analysis.outcomes.total(),
        "outcomes": {outcome.value: analysis.outcomes[outcome] for outcome in Outcome},
        "side": analysis.side,
        "sampled": analysis.sampled,
        "features": analysis.tested,
        "factors": [factor._asdict() for factor in analysis.factors],
        "unanswered": [row._asdict() for row in analysis.requests],
    }
