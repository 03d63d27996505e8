"""The JSON that `show` and `report` print. Scripts depend on it: keys may be added, never changed."""

from collections import Counter
from typing import Any

from fuzzproto.replay.player import Outcome
from fuzzproto.report import tables
from fuzzproto.session.case import case_to_json
from fuzzproto.session.describe import describe_case, describe_rule
from fuzzproto.session.model import Leg, Session, leaves
from fuzzproto.store.records import Finding, Run


def session_json(number: int, session: Session) -> dict[str, Any]:
    return {
        "flow": number,
        "transport": session.transport,
        "client": session.client,
        "server": session.server,
        "complete": session.complete,
        "legs": [_leg(leg) for leg in session.legs],
    }


def _leg(leg: Leg) -> dict[str, Any]:
    tokens, offset = [], 0
    for leaf in leaves(leg.tokens):
        tokens.append({"id": leaf.id, "offset": offset, "size": len(leaf.data), "kind": leaf.kind})
        if leaf.name:
            tokens[-1]["name"] = leaf.name
        if leaf.rule:
            tokens[-1]["derived"] = describe_rule(leaf.rule)
        offset += len(leaf.data)
    return {
        "from": leg.sender,
        "src": leg.src,
        "dst": leg.dst,
        "frame": leg.frame,
        "missing": leg.missing,
        "hex": leg.data.hex(),
        "tokens": tokens,
    }


def run_json(run: Run) -> dict[str, Any]:
    return {
        "cases": run.cases,
        "seconds": round(run.seconds, 6),
        "findings": [_finding(finding, run) for finding in run.findings],
        "unconfirmed": [_finding(finding, run) for finding in run.unconfirmed],
        "seed": run.setup.seed,
        "started": run.setup.started,
        "ended": run.ended or None,
        "target": run.setup.target,
        "outcomes": _outcomes(tables.totals(run)),
        "legs": [
            {"session": session + 1, "leg": leg + 1, "cases": row.total(), "outcomes": _outcomes(row)}
            for (session, leg), row in tables.by_leg(run).items()
        ],
        "heuristics": [
            {"name": name, "cases": row.total(), "outcomes": _outcomes(row)}
            for name, row in tables.by_heuristic(run).items()
        ],
    }


def _outcomes(row: Counter[Outcome]) -> dict[str, int]:
    return {outcome.value: row[outcome] for outcome in Outcome}


def _finding(finding: Finding, run: Run) -> dict[str, Any]:
    return {
        "id": finding.id,
        "kind": finding.kind,
        "signature": finding.signature,
        "case": finding.number + 1,
        "hits": finding.hits,
        "cause": describe_case(finding.blamed, run.sessions),
        "cases": [case_to_json(case) for case in finding.cases],
        "output": finding.output,
    }
