"""Recognises the leg among the target's reads, however it is cut up, and puts symbols in the place of its bytes."""

from itertools import chain

from triton import AST_NODE

from fuzzproto.process.stepping.reads import Read
from fuzzproto.solve.mirror import Mirror, Node
from fuzzproto.solve.subject import Subject

_TELLING = 4  # bytes at the end of a read that can pass for the start of the leg


class Arrival:
    def __init__(self, leg: bytes) -> None:
        self._leg, self._next, self._descriptor = leg, 0, -1

    def place(self, read: Read) -> dict[int, int]:
        """The address of each byte of the leg that the read has delivered, by offset."""
        data, rest = read.data, self._leg[self._next :]
        if not rest or (self._next and read.descriptor != self._descriptor):
            return {}
        if self._next and _agree(data, rest):
            skipped, first = 0, self._next
        elif (start := self._start_in(data)) is not None:  # what came before may only have begun like it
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
        start = data.find(self._leg[:_TELLING])
        while start >= 0 and not _agree(data[start:], self._leg):
            start = data.find(self._leg[:_TELLING], start + 1)
        return start if start >= 0 else None


def _agree(one: bytes, other: bytes) -> bool:
    return one.startswith(other) or other.startswith(one)


class Symbols:
    """Sealed bytes get symbols too. They never change, and only serve to recognise the test of a checksum."""

    def __init__(self, mirror: Mirror, subject: Subject) -> None:
        self.mirror, self.subject = mirror, subject
        self._variables = {offset: mirror.triton.newSymbolicVariable(8) for offset in (*subject.free, *subject.sealed)}
        self.nodes = {offset: mirror.ast.variable(variable) for offset, variable in self._variables.items()}
        self.offsets = {variable.getId(): offset for offset, variable in self._variables.items()}
        for offset in self._variables:
            self.assume(offset, subject.data[offset])

    def assume(self, offset: int, value: int) -> None:
        self.mirror.triton.setConcreteVariableValue(self._variables[offset], value)

    def deliver(self, addresses: dict[int, int]) -> None:
        for offset, address in addresses.items():
            if offset in self._variables:
                self.mirror.read(address, 1)  # fetching it later would wipe the symbol out
                self.mirror.put_symbol(address, self.nodes[offset])

    def offsets_in(self, node: Node) -> frozenset[int]:
        found = self.mirror.ast.search(node, AST_NODE.VARIABLE)
        return frozenset(self.offsets[each.getSymbolicVariable().getId()] for each in found)
