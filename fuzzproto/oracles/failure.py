"""A failure of the target, as it is seen during one case."""

from enum import StrEnum
from typing import NamedTuple

from fuzzproto.execute.error_reports.report import BadAccess
from fuzzproto.process.target import Stack


class FailureKind(StrEnum):
    CRASH = "crash"
    HANG = "hang"
    MEMORY = "memory"
    CPU = "cpu"
    ERROR = "error"
    DISCLOSURE = "disclosure"
    BYPASS = "bypass"
    LEAK = "leak"
    TRAVERSAL = "traversal"
    INJECTION = "injection"
    DIFFERENCE = "difference"

    @property
    def is_fatal(self) -> bool:
        return self in (FailureKind.CRASH, FailureKind.HANG)

    @property
    def is_costly(self) -> bool:
        """Whether each sight of it takes long."""
        return self in (FailureKind.HANG, FailureKind.MEMORY, FailureKind.CPU, FailureKind.LEAK)

    @property
    def needs_restart(self) -> bool:
        """Whether it leaves the target unfit for the next case."""
        return self.is_fatal or self.is_costly

    @property
    def is_inferred(self) -> bool:
        """Whether it is concluded from replies that look harmless by themselves. Then only a steady one counts."""
        return self in (FailureKind.BYPASS, FailureKind.DIFFERENCE)


class Failure(NamedTuple):
    """An oracle has to give only `kind` and `what`."""

    kind: FailureKind
    what: str  # a signal, an exception, or a symptom; never anything that varies with the input
    site: str = ""  # the instruction at which it happened
    callers: str = ""
    stack: Stack = ()  # from the target's own report
    output: str = ""
    self_evident: bool = False  # `what` alone tells it from other bugs; otherwise the stack or the mutation has to
    excess: float = 0.0  # for a spike, its size as a multiple of the limit
    measured: str = ""  # and in words
    provisional: bool = False  # a hang that was not waited out
    stalled_at: int | None = None  # the leg from which on nothing was answered
    lag: int = 0  # how many cases back its cause may lie
    oracle: str = ""  # the name of the one that saw it
    access: BadAccess | None = None  # from a sanitizer's report
    evidence: str = ""  # what was seen, in a sentence, where that is no stack or output
    reply_sign: str = ""  # a regular expression for the reply that shows it, with bytes as Latin-1; for scripts
    needs_control: bool = False  # it counts only if it goes away without the case's edits

    @property
    def counts_unconfirmed(self) -> bool:
        """Whether having seen it once is worth reporting."""
        return not (self.provisional or self.kind.is_inferred or self.needs_control)
