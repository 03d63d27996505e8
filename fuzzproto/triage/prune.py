"""Reduces a generated message on its derivation tree."""

from collections.abc import Callable, Iterator

from fuzzproto.session.edits import Edit, Repeat, truncate
from fuzzproto.session.graft import Graft, layout_of
from fuzzproto.session.model import Token, walk
from fuzzproto.triage.search import fewest


def prune(current: Callable[[], Graft], accept: Callable[[Graft], bool]) -> None:
    """Drops subtrees from the top down, and puts a rule's inner instance in the place of its outer one."""

    def drop(tokens: list[Token]) -> bool:
        graft = current()
        more = tuple(Edit(token.id, Repeat(0)) for token in tokens if Edit(token.id, Repeat(0)) not in graft.trims)
        return bool(more) and accept(Graft.of(graft.tree, graft.mutations, graft.trims + more))

    def visit(group: Token) -> None:
        left = _remaining(current(), group)
        any(drop(around) for around in _around_its_like(group, group.name) if left and group.name)
        left = _remaining(current(), group)
        fewest(left, lambda kept: drop([child for child in left if child not in kept]))
        for child in _remaining(current(), group):
            visit(child)

    if current().mutations:
        accept(Graft.of(current().tree, (), current().trims))
    visit(current().tree)


def _remaining(graft: Graft, group: Token) -> tuple[Token, ...]:
    """What a mutation has replaced has no parts any more."""
    if any(edit.token == group.id and not isinstance(edit.change, Repeat) for edit in graft.mutations):
        return ()
    return tuple(child for child in group.children if Edit(child.id, Repeat(0)) not in graft.trims)


def _around_its_like(group: Token, name: str) -> Iterator[list[Token]]:
    """For each nearest inner token of that name, all that surrounds it."""
    for child in group.children:
        others = [other for other in group.children if other is not child]
        yield from [others] if child.name == name else (others + inner for inner in _around_its_like(child, name))


def values(graft: Graft) -> dict[int, bytes]:
    """The bytes of each token that is one piece by now, except for derived ones."""
    layout = layout_of(graft.tree)
    pieces = layout.resolve(graft.mutations + graft.trims)
    mutated = {edit.token for edit in graft.mutations}
    hidden = {each.id for number in mutated for each in walk(layout.tokens[number].children)}
    return {
        token.id: pieces[layout.spans[token.id][0]]
        for token in layout.tokens.values()
        if (token.id in mutated or not (token.children or token.rule)) and token.id not in hidden
    }


def shortened(graft: Graft, value: bytes, size: int) -> Graft:
    """Cuts a value short wherever it stands, since a name only works while its uses agree."""
    cuts = tuple(Edit(token, truncate(size)) for token, data in values(graft).items() if data == value)
    return Graft.of(graft.tree, graft.mutations, graft.trims + cuts) if cuts else graft
