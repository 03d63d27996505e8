"""Summarises a run's coverage, its solver's work, and how likely it still is to find something new."""

from collections import Counter
from typing import NamedTuple

from fuzzproto.config.values import FeedbackKind
from fuzzproto.feedback.replies import START
from fuzzproto.report.tables import leg_number
from fuzzproto.session.describe import describe_token
from fuzzproto.session.render import FlatMessage
from fuzzproto.session.text import counted, duration
from fuzzproto.stages.discovery_buffer import SinkField
from fuzzproto.store.records import Run


class DiscoveryTrend(NamedTuple):
    quiet: float  # seconds since a case was kept, or a finding first seen
    chance: float  # that the next case is kept


def discovery_trend(run: Run) -> DiscoveryTrend | None:
    """Laplace's rule over the later half of the run. Discoveries grow rarer, so this errs on the high side."""
    if run.setup.feedback == FeedbackKind.NONE:
        return None
    last = max([0.0, *(each.seconds for each in run.discoveries[-1:]), *(each.seconds for each in run.findings)])
    recent = sum(2 * discovery.cases > run.cases for discovery in run.discoveries)
    return DiscoveryTrend(max(0.0, run.seconds - last), min(1.0, (recent + 1) / (run.cases / 2 + 2)))


def by_state(run: Run) -> Counter[str]:
    """Counts a case once for each transition by which it came to the state."""
    states: Counter[str] = Counter()
    for transition, cases in run.transitions.items():
        states[transition.state] += cases
    return states


def describe_coverage(run: Run) -> str:
    if run.setup.feedback == FeedbackKind.NONE:
        return ""
    covered = [counted(run.reached, run.setup.feedback[:-1])] if FeedbackKind(run.setup.feedback).is_coverage else []
    states = counted(len(by_state(run).keys() - {START}), "state")
    return ", ".join([*covered, states, f"{counted(len(run.discoveries), 'case')} kept"])


def describe_trend(run: Run) -> str:
    if not (run.cases and (trend := discovery_trend(run))):
        return ""
    cases = int(float(f"{1 / trend.chance:.2g}"))
    return f"last discovery {duration(trend.quiet)} ago; about 1 case in {cases:,} finds something new"


def describe_sink_field(sink_field: SinkField, run: Run) -> str:
    token = describe_token(FlatMessage(run.sessions[sink_field.session].legs[sink_field.leg]), sink_field.token)
    return f"leg {leg_number(run, sink_field.session, sink_field.leg)}, {token} reaches {sink_field.call}"


def describe_solver(run: Run) -> str:
    stats, findings = run.solver_stats, [str(finding.id) for finding in run.findings if finding.is_solved]
    if not (run.setup.settings["solve"] or stats.attempts):
        return ""
    lost = f" ({stats.lost:,} lost)" if stats.lost else ""
    branches = f"{stats.tried:,} {'branch' if stats.tried == 1 else 'branches'} tried"
    found = f"; it found {'finding' if len(findings) == 1 else 'findings'} {', '.join(findings)}" if findings else ""
    return (
        f"{counted(stats.attempts, 'case')} traced{lost}; "
        f"{branches}, {stats.solved:,} solved, {stats.confirmed:,} confirmed{found}"
    )
