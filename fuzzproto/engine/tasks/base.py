"""What every task may implement."""

from collections.abc import Sequence

from fuzzproto.engine.result import Result


class Task:
    def tick(self) -> None:
        """Is called between two cases, so it may use the target."""

    def on_results(self, first_number: int, results: Sequence[Result]) -> None:
        pass

    def finish(self) -> None:
        """Is called once the fuzzing is over."""
