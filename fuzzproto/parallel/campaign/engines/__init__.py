"""The engines that come with fuzzproto."""

from fuzzproto.extend.campaign import Engine
from fuzzproto.parallel.campaign.engines.builtin import (
    GrammarEngine,
    GuidedEngine,
    LibraryEngine,
    RandomEngine,
    SolverEngine,
)
from fuzzproto.parallel.campaign.engines.external import Afl, LibFuzzer
from fuzzproto.parallel.campaign.engines.radamsa import Radamsa

__all__ = ["ENGINES", "Afl", "Radamsa", "gives_messages", "learns"]

ENGINES: dict[str, type[Engine]] = {
    "library": LibraryEngine,
    "random": RandomEngine,
    "grammar": GrammarEngine,
    "guided": GuidedEngine,
    "solver": SolverEngine,
    "radamsa": Radamsa,
    "afl++": Afl,
    "libfuzzer": LibFuzzer,
}


def gives_messages(kind: type[Engine]) -> bool:
    return kind.give is not Engine.give


def learns(kind: type[Engine]) -> bool:
    """Whether other engines' cases are of any use to it."""
    return kind.breeds or kind.solves or kind.take is not Engine.take
