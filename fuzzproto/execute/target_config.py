"""The user's settings, with what has been worked out from them about the target."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from fuzzproto.config.settings import Settings
from fuzzproto.extend.registry import Extensions
from fuzzproto.session.model import Side
from fuzzproto.transport.base import Transport
from fuzzproto.transport.ip import IpTransport


@dataclass(frozen=True, slots=True)
class AgentAccess:
    transport: IpTransport
    secret: str = field(repr=False)


class Alternative(NamedTuple):
    """Another way to reach the target, for calibration to try."""

    transport: Transport
    settings: dict[str, Any]  # with which the user would have chosen it
    note: str  # for when it is taken


@dataclass(frozen=True, slots=True)
class TargetConfig:
    settings: Settings
    transport: Transport  # where the server listens: the target, or we
    side: Side = Side.CLIENT  # the one that we play
    model: str | None = None
    extensions: Extensions = field(default_factory=Extensions)
    agent: AgentAccess | None = None
    alternatives: tuple[Alternative, ...] = ()
    adopted: Alternative | None = None
    compared: "TargetConfig | None" = None  # the second program
    counter_variables: Mapping[str, str] | None = (
        None  # with these, even none, it is stopped so that it writes counters
    )

    def adopting(self, alternative: Alternative | None) -> "TargetConfig":
        if not alternative:
            return self
        changed = self.with_settings(**alternative.settings)
        return replace(changed, transport=alternative.transport, alternatives=(), adopted=alternative)

    def with_settings(self, **changes: Any) -> "TargetConfig":
        return replace(self, settings=replace(self.settings, **changes))
