"""Picks transactions by their outcome and their fields."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from fuzzproto.analyze.transactions import Transaction, TransactionDetails
from fuzzproto.replay.player import Outcome

FAILED = "failed"  # stands for every outcome but success


@dataclass(frozen=True, slots=True)
class TransactionFilter:
    """A condition is FIELD or FIELD=VALUE. The field is any run of words from its name; the value is text or hex."""

    having: Sequence[str] = ()
    lacking: Sequence[str] = ()
    outcomes: Sequence[str] = ()

    def admits(self, transaction: Transaction) -> bool:
        if self.outcomes and not self._admits_outcome(transaction.outcome):
            return False
        if not self.having and not self.lacking:
            return True
        details = transaction.details()
        return all(_holds(each, details) for each in self.having) and not any(
            _holds(each, details) for each in self.lacking
        )

    def _admits_outcome(self, outcome: Outcome) -> bool:
        return outcome.value in self.outcomes or (FAILED in self.outcomes and outcome is not Outcome.SUCCEEDED)


def _holds(condition: str, details: TransactionDetails) -> bool:
    field, equals, text = condition.partition("=")
    words = re.compile(r"(?<![\w-])" + r"\s*".join(map(re.escape, field.split())) + r"(?![\w-])", re.IGNORECASE)
    wanted = [text.strip().encode(errors="surrogateescape")]
    with suppress(ValueError):
        wanted.append(bytes.fromhex(text.strip().removeprefix("0x").replace(":", "")))
    named = [("heuristic", details.heuristic.encode())] if details.heuristic else []
    named += [pair for fields in details.fields for pair in fields.values]
    return any(words.search(name) and (not equals or value in wanted) for name, value in named)
