"""What an agent's reports and error statuses mean (RFC 3414, section 5; RFC 3412, section 5; RFC 3416, section 3)."""

from typing import NamedTuple

from .message import REPORT, ScopedPdu


class AgentError(NamedTuple):
    reason: str
    is_denial: bool = True


UNKNOWN_ENGINE_ID = AgentError("the agent reports unknownEngineIDs")
NOT_IN_TIME_WINDOW = AgentError("the agent reports notInTimeWindows")
WRONG_PRIVACY_KEY = (
    "the privacy password in FUZZPROTO_PRIVACY_PASSWORD is wrong, or the user has another cipher than in the recording"
)
_MODULES = bytes([0x2B, 6, 1, 6, 3])  # 1.3.6.1.6.3
_REPORTS = {  # by the rest of the counter's OID
    (15, 1, 1, 1, 0): AgentError("the agent reports unsupportedSecLevels: the user lacks the recorded security level"),
    (15, 1, 1, 2, 0): NOT_IN_TIME_WINDOW,
    (15, 1, 1, 3, 0): AgentError("the agent reports unknownUserNames; FUZZPROTO_USER replaces the recorded name"),
    (15, 1, 1, 4, 0): UNKNOWN_ENGINE_ID,
    (15, 1, 1, 5, 0): AgentError(
        "the agent reports wrongDigests: the authentication password in FUZZPROTO_PASSWORD is wrong, "
        "or the user has another hash than in the recording"
    ),
    (15, 1, 1, 6, 0): AgentError(f"the agent reports decryptionErrors: {WRONG_PRIVACY_KEY}"),
    (11, 2, 1, 1, 0): AgentError("the agent reports unknownSecurityModels"),
    (11, 2, 1, 2, 0): AgentError("the agent reports invalidMsgs", is_denial=False),
    (11, 2, 1, 3, 0): AgentError("the agent reports unknownPDUHandlers", is_denial=False),
    (12, 1, 4, 0): AgentError("the agent reports unavailableContexts", is_denial=False),
    (12, 1, 5, 0): AgentError("the agent reports unknownContexts", is_denial=False),
}
_OTHER_REPORT = AgentError("the agent sends a report", is_denial=False)
_STATUS_NAMES = (
    *("tooBig", "noSuchName", "badValue", "readOnly", "genErr", "noAccess", "wrongType", "wrongLength"),
    *("wrongEncoding", "wrongValue", "noCreation", "inconsistentValue", "resourceUnavailable", "commitFailed"),
    *("undoFailed", "authorizationError", "notWritable", "inconsistentName"),
)
_STATUSES = dict(enumerate(_STATUS_NAMES, 1))


def error_in(pdu: ScopedPdu) -> AgentError | None:
    if pdu.kind == REPORT:
        return _REPORTS.get(tuple(pdu.first_oid.removeprefix(_MODULES)), _OTHER_REPORT)
    if not pdu.error_status:
        return None
    name = _STATUSES.get(pdu.error_status, pdu.error_status)
    return AgentError(f"the agent answers with the error {name}", is_denial=name == "authorizationError")
