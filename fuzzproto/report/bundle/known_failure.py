"""What a standalone script has to know of its finding: how the failure shows, and how often to try."""

import re

from fuzzproto.oracles.failure import FailureKind
from fuzzproto.report.bundle.runtime_verdict import KnownFailure
from fuzzproto.store.records import Run
from fuzzproto.triage.confidence import try_budget
from fuzzproto.triage.finding import FindingRecord

_ANY_NUMBER = r"-?(?:0x[0-9a-f]+|[0-9]+|N)"


def known_failure(finding: FindingRecord, run: Run) -> KnownFailure:
    budget, sign = try_budget(finding), _sign(finding)
    is_in_output = bool(sign) and not any(word.partition("=")[0] == "--log" for word in run.setup.options)
    return KnownFailure(
        kind=finding.kind.value,
        what=finding.what,
        sign=sign,
        is_visible=finding.kind.is_fatal or is_in_output or bool(finding.reply_sign),
        is_intermittent=budget.is_intermittent,
        tries=budget.tries,
        seconds=budget.seconds,
        reply=finding.reply_sign,
    )


def _sign(finding: FindingRecord) -> str:
    """A pattern for the exception, report or logged line that names the finding, if the target's output had that."""
    if finding.kind not in (FailureKind.CRASH, FailureKind.ERROR) or finding.what.startswith(("SIG", "exit status")):
        return ""
    logged = re.fullmatch(r'logged "(.+)"', finding.what, re.DOTALL)
    pattern = _ANY_NUMBER.join(map(re.escape, re.split(r"\bN\b", logged[1] if logged else finding.what)))
    return pattern if re.search(pattern, finding.output) else ""
