"""For each message and field, which heuristics have reached it, and how often."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from fuzzproto.report import tables
from fuzzproto.session.describe import describe_token
from fuzzproto.session.edits import WHOLE_LEG
from fuzzproto.session.model import Leg, leaves
from fuzzproto.session.render import FlatMessage
from fuzzproto.store.records import Run


class FieldReach(NamedTuple):
    token: int
    name: str
    heuristics: Counter[str]  # the cases that got as far as a mutation of it
    is_frozen: bool


def fields_by_leg(run: Run) -> dict[tuple[int, int], list[FieldReach]]:
    """Empty for a run of a release that did not count by field."""
    counts: defaultdict[tuple[int, int], defaultdict[int, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for (session, leg, token, heuristic), cases in run.fields.items():
        if heuristic not in tables.NOT_MUTATED:
            counts[session, leg][token][heuristic] = cases
    legs = tables.by_leg(run) if run.fields else ()
    return {
        (session, leg): list(_fields(run.sessions[session].legs[leg], counts[session, leg])) for session, leg in legs
    }


def _fields(leg: Leg, counts: dict[int, Counter[str]]) -> Iterator[FieldReach]:
    """Each leaf, and each group that was changed as a whole."""
    flat = FlatMessage(leg)
    yield FieldReach(
        WHOLE_LEG, "the whole message, and its place in the order", counts.get(WHOLE_LEG, Counter()), False
    )
    listed = {leaf.id for leaf in leaves(leg.tokens) if not leg.action} | (counts.keys() & flat.tokens.keys())
    for token in sorted(listed - {WHOLE_LEG}, key=flat.extent):
        yield FieldReach(token, describe_token(flat, token), counts.get(token, Counter()), flat.tokens[token].frozen)
