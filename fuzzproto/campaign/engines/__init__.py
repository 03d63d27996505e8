"""The engines that come with fuzzproto."""

from fuzzproto.campaign.engines.folders import Afl, LibFuzzer
from fuzzproto.campaign.engines.own import Grammar, Guided, Library, Random, Solver
from fuzzproto.campaign.engines.radamsa import Radamsa
from fuzzproto.extend.campaign import Engine

__all__ = ["ENGINES", "Afl", "Radamsa", "gives_messages", "learns"]

ENGINES: dict[str, type[Engine]] = {
    "library": Library,
    "random": Random,
    "grammar": Grammar,
    "guided": Guided,
    "solver": Solver,
    "radamsa": Radamsa,
    "afl++": Afl,
    "libfuzzer": LibFuzzer,
}


def gives_messages(kind: type[Engine]) -> bool:
    return kind.give is not Engine.give


def learns(kind: type[Engine]) -> bool:
    """Whether other engines' cases are of any use to it."""
    return kind.breeds or kind.solves or kind.take is not Engine.take
