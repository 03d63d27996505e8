"""fuzzproto's own ways to make cases."""

from fuzzproto.extend.campaign import Engine


class Library(Engine):
    strategies = ("library", "cyclic")


class Random(Engine):
    strategies = ("random",)


class Grammar(Engine):
    strategies = ("grammar",)


class Guided(Engine):
    strategies = ("library", "cyclic", "random", "grammar")
    breeds = True


class Solver(Engine):
    solves = True
