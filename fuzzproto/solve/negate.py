"""Asks the solver for inputs that take the unseen sides of a path's branches."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from contextlib import suppress
from typing import NamedTuple

from triton import SOLVER, SOLVER_STATE

from fuzzproto.solve.frontier import Frontier, Goal
from fuzzproto.solve.mirror import Node
from fuzzproto.solve.path import Branch, Path
from fuzzproto.solve.subject import Replacements

_QUERY_SECONDS = 3


class Tried(NamedTuple):
    goal: Goal


class Solved(NamedTuple):
    goal: Goal
    replacements: Replacements


class Unfinished(NamedTuple):
    """The time is up, and goals are left."""


Result = Tried | Solved | Unfinished


def negate(path: Path, frontier: Frontier, deadline: float) -> Iterator[Result]:
    """Each goal is announced first, so that one which brings the solver down is not tried for ever."""
    for goal, replacements in path.words.items():
        if frontier.wants(goal):
            yield from (Tried(goal), Solved(goal, replacements))
    meetings: defaultdict[Goal, list[int]] = defaultdict(list)
    for at, branch in enumerate(path.branches):
        if branch.other_side and frontier.wants(branch.other_side):
            meetings[branch.other_side].append(at)
    solver = _Solver(path)
    for goal in sorted(meetings, key=lambda goal: (not frontier.is_new(goal), frontier.tries[goal])):
        if time.monotonic() > deadline:
            yield Unfinished()
            return
        yield Tried(goal)
        turns = meetings[goal]  # of a loop, the first, the last and one between stand for all
        with suppress(TimeoutError):
            solutions = map(solver.solve, dict.fromkeys((turns[0], turns[-1], turns[len(turns) // 2])))
            if solution := next(filter(None, solutions), None):
                yield Solved(goal, solution)


class _Solver:
    def __init__(self, path: Path) -> None:
        self._branches, self._symbols, self._data = path.branches, path.symbols, path.symbols.subject.data
        self._triton, self._ast = path.symbols.mirror.triton, path.symbols.mirror.ast
        self._triton.setSolver(SOLVER.BITWUZLA)
        self._triton.concretizeAllMemory()  # what is no condition would only be evaluated again and again
        self._triton.concretizeAllRegister()

    def solve(self, at: int) -> Replacements | None:
        """First only the bytes that the branch tests may change, and then all that are tied to those."""
        branch, before = self._branches[at], self._branches[:at]
        for free in dict.fromkeys((branch.offsets, _tied(branch.offsets, before))):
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
        """A solver gives any value at all to a byte that matters little."""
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


def _tied(offsets: frozenset[int], branches: Sequence[Branch]) -> frozenset[int]:
    """Those bytes, and all that share a condition with one of them, however indirectly."""
    apart: Set[frozenset[int]] = {branch.offsets for branch in branches}
    while joined := {each for each in apart if not offsets.isdisjoint(each)}:
        offsets, apart = offsets.union(*joined), apart - joined
    return offsets
