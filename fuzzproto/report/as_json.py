"""The JSON that `show` and `report` print. Scripts depend on it: keys may be added, never changed."""

from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import msgspec

from fuzzproto.replay.player import Outcome
from fuzzproto.report import finding_text, scope, tables, verdict
from fuzzproto.report.campaign import comparison_json, engines_json
from fuzzproto.report.comparison import Comparison
from fuzzproto.report.coverage_summary import by_state, discovery_trend
from fuzzproto.report.fields import FieldReach, fields_by_leg
from fuzzproto.report.labels import leg_name
from fuzzproto.session.case import case_to_json
from fuzzproto.session.describe import describe_rule
from fuzzproto.session.model import Kind, Leg, Session, Token, joined, sent_leaves
from fuzzproto.store.records import Run
from fuzzproto.triage.finding import FindingRecord


def session_json(number: int, group: int, session: Session) -> dict[str, Any]:
    return {
        "flow": number,
        "group": group,
        "transport": session.transport,
        "client": session.client,
        "server": session.server,
        "complete": session.complete,
        "legs": [_leg(leg) for leg in session.legs],
    }


def _tokens(tokens: Iterable[Token]) -> list[dict[str, Any]]:
    """An encoded group is one token, and has the tokens of its plain form inside it."""
    listed: list[dict[str, Any]] = []
    offset = 0
    for leaf in sent_leaves(tokens):
        listed.append({"id": leaf.id, "offset": offset, "size": len(leaf.data), "kind": leaf.kind})
        if leaf.name:
            listed[-1]["name"] = leaf.name
        if leaf.rule:
            listed[-1]["derived"] = describe_rule(leaf.rule)
        if leaf.encoding:
            plain = {"hex": joined(leaf.children).hex(), "tokens": _tokens(leaf.children)}
            listed[-1] |= {
                "kind": Kind.STRING if leaf.is_text else Kind.BLOB,
                "encoding": leaf.encoding,
                "plain": plain,
            }
        offset += len(leaf.data)
    return listed


def _leg(leg: Leg) -> dict[str, Any]:
    return {
        "from": leg.sender,
        "src": leg.src,
        "dst": leg.dst,
        "frame": leg.frame,
        "missing": leg.missing,
        "hex": leg.data.hex(),
        "tokens": _tokens(leg.tokens),
    } | ({"channel": leg.channel + 1, "action": leg.action} if leg.channel or leg.action else {})


def run_json(run: Run, known: Collection[int]) -> dict[str, Any]:
    fields = fields_by_leg(run)
    return {
        "verdict": verdict.verdict_of(run, len(known)),
        "cases": run.cases,
        "mutated": tables.mutated_cases(run),
        "skipped": run.skipped,
        "seconds": round(run.seconds, 6),
        "findings": [{**_finding(finding, run), "known": finding.id in known} for finding in run.findings],
        "unconfirmed": [_finding(finding, run) for finding in run.unconfirmed],
        "incomplete": bool(verdict.why_incomplete(run)),
        "warnings": verdict.warnings_of(run),
        "untested": [
            {"session": each.session + 1, "leg": each.leg + 1, "reason": each.reason} for each in run.untested
        ],
        "gaps": scope.lesser_gaps(run, fields),
        "checks": run.checks,
        "checks_not_run": scope.checks_not_run(run),
        "criteria": {
            "run": scope.PASS_CRITERIA,
            "checks": {name: check.criterion for name, check in scope.CHECKS.items() if name in run.checks},
        },
        **_setup(run),
        "seed": run.setup.seed,
        "started": run.setup.started,
        "ended": run.ended,
        "target": run.setup.target,
        "outcomes": _outcomes(tables.totals(run)),
        "legs": [
            {
                "session": session + 1,
                "leg": leg + 1,
                "name": leg_name(run.sessions[session], leg),
                "cases": row.total(),
                "outcomes": _outcomes(row),
                "fields": [_field(field) for field in fields.get((session, leg), ())],
            }
            for (session, leg), row in tables.by_leg(run).items()
        ],
        "heuristics": [
            {"name": name, "cases": row.total(), "outcomes": _outcomes(row)}
            for name, row in tables.by_heuristic(run).items()
        ],
        "rules": [{"name": name, "cases": run.rules[name]} for name in run.setup.rules],
        "feedback": _feedback(run),
        "coverage": msgspec.to_builtins(run.code_coverage),
        "engines": engines_json(run),
        "solver": run.solver_stats._asdict() | {"findings": [each.id for each in run.findings if each.is_solved]},
    }


def trials_json(comparison: Comparison, known: Collection[int]) -> dict[str, Any]:
    runs = comparison.runs
    findings = [
        _finding(finding, run) | {"id": number, "known": number in known, "run": Path(run.folder).name}
        for number, (run, finding) in enumerate(comparison.findings, 1)
    ]
    return {
        "cases": sum(run.cases for run in runs),
        "seconds": round(sum(run.seconds for run in runs), 6),
        "findings": findings,
        "unconfirmed": [
            _finding(each, run) | {"run": Path(run.folder).name} for run in runs for each in run.unconfirmed
        ],
        "incomplete": any(map(verdict.why_incomplete, runs)),
        "warnings": verdict.trial_warnings(runs),
        **comparison_json(comparison),
    }


def _setup(run: Run) -> dict[str, Any]:
    setup = run.setup
    return {
        "version": setup.release,
        "label": setup.settings["label"],
        "command": setup.command,
        "command_hashes": setup.command_hashes,
        "inputs": setup.inputs,
        "input_hashes": setup.input_hashes,
        "settings": setup.given,
        "last_case": scope.last_case_at(run),
    }


def _field(field: FieldReach) -> dict[str, Any]:
    return {
        "token": field.token,
        "name": field.name,
        "frozen": field.is_frozen,
        "cases": field.heuristics.total(),
        "heuristics": dict(field.heuristics.most_common()),
    }


def _feedback(run: Run) -> dict[str, Any]:
    trend = discovery_trend(run)
    return {
        "kind": run.setup.feedback,
        "reached": run.reached,
        "growth": [[round(seconds, 3), reached] for seconds, reached in run.coverage.points] if run.reached else [],
        "corpus": len(run.discoveries),
        "quiet_seconds": trend and round(trend.quiet, 3),
        "chance": trend and trend.chance,
        "states": [{"name": state, "cases": cases} for state, cases in by_state(run).most_common()],
        "transitions": [
            {"from": source, "session": session + 1, "leg": leg + 1, "to": state, "cases": cases}
            for (source, session, leg, state), cases in run.transitions.items()
        ],
        "calls": [
            {"session": session + 1, "leg": leg + 1, "token": token, "call": call}
            for session, leg, token, call in run.sink_fields
        ],
    }


def _outcomes(row: Counter[Outcome]) -> dict[str, int]:
    return {outcome.value: row[outcome] for outcome in Outcome}


def _finding(finding: FindingRecord, run: Run) -> dict[str, Any]:
    return {
        "id": finding.id,
        "kind": finding.kind,
        "signature": finding.signature,
        "variants": list(finding.variants),
        "cause": finding_text.cause_of(finding, run),
        "evidence": finding.evidence,
        "case": finding.blamed.number + 1,
        "seconds": round(finding.seconds, 3),
        "hits": finding.hits,
        "recurred": finding.recurred,
        "replays": finding.replays,
        "reduced": finding.reduced,
        "stack": [{"function": frame.function, "place": frame.place} for frame in finding.stack],
        "cases": [case_to_json(case) for case in finding.cases],
        "output": finding.output,
    }
