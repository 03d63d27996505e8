"""What feedback has reached, and whether running on is likely to pay."""

from collections import Counter
from typing import NamedTuple

from fuzzproto.execute.settings import Feedback
from fuzzproto.report.tables import leg_number
from fuzzproto.session.describe import describe_token
from fuzzproto.session.render import FlatMessage
from fuzzproto.session.text import counted, duration
from fuzzproto.store.records import START, Run, SinkField


class Outlook(NamedTuple):
    quiet: float  # seconds since a case was kept, or a finding first seen
    chance: float  # that the next case is kept


def outlook(run: Run) -> Outlook | None:
    """Laplace's rule over the later half of the run. Discoveries grow rarer, so this errs on the high side."""
    if run.setup.feedback == Feedback.NONE:
        return None
    last = max([0.0, *(each.seconds for each in run.discoveries[-1:]), *(each.seconds for each in run.findings)])
    recent = sum(2 * discovery.cases > run.cases for discovery in run.discoveries)
    return Outlook(max(0.0, run.seconds - last), min(1.0, (recent + 1) / (run.cases / 2 + 2)))


def by_state(run: Run) -> Counter[str]:
    """Counts a case once for each transition by which it came to the state."""
    states: Counter[str] = Counter()
    for transition, cases in run.transitions.items():
        states[transition.state] += cases
    return states


def reach_of(run: Run) -> str:
    if run.setup.feedback == Feedback.NONE:
        return ""
    covered = [counted(run.reached, run.setup.feedback[:-1])] if Feedback(run.setup.feedback).is_coverage else []
    states = counted(len(by_state(run).keys() - {START}), "state")
    return ", ".join([*covered, states, f"{counted(len(run.discoveries), 'case')} kept"])


def outlook_of(run: Run) -> str:
    if not (ahead := outlook(run)):
        return ""
    cases = int(float(f"{1 / ahead.chance:.2g}"))
    return f"last discovery {duration(ahead.quiet)} ago; about 1 case in {cases:,} finds something new"


def aim_of(aim: SinkField, run: Run) -> str:
    token = describe_token(FlatMessage(run.sessions[aim.session].legs[aim.leg]), aim.token)
    return f"leg {leg_number(run, aim.session, aim.leg)}, {token} reaches {aim.call}"


def effort_of(run: Run) -> str:
    solver_stats, findings = run.solver_stats, [str(finding.id) for finding in run.findings if finding.is_solved]
    if not (run.setup.solve or solver_stats.attempts):
        return ""
    lost = f" ({solver_stats.lost:,} lost)" * bool(solver_stats.lost)
    branches = f"{solver_stats.tried:,} {'branch' if solver_stats.tried == 1 else 'branches'} tried"
    found = f"; it found {'finding' if len(findings) == 1 else 'findings'} {', '.join(findings)}" * bool(findings)
    return (
        f"{counted(solver_stats.attempts, 'case')} followed{lost}; "
        f"{branches}, {solver_stats.solved:,} solved, {solver_stats.confirmed:,} confirmed{found}"
    )
