"""An edit that puts a generated tree of tokens in a token's place."""

from dataclasses import dataclass, field

from fuzzproto.session.edits import Edit, Splice
from fuzzproto.session.model import Leg, Side, Token
from fuzzproto.session.render import Layout


@dataclass(frozen=True, slots=True, kw_only=True)
class Graft(Splice):
    """It is played as the splice of its bytes. The tree is kept so that reduction can work on it."""

    tree: Token = field(hash=False)
    mutations: tuple[Edit, ...]
    trims: tuple[Edit, ...]  # what reduction has cut away

    @staticmethod
    def of(tree: Token, mutations: tuple[Edit, ...] = (), trims: tuple[Edit, ...] = ()) -> "Graft":
        data = b"".join(layout_of(tree).resolve(mutations + trims))
        return Graft(data, len(data), tree=tree, mutations=mutations, trims=trims)


def layout_of(tree: Token) -> Layout:
    return Layout(Leg(Side.CLIENT, (tree,)))
