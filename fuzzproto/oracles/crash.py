"""The target has died, or no longer listens."""

import signal

from fuzzproto.execute.error_reports import ErrorReport, error_reports
from fuzzproto.execute.observation import Observation
from fuzzproto.extend.secrets import redacted
from fuzzproto.oracles.base import Oracle
from fuzzproto.oracles.failure import Failure, FailureKind
from fuzzproto.process.target import ExitStatus
from fuzzproto.session.case import Case


class CrashOracle(Oracle):
    name = "crash"

    def judge(self, case: Case, observation: Observation) -> Failure | None:
        target = observation.target
        status = target.exit_status
        if target.stopped_listening:
            crash = Failure(FailureKind.CRASH, "stopped listening")
        elif status and not self.profile.is_normal_exit(status, case):
            # Neither a signal such as SIGPIPE nor an orderly exit has a site, and many inputs can ask for a shutdown.
            has_no_site = status.code <= 0 and not status.is_fault
            crash = Failure(FailureKind.CRASH, status.manner, status.site, status.callers, self_evident=has_no_site)
        else:
            return None
        text = max(target.output.recent, target.output.new, key=len)  # a long report does not fit into `recent`
        report = next(error_reports(redacted(text)), None)
        if report and _explains(report, status):
            return Failure(FailureKind.CRASH, report.what, stack=report.stack, access=report.access)
        return crash


def _explains(report: ErrorReport, status: ExitStatus | None) -> bool:
    """A report says more than the way in which the target ended, unless it went on and was killed by a signal."""
    if report.is_fatal or not status or status.code > 0:
        return True
    return report.is_uncaught and status.code == -signal.SIGABRT
