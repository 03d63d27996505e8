"""A run's outcomes, added up by leg and by heuristic."""

from collections import Counter, defaultdict

from fuzzproto.replay.player import Outcome
from fuzzproto.report.labels import leg_name
from fuzzproto.store.records import Run

NOT_MUTATED = ("unchanged", "replay", "trim", "corpus", "inherited", "control")


def by_leg(run: Run, only_mutated: bool = False) -> dict[tuple[int, int], Counter[Outcome]]:
    """The cases of every leg that is to be mutated, by session and leg, whether or not that has happened yet."""
    rows = defaultdict(
        Counter[Outcome], {(session - 1, leg - 1): Counter[Outcome]() for session, leg in run.setup.legs}
    )
    for key, cases in run.tallies.items():
        if not (only_mutated and key.heuristic in NOT_MUTATED):
            rows[key.session, key.leg][key.outcome] += cases
    return dict(rows)


def leg_label(run: Run, session: int, leg: int) -> str:
    return f"{leg_number(run, session, leg)} {leg_name(run.sessions[session], leg)}"


def leg_number(run: Run, session: int, leg: int) -> str:
    return f"{session + 1}.{leg + 1}" if len(run.sessions) > 1 else str(leg + 1)


def legs_from(run: Run, state: str) -> str:
    """The legs that were sent in this state, with their cases."""
    legs: Counter[tuple[int, int]] = Counter()
    for (source, session, leg, _), cases in run.transitions.items():
        if source == state and leg >= 0:
            legs[session, leg] += cases
    return ", ".join(f"{leg_number(run, *leg)}: {cases:,}" for leg, cases in legs.most_common())


def by_heuristic(run: Run) -> dict[str, Counter[Outcome]]:
    rows = defaultdict(Counter[Outcome], {name: Counter[Outcome]() for name in run.setup.heuristics})
    for key, cases in run.tallies.items():
        rows[key.heuristic][key.outcome] += cases
    return dict(rows)


def mutated_cases(run: Run) -> int:
    """Without those that only play a known case again, or a smaller form of it."""
    return sum(cases for key, cases in run.tallies.items() if key.heuristic not in NOT_MUTATED)


def totals(run: Run) -> Counter[Outcome]:
    return sum(by_heuristic(run).values(), Counter())
