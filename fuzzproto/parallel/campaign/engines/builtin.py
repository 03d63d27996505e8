"""fuzzproto's own ways to make cases."""

from fuzzproto.extend.campaign import Engine


class LibraryEngine(Engine):
    strategies = ("library", "cyclic")


class RandomEngine(Engine):
    strategies = ("random",)


class GrammarEngine(Engine):
    strategies = ("grammar",)


class GuidedEngine(Engine):
    strategies = ("library", "cyclic", "random", "grammar")
    breeds = True


class SolverEngine(Engine):
    solves = True
