"""The user's settings, with what has been worked out from them about the target."""

from dataclasses import dataclass, field, replace
from typing import Any

from fuzzproto.config.settings import Settings
from fuzzproto.extend.registry import Extensions
from fuzzproto.session.model import Side
from fuzzproto.transport.base import Transport
from fuzzproto.transport.ip import IpTransport


@dataclass(frozen=True, slots=True)
class AgentAccess:
    transport: IpTransport
    secret: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class TargetConfig:
    settings: Settings
    transport: Transport  # where the server listens: the target, or we
    side: Side = Side.CLIENT  # the one that we play
    model: str | None = None
    extensions: Extensions = field(default_factory=Extensions)
    agent: AgentAccess | None = None

    def with_settings(self, **changes: Any) -> "TargetConfig":
        return replace(self, settings=replace(self.settings, **changes))
