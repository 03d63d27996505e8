"""One pass over the transactions: counts all of them, and ranks features on a random sample."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from random import Random
from typing import NamedTuple

from fuzzproto.analyze.factors import Factor, rank
from fuzzproto.analyze.features import FeatureTable
from fuzzproto.analyze.selection import TransactionFilter
from fuzzproto.analyze.transactions import Transaction, TransactionSource
from fuzzproto.extend.model import Model
from fuzzproto.replay.player import Outcome
from fuzzproto.replay.transcript import TranscriptEntry
from fuzzproto.session.model import Side

LARGEST_SAMPLE = 20_000
_ANSWERED = (Outcome.SUCCEEDED, Outcome.REJECTED, Outcome.UNPROVEN)  # in these, a last request needs no answer


class RequestCounts(NamedTuple):
    kind: str
    sent: int
    unanswered: int


@dataclass(frozen=True, slots=True)
class Analysis:
    outcomes: Counter[Outcome]
    among: int  # the number of all transactions, selected or not
    side: Side
    sampled: int
    tested: int  # the number of features
    factors: list[Factor]
    requests: list[RequestCounts]  # the kinds that sometimes got no answer, the worst first


def analyze(
    source: TransactionSource,
    selection: TransactionFilter,
    each: Sequence[Callable[[Transaction], None]] = (),
    largest_sample: int = LARGEST_SAMPLE,
) -> Analysis:
    """Counts and ranks the selected transactions. The functions in `each` are called with every one of them."""
    outcomes: Counter[Outcome] = Counter()
    sample: list[Transaction] = []
    random, among, selected = Random(0), 0, 0
    for transaction in source.transactions:
        among += 1
        if selection.admits(transaction):
            outcomes[transaction.outcome] += 1
            for callback in each:
                callback(transaction)
            if (selected := selected + 1) <= largest_sample:
                sample.append(transaction)
            elif (slot := random.randrange(selected)) < largest_sample:
                sample[slot] = transaction
    features, failed = FeatureTable(), 0
    sent: Counter[str] = Counter()
    unanswered: Counter[str] = Counter()
    for transaction in sorted(sample, key=attrgetter("number")):  # neighbours are stored, and unpacked, together
        if transaction.outcome is not Outcome.SUCCEEDED:
            failed |= 1 << features.size
        features.add(details := transaction.details(), transaction.outcome is Outcome.SUCCEEDED)
        for kind, is_answered in _requests(details.messages, source.model) if source.model and details.is_whole else ():
            sent[kind] += 1
            unanswered[kind] += 0 if is_answered or transaction.outcome in _ANSWERED else 1
    is_edits = source.model is None and not source.is_capture
    factors, tested = rank(features.all("changed" if is_edits else "present"), failed, features.size)
    requests = [RequestCounts(kind, sent[kind], count) for kind, count in unanswered.most_common() if count]
    requests.sort(key=lambda row: row.unanswered < row.sent)
    return Analysis(outcomes, among, source.side, len(sample), tested, factors, requests)


def _requests(messages: Sequence[TranscriptEntry], model: Model) -> Iterator[tuple[str, bool]]:
    """Each request's kind, and whether it was answered. Answers come in the order of their requests."""
    waiting: deque[str] = deque()
    for at, (_, sender, data, _) in enumerate(messages):
        if sender is Side.SERVER and waiting:
            yield waiting.popleft(), True
        elif sender is Side.CLIENT and (not at or model.recognises(data)):
            waiting.append(model.kind(data))
    yield from ((kind, False) for kind in waiting)
