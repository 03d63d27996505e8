"""Tries other ways to reach a target, when the one that was guessed from the recording gets no answer."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import TypeVar

from fuzzproto.calibrate.client import first_dry_run
from fuzzproto.calibrate.dry_run import cautious_timing, dry_run
from fuzzproto.errors import JobError, NoAnswer
from fuzzproto.execute.clients.context import ClientContext
from fuzzproto.execute.servers.context import PlayOptions, ServerContext
from fuzzproto.execute.target_config import Alternative, TargetConfig
from fuzzproto.replay.player import Exchange, Outcome
from fuzzproto.replay.recording import Recording
from fuzzproto.session.model import Session, Side

_HANDSHAKES = (b"\x16\x03", b"\x16\xfe")  # of TLS and DTLS
_TRIES = 4  # a target that waits a random time may answer any one of them by chance
_Result = TypeVar("_Result")


def with_alternatives(
    attempt: Callable[[TargetConfig, ExitStack], _Result],
    sessions: Sequence[Session],
    config: TargetConfig,
    note: Callable[[str], None],
    resources: ExitStack,
) -> _Result:
    """If the attempt raises NoAnswer, it is repeated with the first alternative that works, on a fresh target."""
    try:
        with ExitStack() as first_resources:
            result = attempt(config, first_resources)
            resources.push(first_resources.pop_all())
            return result
    except NoAnswer:
        alternative = next((each for each in config.alternatives if _works(each, sessions, config)), None)
        if not alternative:
            raise
    note(alternative.note)
    return attempt(config.adopting(alternative), resources)


def _works(alternative: Alternative, sessions: Sequence[Session], config: TargetConfig) -> bool:
    """A TLS peer may meet plain text with an error or its handshake, so there only the recorded answer counts."""
    is_strict = alternative.transport.is_encrypted != config.transport.is_encrypted
    with suppress(JobError):
        tries = (_clean_exchanges(sessions, config.adopting(alternative)) for _ in range(1 if is_strict else _TRIES))
        return all(
            any(each.received and (_is_plain_and_usual(each) or not is_strict) for each in exchanges)
            for exchanges in tries
        )
    return False


def _is_plain_and_usual(exchange: Exchange) -> bool:
    return exchange.outcome is Outcome.SUCCEEDED and not exchange.received.startswith(_HANDSHAKES)


def _clean_exchanges(sessions: Sequence[Session], config: TargetConfig) -> Sequence[Exchange]:
    recording = Recording(sessions, config.side, config.transport.datagrams)
    session = next((number for number, replies in enumerate(recording.replies) if replies), 0)
    with ExitStack() as resources:
        if config.side is Side.SERVER:
            client = ClientContext(config, sessions, lambda _: None, resources)
            return first_dry_run(client, recording, session).run.exchanges
        server = ServerContext(config, sessions, lambda _: None, resources)
        options = PlayOptions(cautious_timing(config.settings.timeout))
        return list(dry_run(server, recording, session, options).exchanges.values())
