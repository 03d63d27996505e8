"""Works on a target of its own: replays the corpus to see what is reached, traces cases, and plays their solutions."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from fuzzproto.errors import JobError
from fuzzproto.execute.executor import Executor, RunOptions
from fuzzproto.mutate.index import MutationIndex, child_of, focus_of
from fuzzproto.mutate.sites import Seeds
from fuzzproto.oracles.registry import Oracles
from fuzzproto.process.supervisor_client import SupervisedProcess
from fuzzproto.process.target import Target
from fuzzproto.session.case import SOLVER, Case, Focus, Move
from fuzzproto.solve.attempt import TRACING_SECONDS, Attempt
from fuzzproto.solve.frontier import Frontier
from fuzzproto.solve.negate import Solved, Tried, Unfinished
from fuzzproto.solve.records import Solution, SolverStats
from fuzzproto.solve.symbolic_input import SymbolicInput, symbolic_input_of
from fuzzproto.solve.worklist import Rank, Worklist

# Triton knows SSE2 far better than what came later, and a function's address has to be there before its first call.
_MASKED = "-AVX512F,-AVX512VL,-AVX512BW,-AVX2,-AVX,-AVX_Fast_Unaligned_Load,-SSE4_2,-SSSE3"
_PLAIN_LIBRARY = {"GLIBC_TUNABLES": f"glibc.cpu.hwcaps={_MASKED}", "LD_BIND_NOW": "1"}
_HOPELESS = 12  # attempts that are lost before one succeeds


class Explorer:
    def __init__(self, executor: Executor, oracles: Oracles, process: Target | None, seed: int) -> None:
        self._executor, self._oracles, self._recording = executor, oracles, executor.profile.recording
        if not (isinstance(process, SupervisedProcess) and process.reached_code):
            raise JobError("it needs ptrace, and a program that has unwind tables")
        self._process, self._frontier = process, Frontier(process.reached_code)
        seeds = Seeds(self._recording.sessions, self._recording.side, self._recording.datagrams)
        self._index = MutationIndex(seeds, self._recording.flat_legs)
        self._losses_left: float = _HOPELESS
        self.worklist = Worklist(self._index)
        for message_site in seeds.message_sites:
            case = message_site.case(SOLVER, message_site.with_moves(message_site.move))._replace(
                seed=seed, focus=Focus(message_site.position)
            )
            self.worklist.add(case, Rank.RECORDED)

    def take(self, case: Case) -> bool:
        """From the corpus. Returns whether it has reached a new block."""
        is_new, has_failed = self._play(case)
        if not has_failed and case.moves:
            self.worklist.add(case, Rank.NEW_COVERAGE if is_new else Rank.OTHER)
        return is_new

    def explore(self) -> Iterator[SolverStats | Solution]:
        """Makes one attempt."""
        case, frontier = self.worklist.next(), self._frontier
        frontier.read_modules()
        with ExitStack() as stack:
            attempt = self._trace(case, stack)
            frontier.settled |= attempt.taken() if attempt else set()
            self._executor.recover()
            played: set[Case] = set()
            for result in attempt.results() if attempt else ():
                match result:
                    case Tried(goal):
                        frontier.tries[goal] += 1
                        yield SolverStats(tried=1)
                    case Unfinished():
                        self.worklist.put_back(case)
                    case Solved() if attempt:
                        solution = self._applied(case, attempt.symbolic_input, result)
                        is_confirmed = solution not in played and self._confirms(solution)
                        yield SolverStats(solved=1, confirmed=is_confirmed)
                        if solution not in played:
                            yield Solution(solution, is_confirmed)
                        played.add(solution)
        trouble = attempt.trouble if attempt else "the conversation did not come to the leg"
        yield SolverStats(attempts=1, lost=bool(trouble))
        self._losses_left = self._losses_left - 1 if trouble else math.inf
        if not self._losses_left:
            raise JobError(f"its first {_HOPELESS} attempts were all lost; in the last, {trouble}")

    def dependent_branches(self, case: Case) -> list[str]:
        """Those in the target's own code that test the last changed leg."""
        self._frontier.read_modules()
        with ExitStack() as stack:
            attempt = self._trace(case, stack)
            sites = {goal.site for goal in attempt.taken()} if attempt else set()
        return [f"{Path(path).name}+{offset:#x}" for path, offset in sorted(sites) if path in self._frontier.modules]

    def _trace(self, case: Case, stack: ExitStack) -> Attempt | None:
        """Plays the case, and hands the target over just before the leg is sent."""
        moves, position = case.moves, focus_of(case).position
        chosen = moves[position]._replace()  # a copy, since a case may hold one move twice
        attempts: list[Attempt] = []

        def on_render(move: Move, data: bytes, pieces: Sequence[bytes]) -> None:
            if move is chosen and data and not attempts:
                symbolic_input = symbolic_input_of(self._index[move.leg_id], move, data, pieces)
                attempts.append(
                    stack.enter_context(closing(Attempt(self._process.supervisor, symbolic_input, self._frontier)))
                )

        connection = (*moves[:position], chosen, *moves[position + 1 :])
        self._executor.run_untraced(
            case._replace(connections=(connection,)), _PLAIN_LIBRARY, TRACING_SECONDS, on_render
        )
        return attempts[0] if attempts else None

    def _applied(self, parent: Case, symbolic_input: SymbolicInput, solved: Solved) -> Case:
        moves, position = parent.moves, focus_of(parent).position
        move = symbolic_input.edited(self._index[moves[position].leg_id], moves[position], solved.replacements)
        first = min(solved.replacements)
        token, offsets = next((token, offsets) for token, offsets in symbolic_input.values.items() if first in offsets)
        focus = Focus(position, token, first - offsets.start)
        return child_of(parent, (*moves[:position], move, *moves[position + 1 :]), SOLVER, focus)._replace(
            is_required=True
        )

    def _confirms(self, solution: Case) -> bool:
        is_new, has_failed = self._play(solution)
        if is_new and not has_failed:
            self.worklist.add(solution, Rank.SOLVED)
        return is_new

    def _play(self, case: Case) -> tuple[bool, bool]:
        """Whether it has reached a new block, and whether the target has failed."""
        before = len(self._frontier.reached)
        failure = self._oracles.judge(case, self._executor.run(case, RunOptions(short_timeout=True)))
        is_new = len(self._frontier.reached) > before
        if failure:
            self._executor.recover()
        return is_new, bool(failure)
