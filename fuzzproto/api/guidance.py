"""Checks that the target can give what the user has asked to be guided by."""

from collections.abc import Iterable
from dataclasses import replace

from fuzzproto.api.options import TargetOptions
from fuzzproto.errors import JobError
from fuzzproto.execute.settings import Feedback, Guidance, TargetSettings
from fuzzproto.store.records import Finding


def guided(target: TargetSettings, guidance: Guidance) -> TargetSettings:
    inside = {
        f"--feedback {guidance.feedback}": guidance.feedback.is_coverage,
        "--trace-calls": guidance.trace_calls,
        "--fail-calls": guidance.fail_calls,
    }
    for option, is_wanted in inside.items():
        if is_wanted and not target.command:
            raise JobError(f"{option} needs a target that fuzzproto starts on this machine; give its command after --")
    if guidance.feedback is Feedback.BLOCKS and not target.trace:
        raise JobError("--feedback blocks sets breakpoints, which needs ptrace; leave --no-trace out")
    return replace(target, guidance=guidance)


def for_findings(target: TargetSettings, findings: Iterable[Finding]) -> TargetSettings:
    """A call that was made to fail is part of its case."""
    faulty = next((finding for finding in findings if finding.has_fault), None)
    if faulty and not target.command:
        raise JobError(f"finding {faulty.id} needs a call to fail inside the target; give its command after --")
    return replace(target, guidance=Guidance(fail_calls=bool(faulty)))


def for_several_jobs(options: TargetOptions) -> TargetOptions:
    if not options.command:
        raise JobError("--jobs starts a target for each job; give its command after --")
    if (options.target or options.listen or "").startswith("unix:"):
        raise JobError("with --jobs every target would use the same unix socket; use a TCP or UDP port")
    options.refuse(("log",), "would mix the lines of several targets; with --jobs, have the target log to its output")
    return replace(options, isolate=True)
