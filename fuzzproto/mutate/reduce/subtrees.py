"""Reduces a generated message on its derivation tree."""

from collections.abc import Callable, Iterator

from fuzzproto.mutate.reduce.search import Accept, Candidate, Search, fewest, first_accepted
from fuzzproto.session.edits import Edit, Repeat, truncate
from fuzzproto.session.model import Token, walk
from fuzzproto.session.subtree import SubtreeEdit, flattened


def prune(current: Callable[[], SubtreeEdit], accept: Accept[SubtreeEdit, Candidate]) -> Search[Candidate, None]:
    """Drops subtrees from the top down, and puts a rule's inner instance in the place of its outer one."""

    def drop(tokens: list[Token]) -> Search[Candidate, bool]:
        subtree = current()
        more = tuple(Edit(token.id, Repeat(0)) for token in tokens if Edit(token.id, Repeat(0)) not in subtree.trims)
        return bool(more) and (yield from accept(SubtreeEdit.of(subtree.tree, subtree.mutations, subtree.trims + more)))

    def visit(group: Token) -> Search[Candidate, None]:
        if group.name and _remaining(current(), group):
            yield from first_accepted(_around_its_like(group, group.name), drop)
        left = _remaining(current(), group)
        yield from fewest(left, lambda kept: drop([child for child in left if child not in kept]))
        for child in _remaining(current(), group):
            yield from visit(child)

    if current().mutations:
        yield from accept(SubtreeEdit.of(current().tree, (), current().trims))
    yield from visit(current().tree)


def _remaining(subtree: SubtreeEdit, group: Token) -> tuple[Token, ...]:
    """What a mutation has replaced has no parts any more."""
    if any(edit.token == group.id and not isinstance(edit.change, Repeat) for edit in subtree.mutations):
        return ()
    return tuple(child for child in group.children if Edit(child.id, Repeat(0)) not in subtree.trims)


def _around_its_like(group: Token, name: str) -> Iterator[list[Token]]:
    """For each nearest inner token of that name, all that surrounds it."""
    for child in group.children:
        others = [other for other in group.children if other is not child]
        yield from [others] if child.name == name else (others + inner for inner in _around_its_like(child, name))


def values(subtree: SubtreeEdit) -> dict[int, bytes]:
    """The bytes of each token that is one piece by now, except for derived ones."""
    flat = flattened(subtree.tree)
    pieces = flat.resolve(subtree.mutations + subtree.trims)
    mutated = {edit.token for edit in subtree.mutations}
    hidden = {each.id for number in mutated for each in walk(flat.tokens[number].children)}
    return {
        token.id: pieces[flat.spans[token.id][0]]
        for token in flat.tokens.values()
        if (token.id in mutated or not (token.children or token.rule)) and token.id not in hidden
    }


def shortened(subtree: SubtreeEdit, value: bytes, size: int) -> SubtreeEdit:
    """Cuts a value short wherever it stands, since a name only works while its uses agree."""
    cuts = tuple(Edit(token, truncate(size)) for token, data in values(subtree).items() if data == value)
    return SubtreeEdit.of(subtree.tree, subtree.mutations, subtree.trims + cuts) if cuts else subtree
