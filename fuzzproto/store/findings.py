"""How a finding is spelled in run.db."""

import json
from collections.abc import Sequence
from typing import Any

import msgspec

from fuzzproto.execute.error_reports.report import BadAccess
from fuzzproto.oracles.failure import FailureKind
from fuzzproto.process.target import Frame
from fuzzproto.session.case import case_from_json, case_to_json
from fuzzproto.store.schema import pack_packets, unpack_packets
from fuzzproto.triage.finding import FindingRecord

# Format 1 did not say which oracle saw a finding.
_FORMAT_1_HEALTH_CHECK = "failed its health check"
_FORMAT_1_ORACLES = {
    FailureKind.CRASH: "crash",
    FailureKind.HANG: "hang",
    FailureKind.MEMORY: "resources",
    FailureKind.CPU: "resources",
    FailureKind.ERROR: "error-report",
}


class _Details(msgspec.Struct, kw_only=True):
    """The JSON in the column `details`. These names are the format, and never change."""

    what: str
    key: str
    corrupt: bool
    cases: list[dict[str, Any]]
    wait: float
    cause: str
    stack: list[tuple[str, str, bool]]  # each frame's function and place, and whether it is the target's own
    output: str
    measured: str
    seconds: float
    recurred: int
    replays: int
    oracle: str | None = None  # this and the following since format 2
    variants: list[str] = []
    access: tuple[str, bool, bool, bool] | None = None  # the buffer, and whether it is a write, an overrun, or freed
    evidence: str = ""
    reply_sign: str = ""


def finding_row(finding: FindingRecord) -> tuple[object, ...]:
    details = _Details(
        what=finding.what,
        key=finding.key,
        corrupt=finding.corrupt,
        cases=[case_to_json(case) for case in finding.cases],
        wait=finding.wait,
        cause=finding.cause,
        stack=[(frame.function, frame.place, frame.own) for frame in finding.stack],
        output=finding.output,
        measured=finding.measured,
        seconds=finding.seconds,
        recurred=finding.recurred,
        replays=finding.replays,
        oracle=finding.oracle,
        variants=list(finding.variants),
        access=finding.access,
        evidence=finding.evidence,
        reply_sign=finding.reply_sign,
    )
    columns = finding.id, finding.kind, finding.signature, finding.confirmed, finding.hits
    return (*columns, json.dumps(msgspec.to_builtins(details)), pack_packets(finding.packets))


def row_finding(row: Sequence[Any]) -> FindingRecord:
    number, kind, signature, confirmed, hits, stored, packets = row
    details = msgspec.convert(json.loads(stored), _Details)
    return FindingRecord(
        id=number,
        kind=FailureKind(kind),
        what=details.what,
        signature=signature,
        key=details.key,
        corrupt=details.corrupt,
        confirmed=bool(confirmed),
        cases=tuple(map(case_from_json, details.cases)),
        wait=details.wait,
        cause=details.cause,
        stack=tuple(Frame(function, place, own) for function, place, own in details.stack),
        output=details.output,
        measured=details.measured,
        packets=unpack_packets(packets),
        seconds=details.seconds,
        hits=hits,
        recurred=details.recurred,
        replays=details.replays,
        oracle=_format_1_oracle(FailureKind(kind), details.what) if details.oracle is None else details.oracle,
        variants=tuple(details.variants),
        access=BadAccess(*details.access) if details.access else None,
        evidence=details.evidence,
        reply_sign=details.reply_sign,
    )


def _format_1_oracle(kind: FailureKind, what: str) -> str:
    return "health-check" if what == _FORMAT_1_HEALTH_CHECK else _FORMAT_1_ORACLES[kind]
