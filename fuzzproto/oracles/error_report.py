"""The target has written a sanitizer's report, a panic, a stack trace, or a line that matches --log-pattern."""

from fuzzproto.config.settings import Settings
from fuzzproto.config.values import compile_pattern
from fuzzproto.errors import JobError
from fuzzproto.execute.error_reports import own_error_reports
from fuzzproto.execute.error_reports.python import is_uncaught
from fuzzproto.execute.observation import Observation
from fuzzproto.execute.profile import Profile
from fuzzproto.oracles.base import Oracle
from fuzzproto.oracles.failure import Failure, FailureKind
from fuzzproto.oracles.match_groups import Wordings
from fuzzproto.session.case import Case


class ErrorReportOracle(Oracle):
    name = "error-report"

    def __init__(self, settings: Settings, profile: Profile) -> None:
        super().__init__(settings, profile)
        self._wordings = Wordings("logged")

    @staticmethod
    def missing(settings: Settings) -> str:
        return "" if settings.has_process or settings.log else "the target's command or --agent, or --log"

    @staticmethod
    def check(settings: Settings) -> None:
        if settings.log_pattern and ErrorReportOracle.missing(settings):
            raise JobError("--log-pattern has nothing to read; add --log FILE")
        if settings.log_pattern:
            compile_pattern(settings.log_pattern, "--log-pattern")

    def judge(self, case: Case, observation: Observation) -> Failure | None:
        target, profile = observation.target, self.profile
        if not target.output.has_report:
            return None
        reports = own_error_reports(target.output.new, self.settings.log_pattern)
        report = next((report for report in reports if report not in profile.usual_reports), None)
        if report is None:
            return None
        is_fatal = report.is_fatal
        if profile.exits_freely and report.is_exception:
            if report.is_uncaught or is_uncaught(target.output.recent):
                is_fatal = is_fatal or bool(target.exit_status and target.exit_status.code)
            elif profile.logs_tracebacks:
                return None
        return Failure(
            FailureKind.CRASH if is_fatal else FailureKind.ERROR,
            self._wordings.first_like(report.what) if report.is_match else report.what,
            stack=report.stack,
            self_evident=not report.stack,
            lag=target.lag,
            access=report.access,
        )
