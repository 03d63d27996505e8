"""Checks that the target can give what the user has asked to be guided by."""

import platform
import sys
from collections.abc import Iterable
from dataclasses import replace
from importlib import metadata

from fuzzproto.api.options import TargetOptions
from fuzzproto.errors import JobError
from fuzzproto.execute.settings import Feedback, Guidance, TargetSettings
from fuzzproto.store.records import Finding


def guided(target: TargetSettings, guidance: Guidance) -> TargetSettings:
    inside = {
        f"--feedback {guidance.feedback}": guidance.feedback.is_coverage,
        "--trace-calls": guidance.trace_calls,
        "--fail-calls": guidance.fail_calls,
        "--solve": guidance.solve,
    }
    for option, is_wanted in inside.items():
        if is_wanted and not target.command:
            raise JobError(f"{option} needs a target that fuzzproto starts on this machine; give its command after --")
    if guidance.feedback is Feedback.BLOCKS and not target.trace:
        raise JobError("--feedback blocks sets breakpoints, which needs ptrace; leave --no-trace out")
    if guidance.solve:
        check_solvable(target, "--solve")
    return replace(target, guidance=guidance)


def check_solvable(target: TargetSettings, what: str) -> None:
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise JobError(f"{what} needs Linux on x86-64, and this is {sys.platform} on {platform.machine()}")
    if not any(metadata.distributions(name="triton-library")):  # an unrelated package has the same module name
        raise JobError(f"{what} needs Triton; install it with: pip install 'fuzzproto[solve]'")
    if not target.trace:
        raise JobError(f"{what} follows the target with ptrace; leave --no-trace out")
    if target.endpoint.scheme == "tls":
        raise JobError(f"{what} cannot follow a leg through TLS; let the target use plain TCP for this run")
    if target.endpoint.scheme == "unix" or (target.interface and not target.cable):
        raise JobError(f"{what} runs a second copy of the target, which needs a TCP or UDP port on loopback")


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
