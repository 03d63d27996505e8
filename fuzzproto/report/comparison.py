"""Several trials side by side: for each experiment the median and its interval, and a test for each pair."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from math import comb
from statistics import median
from typing import NamedTuple

from fuzzproto.errors import JobError
from fuzzproto.session.render import flattened_legs
from fuzzproto.store.records import Ending, Run
from fuzzproto.triage.finding import FindingRecord
from fuzzproto.triage.index import FindingIndex

_CONFIDENCE = 0.95
_POINTS = 100  # of a curve


class MedianInterval(NamedTuple):
    median: float
    low: float
    high: float
    confidence: float  # that the true median lies between those


class ExperimentResult(NamedTuple):
    name: str
    runs: list[Run]
    reached: MedianInterval
    findings: MedianInterval
    cases: MedianInterval


class PairwiseTest(NamedTuple):
    """A two-sided Mann-Whitney U test on the coverage of two experiments."""

    first: str
    second: str
    p: float
    effect: float  # the chance that a trial of the first reaches more than one of the second


class Comparison(NamedTuple):
    runs: Sequence[Run]
    results: list[ExperimentResult]
    tests: list[PairwiseTest]
    findings: list[tuple[Run, FindingRecord]]  # each bug once, numbered by its position here


def compared(runs: Sequence[Run]) -> Comparison:
    """A trial that was cut short is left out of the statistics."""
    groups: dict[str, list[Run]] = {}
    for run in runs:
        if run.trial_stats and run.ended in (Ending.TIME, Ending.EXHAUSTED):
            groups.setdefault(run.trial_stats.trial.experiment, []).append(run)
    results = [
        ExperimentResult(
            name,
            own,
            *map(median_interval, zip(*((run.reached, len(run.findings), run.cases) for run in own), strict=True)),
        )
        for name, own in groups.items()
    ]
    tests = [_test(*pair) for pair in combinations(results, 2) if _are_comparable(*pair)]
    return Comparison(runs, results, tests, distinct_findings(runs))


def distinct_findings(runs: Sequence[Run]) -> list[tuple[Run, FindingRecord]]:
    """The first of each bug. Findings in different programs are different bugs, and a run has told its own apart."""
    indexes: defaultdict[tuple[str, ...], FindingIndex] = defaultdict(FindingIndex)
    distinct = []
    for run in (run for run in runs if run.findings):
        index, flat_legs = indexes[tuple(run.setup.command[:1])], flattened_legs(run.sessions)
        new = [finding for finding in run.findings if not index.twin(replace(finding, id=0), flat_legs=flat_legs)]
        for finding in new:
            index.add(finding, flat_legs)
            distinct.append((run, finding))
    return distinct


def median_interval(values: Sequence[float]) -> MedianInterval:
    """The median with a confidence interval from the order statistics, which assumes no distribution.

    Fewer than six values cannot give 95%.
    """
    ordered, size = sorted(values), len(values)

    def confidence(left_out: int) -> float:
        return float(1 - 2 * sum(comb(size, below) for below in range(left_out + 1)) / 2**size)

    left_out = max((each for each in range(size // 2) if confidence(each) >= _CONFIDENCE), default=0)
    return MedianInterval(median(ordered), ordered[left_out], ordered[-1 - left_out], confidence(left_out))


def median_growth(result: ExperimentResult) -> list[tuple[float, int]]:
    end = max(run.seconds for run in result.runs)
    moments = [end * step / _POINTS for step in range(_POINTS + 1)]
    return [(moment, round(median(_reached_by(run, moment) for run in result.runs))) for moment in moments]


def _reached_by(run: Run, moment: float) -> int:
    return max(reached for seconds, reached in run.coverage.points if seconds <= moment)


def _are_comparable(first: ExperimentResult, second: ExperimentResult) -> bool:
    one, other = first.runs[0].setup, second.runs[0].setup
    is_same_measure = (one.command[:1], one.feedback) == (other.command[:1], other.feedback)
    return is_same_measure and min(len(first.runs), len(second.runs)) > 1


def _test(first: ExperimentResult, second: ExperimentResult) -> PairwiseTest:
    try:
        from scipy.stats import mannwhitneyu
    except ImportError:
        raise JobError(
            "comparing experiments needs SciPy; install it with: pip install 'fuzzproto[campaign]'"
        ) from None
    ours, theirs = ([run.reached for run in result.runs] for result in (first, second))
    if len({*ours, *theirs}) == 1:
        return PairwiseTest(first.name, second.name, 1.0, 0.5)
    wins, p = mannwhitneyu(ours, theirs)
    return PairwiseTest(first.name, second.name, float(p), float(wins) / len(ours) / len(theirs))
