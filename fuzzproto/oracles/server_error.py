"""The server has answered that it failed: with an HTTP 500, or with what a plugin takes for a defect."""

import re

from fuzzproto.config.settings import Settings
from fuzzproto.execute.observation import Observation
from fuzzproto.execute.profile import Profile
from fuzzproto.oracles.base import Oracle
from fuzzproto.oracles.failure import Failure, FailureKind
from fuzzproto.replay.player import Exchange, Outcome
from fuzzproto.session.case import Case
from fuzzproto.session.model import Side, needs_plugin
from fuzzproto.session.text import escaped, harmless, quoted

# The other codes from 501 on say what the server will not do, and it sends them on purpose.
_HTTP_500 = re.compile(rb"(?:HTTP/1\.\d 1\d\d .*?\r\n\r\n)?HTTP/1\.\d 500\b", re.DOTALL)
_REQUEST = re.compile(rb"[A-Z]{3,10} [^\s?#]{1,60}")
_LONGEST = 200  # characters of a plugin's text
_SUCCEEDED = Outcome.SUCCEEDED


class ServerErrorOracle(Oracle):
    name = "error"

    def __init__(self, settings: Settings, profile: Profile) -> None:
        super().__init__(settings, profile)
        self._may_see_http = profile.recording.side is Side.CLIENT
        self._always_failing = {
            (session, leg)
            for session, replies in enumerate(profile.recording.replies)
            for leg, reply in replies.items()
            if _HTTP_500.match(reply.example)
        }

    @staticmethod
    def applies(settings: Settings, profile: Profile) -> bool:
        examples = (reply.example for replies in profile.recording.replies for reply in replies.values())
        speaks_http = profile.recording.side is Side.CLIENT and any(each.startswith(b"HTTP/1.") for each in examples)
        return speaks_http or bool(settings.plugin) or needs_plugin(profile.recording.sessions)

    def judge(self, case: Case, observation: Observation) -> Failure | None:
        for exchange in observation.exchanges:
            if (verdict := exchange.verdict) and verdict.defect:
                what, evidence = verdict.defect
                if (exchange.session, exchange.leg, what) not in self.profile.usual_defects:
                    return Failure(FailureKind.ERROR, harmless(what[:_LONGEST]), evidence=evidence[:_LONGEST])
            elif exchange.outcome is not _SUCCEEDED and self._is_new_500(exchange):
                return self._http_failure(exchange)
        return None

    def _is_new_500(self, exchange: Exchange) -> bool:
        is_500 = self._may_see_http and _HTTP_500.match(exchange.received)
        return bool(is_500) and (exchange.session, exchange.leg) not in self._always_failing

    def _http_failure(self, exchange: Exchange) -> Failure:
        request = _REQUEST.match(self.profile.recording.flat_legs[exchange.session][exchange.leg].recorded)
        head, _, body = exchange.received.partition(b"\r\n\r\n")
        status_line, _, _ = head.partition(b"\r\n")
        evidence = f"it answered {quoted(status_line)}" + (f", with {quoted(body, 80)}" if body else "")
        what = "HTTP 500" + (f" to {escaped(request[0])}" if request else "")
        return Failure(FailureKind.ERROR, what, evidence=evidence, reply_sign=rf"\A{_HTTP_500.pattern.decode()}")
