"""A range of bytes in one of a capture's flows."""

from typing import NamedTuple

from fuzzproto.capture.flow import Flow


class Place(NamedTuple):
    flow: int  # its number
    turn: int
    start: int
    end: int

    def offset_in(self, flow: Flow) -> int:
        """Of its start, among all the flow's bytes. That stays the same however turns are split into legs."""
        return sum(len(turn.data) for turn in flow.turns[: self.turn]) + self.start
