"""What a run has covered and what not: its set-up, the criteria for a pass, and the gaps with their reasons."""

import shlex
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from fuzzproto.config.settings import option_name
from fuzzproto.report.fields import FieldReach
from fuzzproto.session.text import counted
from fuzzproto.store.records import Run


class Check(NamedTuple):
    criterion: str  # what holds if it passes
    needs: str


CHECKS = {
    "crash": Check("The target does not crash or exit.", "a case to be played"),
    "hang": Check("The target does not spin, and keeps answering clean requests.", "a case to be played"),
    "resources": Check("No case passes the limit of memory or processor time.", "a target that fuzzproto starts"),
    "leak": Check("Descriptors, threads, processes and memory stay bounded.", "a lasting server that fuzzproto starts"),
    "injection": Check(
        "No text in a message is run as a command.", "a server under --sandbox, and time for its probes"
    ),
    "traversal": Check(
        "No path leads out of the target's folder.", "a server under --sandbox, and time for its probes"
    ),
    "bypass": Check("No protected message is served without its credential.", "a login or a ticket in the recording"),
    "disclosure": Check("No reply holds bytes that were not meant for the client.", "a server that answers"),
    "error-report": Check("The target reports no error of its own.", "the target's output, or --log"),
    "reply-pattern": Check("Nothing that the target sends matches the given pattern.", "--reply-pattern"),
    "error": Check("No reply is an HTTP 500, or one that a plugin reports as a defect.", "HTTP, or a plugin"),
    "health-check": Check("The given health command keeps succeeding.", "--health"),
    "difference": Check("A second program treats each message alike.", "--compare"),
}
PASS_CRITERIA = (
    "A run passes if no check has a confirmed finding beyond the baseline, the target let every recorded message be "
    "tested, and no crash stayed unconfirmed. A pass holds only for the cases that were played. It does not show that "
    "the target is free of defects, or that it conforms to any standard."
)


def checks_not_run(run: Run) -> dict[str, str]:
    """Each with the reason. Empty for a run of a release that did not store its checks."""
    skipped = run.setup.settings["skip_check"]
    return {
        name: "it was switched off" if name in skipped else f"it needs {check.needs}"
        for name, check in CHECKS.items()
        if run.checks and name not in run.checks
    }


def lesser_gaps(run: Run, fields: Mapping[tuple[int, int], Sequence[FieldReach]]) -> list[str]:
    """Those that do not make a run incomplete."""
    listed = [field for own in fields.values() for field in own[1:]]
    frozen = sum(field.is_frozen and not field.heuristics for field in listed)
    missed = sum(not (field.is_frozen or field.heuristics) for field in listed)
    unsent = sum(not leg.send for session in run.sessions for leg in session.legs if leg.sender is run.side)
    gaps = []
    if unsent:
        gaps.append(f"{counted(unsent, 'recorded message')}: not sent, as the session file asks.")
    if frozen:
        gaps.append(f"{counted(frozen, 'field')}: frozen by the session file, a model or a plugin.")
    if missed:
        gaps.append(f"{missed:,} of {counted(len(listed), 'field')}: no case has got as far as a mutation there.")
    if run.code_coverage is None:
        gaps.append("Code that the recording does not lead to. 'fuzzproto coverage' can show which that is.")
    elif run.code_coverage.never_entered:
        gaps.append(f"{counted(len(run.code_coverage.never_entered), 'function')}: no kept case enters them.")
    return gaps + [f"The check {name}, since {why}." for name, why in checks_not_run(run).items()]


def last_case_at(run: Run) -> str | None:
    """In the zone in which the run began."""
    zone = datetime.fromisoformat(run.setup.started).tzinfo
    return (
        datetime.fromtimestamp(run.last_case_time, zone).isoformat(timespec="seconds") if run.last_case_time else None
    )


def setup_rows(run: Run) -> list[tuple[str, str]]:
    setup = run.setup
    rows = [
        ("Label", setup.settings["label"]),
        ("Target", setup.target),
        ("Command", shlex.join(setup.command)),
        *(("SHA-256", f"{digest}  {name}") for name, digest in setup.command_hashes.items()),
        ("Inputs", ", ".join(setup.inputs)),
        *(("SHA-256", f"{digest}  {name}") for name, digest in setup.input_hashes.items()),
        ("Started", setup.started),
        ("Last case", last_case_at(run)),
        ("Seed", str(setup.seed)),
        ("Feedback", setup.feedback),
        ("Settings", shlex.join(word for name, value in setup.given.items() for word in _typed(name, value))),
        ("Tool", f"fuzzproto {setup.release}"),
    ]
    return [(name, value) for name, value in rows if value]


def _typed(name: str, value: Any) -> list[str]:
    if value is True:
        return [option_name(name)]
    values = value if isinstance(value, list) else [value]
    return [word for each in values for word in (option_name(name), str(each))]
