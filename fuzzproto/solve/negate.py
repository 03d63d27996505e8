"""Asks the solver for inputs that take the unseen sides of a path's branches."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from contextlib import suppress
from typing import NamedTuple

from triton import SOLVER, SOLVER_STATE

from fuzzproto.solve.emulator_state import Node
from fuzzproto.solve.frontier import Frontier, Goal
from fuzzproto.solve.path import PathBranch, SymbolicPath
from fuzzproto.solve.symbolic_input import Replacements

_QUERY_SECONDS = 3


class Tried(NamedTuple):
    goal: Goal


class Solved(NamedTuple):
    goal: Goal
    replacements: Replacements


class Unfinished(NamedTuple):
    """The time is up, and goals are left."""


SolverEvent = Tried | Solved | Unfinished


def negate(path: SymbolicPath, frontier: Frontier, deadline: float) -> Iterator[SolverEvent]:
    """Solves for each wanted goal. `Tried` comes before the query, so a goal that crashes the solver still counts."""
    for goal, replacements in path.words.items():
        if frontier.wants(goal):
            yield from (Tried(goal), Solved(goal, replacements))
    occurrences: defaultdict[Goal, list[int]] = defaultdict(list)
    for at, branch in enumerate(path.branches):
        if branch.other_side and frontier.wants(branch.other_side):
            occurrences[branch.other_side].append(at)
    solver = _BranchSolver(path)
    for goal in sorted(occurrences, key=lambda goal: (not frontier.is_new(goal), frontier.tries[goal])):
        if time.monotonic() > deadline:
            yield Unfinished()
            return
        yield Tried(goal)
        indexes = occurrences[goal]  # in a loop, only the first, last and middle iterations are tried
        with suppress(TimeoutError):
            solutions = map(solver.solve, dict.fromkeys((indexes[0], indexes[-1], indexes[len(indexes) // 2])))
            if solution := next(filter(None, solutions), None):
                yield Solved(goal, solution)


class _BranchSolver:
    def __init__(self, path: SymbolicPath) -> None:
        self._branches, self._symbols, self._data = path.branches, path.symbols, path.symbols.symbolic_input.data
        self._triton, self._ast = path.symbols.emulator.triton, path.symbols.emulator.ast
        self._triton.setSolver(SOLVER.BITWUZLA)
        self._triton.concretizeAllMemory()  # only the branch conditions are needed; the rest would be re-evaluated
        self._triton.concretizeAllRegister()

    def solve(self, at: int) -> Replacements | None:
        """Negates one branch. First only the bytes that it tests may change, and then all that depend on those."""
        branch, before = self._branches[at], self._branches[:at]
        for free in dict.fromkeys((branch.offsets, _dependent_offsets(branch.offsets, before))):
            related = [each for each in before if not free.isdisjoint(each.offsets)]
            fixed = {offset for each in related for offset in each.offsets} - free
            pins = [self._symbols.nodes[offset] == self._data[offset] for offset in fixed]
            wanted = [self._ast.lnot(branch.condition), *(each.condition for each in related), *pins]
            query = self._ast.land(wanted) if len(wanted) > 1 else wanted[0]
            model, status, _ = self._triton.getModel(query, status=True, timeout=1000 * _QUERY_SECONDS)
            if status == SOLVER_STATE.SAT:
                values = {self._symbols.offsets[number]: found.getValue() for number, found in model.items()}
                return self._fewest_changes(query, values)
            if status != SOLVER_STATE.UNSAT:
                raise TimeoutError
        return None

    def _fewest_changes(self, query: Node, values: dict[int, int]) -> Replacements:
        """Restores each original byte that the query allows, since a solver fills such bytes with arbitrary values."""
        symbols, data = self._symbols, self._data
        changed = {offset: value for offset, value in sorted(values.items()) if value != data[offset]}
        for offset, value in changed.items():
            symbols.assume(offset, value)
        for offset, value in list(changed.items()):
            symbols.assume(offset, data[offset])
            if query.evaluate():
                del changed[offset]
            else:
                symbols.assume(offset, value)
        for offset in changed:
            symbols.assume(offset, data[offset])
        return {offset: bytes([value]) for offset, value in changed.items()}


def _dependent_offsets(offsets: frozenset[int], branches: Sequence[PathBranch]) -> frozenset[int]:
    """Those bytes, and all that share a condition with one of them, however indirectly."""
    apart: Set[frozenset[int]] = {branch.offsets for branch in branches}
    while joined := {each for each in apart if not offsets.isdisjoint(each)}:
        offsets, apart = offsets.union(*joined), apart - joined
    return offsets
