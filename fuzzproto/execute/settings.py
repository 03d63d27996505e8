"""How to reach the target, and what to watch it for."""

from dataclasses import dataclass, field
from enum import StrEnum

from fuzzproto.extend.registry import Extensions
from fuzzproto.replay.endpoint import Endpoint
from fuzzproto.replay.wire import DialSettings
from fuzzproto.session.model import Side

MEMORY_LIMIT = 200 << 20
CPU_LIMIT = 1.0


@dataclass(frozen=True, slots=True)
class AgentSettings:
    endpoint: Endpoint
    secret: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class WatchSettings:
    log: str | None = None
    pattern: str | None = None
    memory_limit: int = MEMORY_LIMIT  # bytes, for one case
    cpu_limit: float = CPU_LIMIT  # seconds, for one case
    restart: tuple[str, ...] = ()
    health: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class EvidenceSettings:
    beacon: int | None = None  # a UDP port
    pattern: str | None = None
    check: tuple[str, ...] = ()

    @property
    def is_wanted(self) -> bool:
        return bool(self.beacon or self.pattern or self.check)


class Feedback(StrEnum):
    AUTO = "auto"
    EDGES = "edges"
    BLOCKS = "blocks"
    REPLIES = "replies"
    NONE = "none"

    @property
    def is_coverage(self) -> bool:
        return self in (Feedback.EDGES, Feedback.BLOCKS)


@dataclass(frozen=True, slots=True)
class Guidance:
    feedback: Feedback = Feedback.NONE
    trace_calls: bool = False
    fail_calls: bool = False
    solve: bool = False
    breeds: bool = True  # or else what is new is only kept


@dataclass(frozen=True, slots=True)
class TargetSettings:
    endpoint: Endpoint  # the server's: the target's, or our own
    side: Side = Side.CLIENT  # the one that we play
    model: str | None = None
    extensions: Extensions = field(default_factory=Extensions)
    command: tuple[str, ...] = ()  # empty when the target is already running, or an agent runs it
    agent: AgentSettings | None = None
    isolate: bool = False
    cable: bool = False  # the isolated target is at the far end of a veth pair
    interface: str | None = None
    clients: tuple[bytes, ...] = ()  # the only hardware addresses that are answered
    trace: bool = True
    timeout: float | None = None
    rate: float | None = None
    dial: DialSettings = field(default_factory=DialSettings)
    watch: WatchSettings = field(default_factory=WatchSettings)
    evidence: EvidenceSettings = field(default_factory=EvidenceSettings)
    guidance: Guidance = field(default_factory=Guidance)
