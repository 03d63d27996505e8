"""A run's outcomes, added up by leg and by heuristic."""

from collections import Counter, defaultdict

from fuzzproto.replay.player import Outcome
from fuzzproto.session.model import Side
from fuzzproto.store.records import Run


def by_leg(run: Run) -> dict[tuple[int, int], Counter[Outcome]]:
    """Every leg that may be sent, by session and leg, whether or not it has been mutated yet."""
    rows = {
        (number, leg): Counter[Outcome]()
        for number, session in enumerate(run.sessions)
        for leg in session.sent_by(Side.CLIENT)
    }
    for cell, cases in run.tallies.items():
        rows[cell.session, cell.leg][cell.outcome] += cases
    return rows


def by_heuristic(run: Run) -> dict[str, Counter[Outcome]]:
    rows = defaultdict(Counter[Outcome], {name: Counter[Outcome]() for name in run.setup.heuristics})
    for cell, cases in run.tallies.items():
        rows[cell.heuristic][cell.outcome] += cases
    return dict(rows)


def totals(run: Run) -> Counter[Outcome]:
    return sum(by_heuristic(run).values(), Counter())
