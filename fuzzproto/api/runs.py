"""Questions about a stored run: what is new in it, and what it sent when."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache, partial
from pathlib import Path
from typing import Any

from dateutil import parser

from fuzzproto.analyze.analysis import Analysis, analyze
from fuzzproto.analyze.runs import run_source
from fuzzproto.analyze.selection import TransactionFilter
from fuzzproto.analyze.transactions import TransactionSource
from fuzzproto.api.inputs import InputOptions
from fuzzproto.errors import JobError
from fuzzproto.extend.registry import Extensions
from fuzzproto.mutate.plan import Plan, PlanSettings
from fuzzproto.mutate.sites import Seeds
from fuzzproto.oracles.failure import FailureKind
from fuzzproto.replay.transcript import TranscriptEntry
from fuzzproto.report.cases_text import SentCase
from fuzzproto.session.case import Case
from fuzzproto.session.model import Side
from fuzzproto.store.folder import holds_run
from fuzzproto.store.reader import Sent, read_run, sent_around, sent_case
from fuzzproto.store.records import Run
from fuzzproto.store.schema import FILE_NAME
from fuzzproto.triage.baseline import BaselineEntry, baseline_entry

JOBS = {Side.CLIENT: "fuzz", Side.SERVER: "serve"}
_BEFORE, _WITHIN, _AFTER = 10, 40, 2
_SAMPLE_FOR_PAGE = 4000
_FORMAT_1_COMMIT = "a08961e"
_FURTHEST = 600  # seconds from any case


def load_baseline(name: str | None) -> tuple[BaselineEntry, ...]:
    """From a run folder, or from what `report --json` printed."""
    if not name:
        return ()
    path = Path(name)
    if path.is_dir() or path.name == FILE_NAME:
        return tuple(map(baseline_entry, read_run(path).findings))
    try:
        entries = json.loads(path.read_bytes())["findings"]
        known = tuple(map(_baseline_entry, entries))
        if not (odd := {each.kind for each in known}.difference(FailureKind)):
            return known
        problem = f"'{min(odd)}' is not one of the kinds {', '.join(FailureKind)}"
    except OSError as error:
        problem = str(error.strerror)
    except json.JSONDecodeError as error:
        problem = f"line {error.lineno}: {error.msg}"
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        problem = "it needs 'findings', each with a 'kind' and a 'signature'"
    raise JobError(f"cannot use {path} as a baseline: {problem}; make one with 'fuzzproto report RUN --json'")


def _baseline_entry(entry: dict[str, Any]) -> BaselineEntry:
    variants = tuple(variant.strip() for variant in entry.get("variants") or ())
    return BaselineEntry(entry["kind"].strip().lower(), entry["signature"].strip(), variants)


def stored_run(inputs: Sequence[str], options: InputOptions) -> Run | None:
    """If the input is a run's folder."""
    folder = next((Path(name) for name in inputs if holds_run(Path(name))), None)
    if folder is None:
        return None
    if len(inputs) > 1 or options.flow or options.service or options.grammar:
        raise JobError(
            f"the corpus of {folder} fits only its own sessions; give no other input, --flow, --port or --grammar"
        )
    return read_run(folder)


def earlier_run(inputs: Sequence[str], options: InputOptions) -> Run | None:
    """If the input is a run's folder, whose sessions and corpus are to seed a new one."""
    run = stored_run(inputs, options)
    if run and run.side is not options.side:
        raise JobError(f"{run.folder} is a run of '{JOBS[run.side]}', and can only seed another such")
    return run


def plan_of(run: Run) -> PlanSettings:
    setup = run.setup
    first, last, step = setup.sizes
    fixed = None if setup.fixed_cases is None else (setup.fixed_cases.encode(), run.folder)
    strategies, sizes = tuple(setup.strategies), range(first, last + 1, step)
    return PlanSettings(setup.seed, strategies, setup.weights, sizes, fixed, setup.grammar, setup.plugin_heuristics)


def cases_at(run: Run, text: str) -> tuple[float, list[SentCase]]:
    """A time without a fraction stands for its whole second."""
    moment = _moment(run, text)
    sent = sent_around(Path(run.folder), moment, _BEFORE, _WITHIN)
    if not sent or min(abs(item.time - moment) for item in sent) > _FURTHEST:
        when = datetime.fromtimestamp(moment).isoformat(" ", "seconds")
        raise JobError(
            f"no case was sent within {_FURTHEST // 60} minutes of {when}; the run began at {run.setup.started}. "
            "Give the time by this machine's clock, as the run's target.log has it"
        )
    until = moment + (1 if moment % 1 == 0 else 0.002)  # times are kept to the millisecond
    return moment, _regenerated(run, sent[: sum(item.time <= until for item in sent) + _AFTER])


def case_numbered(run: Run, number: int) -> tuple[SentCase, Sequence[TranscriptEntry]]:
    sent, packets = sent_case(Path(run.folder), number - 1)
    if sent is None:
        raise JobError(f"{run.folder} has no case {number}; its last is {run.next_case}")
    return _regenerated(run, [sent])[0], packets


def source_of(run: Run, extensions: Extensions) -> TransactionSource:
    """What a plugin has wrapped is of no use to a model, so such a run goes by the tokens that it changed."""
    name = run.setup.model
    is_readable = name in extensions.model_names() and not any(session.plugins for session in run.sessions)
    return run_source(run, _case_maker(run), extensions.model(name) if name and is_readable else None)


def analysis_for_page(run: Run) -> Analysis | None:
    with suppress(JobError):  # the rest of the page needs neither the plan nor the model
        return analyze(source_of(run, Extensions()), TransactionFilter(), largest_sample=_SAMPLE_FOR_PAGE)
    return None


def _case_maker(run: Run) -> Callable[[Case | int], Case]:
    """Format 1 has stored a case of the plan as its number, so the plan has to be made again."""
    plan = cache(partial(_plan, run))
    return lambda stored: plan()[stored] if isinstance(stored, int) else stored


def _plan(run: Run) -> Plan:
    plan = Plan(Seeds(run.sessions, run.side, run.setup.datagrams, run.setup.largest_message), plan_of(run))
    if plan.digest() != run.setup.digest:
        raise JobError(
            f"{run.folder} holds its passing cases only as numbers, and this release makes other cases. "
            f"fuzzproto {run.setup.release} at commit {_FORMAT_1_COMMIT} can describe them; "
            "'report' and 'repro' still work here"
        )
    return plan


def _regenerated(run: Run, sent: Sequence[Sent]) -> list[SentCase]:
    case_of = _case_maker(run)
    return [SentCase(case_of(item.case)._replace(number=item.number), item.time, item.outcome) for item in sent]


def _moment(run: Run, text: str) -> float:
    """A time of day is the first such after the run began. Without a zone it is in this machine's."""
    started = datetime.fromisoformat(run.setup.started).astimezone().replace(tzinfo=None)
    midnight = started.replace(hour=0, minute=0, second=0)
    try:
        if text.replace(".", "", 1).isdigit():
            return float(text) if float(text) > 1e9 else started.timestamp() + float(text)
        moment, next_day = (parser.parse(text.strip("[] "), default=midnight + timedelta(days)) for days in (0, 1))
        return (next_day if moment.timestamp() < started.timestamp() - _FURTHEST else moment).timestamp()
    except (ValueError, OverflowError):
        raise JobError(f"cannot read the time '{text}'; write 14:03:27, 14:03:27.250 or 2031-05-02T14:03:27") from None
