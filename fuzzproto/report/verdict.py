"""Whether a run has passed, what it could not test, and its warnings. Every report says the same."""

from collections.abc import Sequence
from itertools import groupby

from fuzzproto.oracles.failure import FailureKind
from fuzzproto.replay.player import Outcome
from fuzzproto.report import tables
from fuzzproto.session.text import counted
from fuzzproto.store.records import Ending, Run

PASSED, FOUND, INCOMPLETE = 0, 1, 3  # exit statuses
_MOST_LISTED = 10
_REGULAR_ENDINGS = (Ending.TIME, Ending.CASES, Ending.FINDINGS, Ending.EXHAUSTED, Ending.PLATEAU, Ending.INTERRUPTED)


def exit_status(has_new_findings: bool, runs: Sequence[Run], allow_incomplete: bool) -> int:
    if has_new_findings:
        return FOUND
    return INCOMPLETE if any(map(why_incomplete, runs)) and not allow_incomplete else PASSED


def verdict_of(run: Run, known: int) -> str:
    """In a word, as the exit status would say."""
    if len(run.findings) > known:
        return "failed"
    if why_incomplete(run):
        return "incomplete"
    return "passed" if run.ended in _REGULAR_ENDINGS and tables.mutated_cases(run) else "unfinished"


def why_incomplete(run: Run) -> list[str]:
    """Empty if the absence of findings can be trusted."""
    reasons = []
    for (session, reason), alike in groupby(run.untested, lambda each: (each.session, each.reason)):
        legs = [(session, each.leg) for each in alike]
        reasons.append(f"{_legs(run, legs)} could not be tested: {reason}")
    reasons = _shortened(reasons, "more sessions have legs that could not be tested")
    if run.ended is Ending.LOCKED_OUT:
        reasons.append("the target stopped serving the clean session, and stayed so")
    crashes = (each for each in run.unconfirmed if each.kind is FailureKind.CRASH)
    return reasons + [f"a crash was seen and could not be confirmed (number {each.id})" for each in crashes]


def warnings_of(run: Run) -> list[str]:
    """The reasons why it is incomplete come first."""
    return [*why_incomplete(run), *lesser_warnings(run)]


def trial_warnings(runs: Sequence[Run]) -> list[str]:
    """Those of a campaign's trials, which tend to say the same."""
    return list(dict.fromkeys(warning for run in runs for warning in warnings_of(run)))


def lesser_warnings(run: Run) -> list[str]:
    """Those that do not change the exit status."""
    excused = {(each.session, each.leg) for each in run.untested}
    mutated = tables.by_leg(run, only_mutated=True) if run.ended else {}
    rows = {leg: row for leg, row in mutated.items() if leg not in excused}
    no_case = [leg for leg, row in rows.items() if not row.total() and not _is_action(run, leg)]
    no_reach = [leg for leg, row in rows.items() if 0 < row.total() == row[Outcome.UNREACHED]]
    warnings = list(run.warnings)
    if no_case and not run.findings:
        warnings.append(f"the run ended before any case had mutated {_legs(run, no_case)}")
    if no_reach:
        warnings.append(f"no case got as far as its mutation in {_legs(run, no_reach)}")
    return warnings


def _legs(run: Run, legs: Sequence[tuple[int, int]]) -> str:
    numbers = [tables.leg_number(run, *leg) for leg in legs]
    if len(numbers) > _MOST_LISTED:
        return f"{counted(len(numbers), 'leg')} ({', '.join(numbers[:_MOST_LISTED])}, ...)"
    return f"{'leg' if len(numbers) == 1 else 'legs'} {', '.join(numbers)}"


def _shortened(lines: list[str], rest: str) -> list[str]:
    return lines if len(lines) <= _MOST_LISTED else [*lines[:_MOST_LISTED], f"{len(lines) - _MOST_LISTED} {rest}"]


def _is_action(run: Run, leg_id: tuple[int, int]) -> bool:
    session, leg = leg_id
    return run.sessions[session].legs[leg].action is not None
