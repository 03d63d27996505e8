"""Finds the leg among the target's reads, however they split it, and makes its bytes symbolic."""

from itertools import chain

from triton import AST_NODE

from fuzzproto.process.stepping.reads import SocketRead
from fuzzproto.solve.emulator_state import EmulatorState, Node
from fuzzproto.solve.symbolic_input import SymbolicInput

_SHORTEST_PREFIX = 4  # bytes that must match for the leg to start in the middle of a read


class InputLocator:
    def __init__(self, leg: bytes) -> None:
        self._leg, self._next, self._descriptor = leg, 0, -1

    def locate(self, read: SocketRead) -> dict[int, int]:
        """The address of each byte of the leg that the read has delivered, by offset."""
        data, rest = read.data, self._leg[self._next :]
        if not rest or (self._next and read.descriptor != self._descriptor):
            return {}
        if self._next and _agree(data, rest):
            skipped, first = 0, self._next
        elif (start := self._start_in(data)) is not None:  # an earlier match may have been a false start
            skipped, first = start, 0
        else:
            return {}
        addresses = list(chain(*read.buffers))[skipped : skipped + len(self._leg) - first]
        if not read.is_peek:
            self._next, self._descriptor = first + len(addresses), read.descriptor
        return dict(enumerate(addresses, first))

    def _start_in(self, data: bytes) -> int | None:
        if _agree(data, self._leg):
            return 0
        start = data.find(self._leg[:_SHORTEST_PREFIX])
        while start >= 0 and not _agree(data[start:], self._leg):
            start = data.find(self._leg[:_SHORTEST_PREFIX], start + 1)
        return start if start >= 0 else None


def _agree(one: bytes, other: bytes) -> bool:
    return one.startswith(other) or other.startswith(one)


class InputSymbols:
    """A variable for each byte. Those of computed bytes never change, and only reveal the test of a checksum."""

    def __init__(self, emulator: EmulatorState, symbolic_input: SymbolicInput) -> None:
        self.emulator, self.symbolic_input = emulator, symbolic_input
        self._variables = {
            offset: emulator.triton.newSymbolicVariable(8)
            for offset in (*symbolic_input.free, *symbolic_input.computed)
        }
        self.nodes = {offset: emulator.ast.variable(variable) for offset, variable in self._variables.items()}
        self.offsets = {variable.getId(): offset for offset, variable in self._variables.items()}
        for offset in self._variables:
            self.assume(offset, symbolic_input.data[offset])

    def assume(self, offset: int, value: int) -> None:
        self.emulator.triton.setConcreteVariableValue(self._variables[offset], value)

    def deliver(self, addresses: dict[int, int]) -> None:
        for offset, address in addresses.items():
            if offset in self._variables:
                self.emulator.read(address, 1)  # fetching it later would wipe the symbol out
                self.emulator.put_symbol(address, self.nodes[offset])

    def offsets_in(self, node: Node) -> frozenset[int]:
        found = self.emulator.ast.search(node, AST_NODE.VARIABLE)
        return frozenset(self.offsets[each.getSymbolicVariable().getId()] for each in found)
