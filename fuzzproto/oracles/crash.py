"""The target has died, or no longer listens."""

from fuzzproto.execute.error_reports import error_reports
from fuzzproto.execute.observation import Observation
from fuzzproto.extend.secrets import redacted
from fuzzproto.oracles.base import Oracle
from fuzzproto.oracles.failure import Failure, FailureKind
from fuzzproto.session.case import Case


class CrashOracle(Oracle):
    name = "crash"

    def judge(self, case: Case, observation: Observation) -> Failure | None:
        target = observation.target
        status = target.exit_status
        if target.stopped_listening:
            crash = Failure(FailureKind.CRASH, "stopped listening")
        elif status and not self.profile.is_normal_exit(status, case):
            has_no_site = status.code < 0 and not status.is_fault  # SIGPIPE, say
            crash = Failure(FailureKind.CRASH, status.manner, status.site, status.callers, self_evident=has_no_site)
        else:
            return None
        # A sanitizer's report says more than the way in which the target then ended. So does a traceback, unless the
        # target went on after it and was killed by a signal.
        report = next(error_reports(redacted(target.output.recent)), None)
        if report and (report.is_fatal or not status or status.code > 0):
            return Failure(FailureKind.CRASH, report.what, stack=report.stack)
        return crash
