"""The sharing policies that come with fuzzproto."""

from collections.abc import Set

from fuzzproto.extend.campaign import KeptCase, Policy

_BYTES, _SECONDS = 256, 0.002  # each costs as much as one place is worth
_LONGEST_WAIT = 60.0


class Never(Policy):
    def wait(self, case: KeptCase, engine: str, covered: Set[int], waited: float) -> float | None:
        return None


class Broadcast(Policy):
    def wait(self, case: KeptCase, engine: str, covered: Set[int], waited: float) -> float | None:
        return 0


class Benefit(Policy):
    def wait(self, case: KeptCase, engine: str, covered: Set[int], waited: float) -> float | None:
        return None if case.places <= covered else 0


class CostBenefit(Policy):
    """A costly case waits, a second for each unit of cost per place. Meanwhile the engine may find a cheaper way."""

    def wait(self, case: KeptCase, engine: str, covered: Set[int], waited: float) -> float | None:
        if not (benefit := len(case.places - covered)):
            return None
        due = (case.size / _BYTES + case.seconds / _SECONDS) / benefit - 1
        return max(0.0, due - waited) if due <= _LONGEST_WAIT else None


POLICIES: dict[str, type[Policy]] = {
    "none": Never,
    "broadcast": Broadcast,
    "benefit": Benefit,
    "cost-benefit": CostBenefit,
}
