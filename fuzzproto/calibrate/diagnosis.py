"""Tells the user why a server does not answer as it did in the recording, but only where something shows it."""

import re
from collections.abc import Mapping, Sequence

from fuzzproto.calibrate.declined_tls import tls_switch_after
from fuzzproto.calibrate.dry_run import DryRunResult
from fuzzproto.errors import NoAnswer
from fuzzproto.execute.servers.context import ServerContext
from fuzzproto.extend.secrets import has_secrets
from fuzzproto.replay.player import GREETING, Outcome
from fuzzproto.replay.recording import Recording
from fuzzproto.replay.refusals import Answer, answers_of
from fuzzproto.replay.reply import Reply
from fuzzproto.session.model import port_of
from fuzzproto.session.text import quoted
from fuzzproto.transport.multicast import Multicast

_ENCRYPTIONS = {b"\x16\x03": "TLS", b"\x16\xfe": "DTLS"}  # by the client's first bytes
_TLS_RECORDS = (b"\x15\x03", b"\x16\x03")  # an alert, and a handshake
_DATED = re.compile(rb"\d\d:\d\d:\d\d")
_VALUE = re.compile(rb"[\w.+-]{8,200}")
_SEARCHED = 4096  # bytes of a message
_FIRST_FREE_PORT = 1024
_ENDINGS = {Outcome.CLOSED: "closed the connection", Outcome.RESET: "reset the connection"}


class Diagnosis:
    """It is shown the sessions in order, since one may need a value from an earlier one."""

    def __init__(self, context: ServerContext) -> None:
        self._context = context
        # What the recorded replies hold and the live ones do not, each with its session and leg.
        self._stale_values: dict[bytes, tuple[int, int]] = {}

    def learn(self, session: int, recorded: Mapping[int, Reply], result: DryRunResult) -> None:
        for asked, reply in recorded.items():
            if (live := result.answer(asked)) and reply.resembles(live):
                for value in _VALUE.findall(reply.example[:_SEARCHED]):
                    if value not in live:
                        self._stale_values.setdefault(value, (session, reply.first_leg))

    def cause(
        self, recording: Recording, session: int, recorded: Mapping[int, Reply], results: Sequence[DryRunResult]
    ) -> str:
        """Why the session diverges. Empty if nothing shows that."""
        last = results[-1]
        answers = answers_of(recorded, last.exchanges, last.outcome)
        asked = next((leg for leg, answer in answers.items() if answer is not Answer.USUAL), GREETING)
        exchange, answer = last.exchanges.get(asked) or results[0].exchanges.get(asked), answers.get(asked)
        if cause := _missing_plugin(self._context) or _encryption(self._context, recording, session, last):
            return cause
        is_answered_otherwise = answer not in (None, Answer.USUAL, Answer.SILENCE, Answer.ENDED)
        if is_answered_otherwise and tls_switch_after(recorded[asked], recording.sessions[session].legs) is not None:
            return "the target declines the switch to TLS, which the recorded server offered"
        is_ignored = answer in (Answer.SILENCE, Answer.ENDED) and _has_computed_tokens(recording, session, asked)
        is_denied_by_plugin = bool(exchange and exchange.verdict) and answer is Answer.DENIAL
        if (is_ignored or is_denied_by_plugin) and has_secrets():
            return "the target does not accept what the plugin has calculated; check the plugin's secret"
        if cause := self._stale_value(recording, session, exchange.sent if exchange else b""):
            return cause
        for earlier, reply in reversed(list(recorded.items())):
            is_new_each_time = len({each.answer(earlier) for each in results}) > 1 and not _DATED.search(reply.example)
            if earlier < asked and is_new_each_time and not reply.echoes:
                return (
                    f"leg {reply.first_leg + 1} is new each time, and the client may have to compute something from it"
                )
        if answer is Answer.DENIAL and not is_denied_by_plugin:  # its reason has been given
            return "the target denies access, so it does not accept the recorded account, password or key"
        return "" if last.answered else _source_port(self._context, recording, session)

    def _stale_value(self, recording: Recording, session: int, sent: bytes) -> str:
        for value in _VALUE.findall(sent[:_SEARCHED]):
            if source := self._stale_values.get(value):
                source_session, _ = source
                where = "on another connection" if source_session != session else "earlier"
                return (
                    f"the message repeats {quoted(value, 24)}, which the recorded server sent {where} "
                    f"({recording.name(*source)}), and the target now sends another value there"
                )
        return ""


def silence_error(context: ServerContext, recording: Recording, session: int, result: DryRunResult) -> NoAnswer:
    """For a target that takes the connection and never says a word."""
    if result.problem:
        remedy = result.problem + (
            f"; {context.transport.handshake_remedy()}" if context.transport.is_encrypted else ""
        )
    elif context.transport.is_encrypted and result.outcome is not Outcome.UNANSWERED:
        remedy = "it may want a client certificate (--cert) or another server name (--sni)"
    elif recording.sessions[session].transport.is_raw:
        remedy = "check its interface and its MAC and IP addresses, or raise --timeout"
    elif isinstance(context.transport, Multicast) and context.transport.is_loopback and not context.process:
        remedy = (
            "what goes to a group stays on loopback; if the devices on a link are yours to test, add --allow-public"
        )
    elif context.transport.byte_time:
        remedy = "check the baud rate, the format and the cable, or raise --timeout"
    else:
        remedy = (
            _missing_plugin(context)
            or _encryption(context, recording, session, result)
            or _source_port(context, recording, session)
            or "check that it speaks the recorded protocol there, with or without TLS, or raise --timeout"
        )
    how = _ENDINGS.get(result.outcome, "stayed silent")
    return NoAnswer(f"the target at {context.transport} never answered the recorded conversation, and {how}: {remedy}")


def _has_computed_tokens(recording: Recording, session: int, leg: int) -> bool:
    return leg != GREETING and any(not token.wrapped for token in recording.flat_legs[session][leg].for_plugins)


def _missing_plugin(context: ServerContext) -> str:
    name = context.config.model
    if name and not context.new_pipeline() and context.config.extensions.model(name).plugins:
        return f"{name} cannot be replayed; give '{name}' as the input instead"
    return ""


def _encryption(context: ServerContext, recording: Recording, session: int, result: DryRunResult) -> str:
    if context.new_pipeline():
        return ""
    for move in recording.clean[session]:
        sent = recording.flat_legs[session][move.leg].recorded
        if name := next((name for opening, name in _ENCRYPTIONS.items() if sent.startswith(opening)), ""):
            cause = (
                f"the recording is encrypted with {name} from leg {move.leg + 1} on, and its keys cannot be replayed"
            )
            is_all_tls = move == recording.clean[session][0]
            remedy = f"; record the plain text with 'fuzzproto record', and give a {name.lower()}:// target"
            return cause + (remedy if is_all_tls else "")
    if any(exchange.received.startswith(_TLS_RECORDS) for exchange in result.exchanges.values()):
        return "the target answers in TLS; give a tls:// target"
    return ""


def _source_port(context: ServerContext, recording: Recording, session: int) -> str:
    """A client that has chosen its port, rather than left that to the system, may have had to."""
    recorded = recording.sessions[session]
    port = port_of(recorded.client)
    is_chosen = port.isdecimal() and (int(port) < _FIRST_FREE_PORT or port == port_of(recorded.server))
    if is_chosen and not recorded.transport.is_raw and context.transport.datagrams and not context.settings.source:
        return f"the recording was sent from port {port}, and the target may answer only there; see --source"
    return ""
