"""An edit that replaces a token with a tree of tokens that a grammar generated."""

from dataclasses import dataclass, field

from fuzzproto.session.edits import Edit, Splice
from fuzzproto.session.model import Leg, Side, Token
from fuzzproto.session.render import FlatMessage


@dataclass(frozen=True, slots=True, kw_only=True)
class SubtreeEdit(Splice):
    """It acts as a splice of the tree's bytes. The tree is kept so that reduction can work on it."""

    tree: Token = field(hash=False)
    mutations: tuple[Edit, ...]
    trims: tuple[Edit, ...]  # what reduction has cut away

    @staticmethod
    def of(tree: Token, mutations: tuple[Edit, ...] = (), trims: tuple[Edit, ...] = ()) -> "SubtreeEdit":
        data = flattened(tree).render(mutations + trims)
        return SubtreeEdit(data, len(data), tree=tree, mutations=mutations, trims=trims)


def flattened(tree: Token) -> FlatMessage:
    return FlatMessage(Leg(Side.CLIENT, (tree,)))
