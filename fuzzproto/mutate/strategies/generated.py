"""The grammar strategy: generated messages in the place of recorded ones, half of them with a mutation."""

from collections.abc import Mapping, Sequence
from itertools import islice
from random import Random

from fuzzproto.errors import JobError
from fuzzproto.mutate.grammar.derive import Deriver
from fuzzproto.mutate.grammar.marks import grammar_marks
from fuzzproto.mutate.grammar.rules import Grammar, Node
from fuzzproto.mutate.grammar.weights import ProductionWeights
from fuzzproto.mutate.heuristics.base import TokenHeuristic
from fuzzproto.mutate.heuristics.encodings import BROKEN_ENCODING
from fuzzproto.mutate.heuristics.type_changes import CHANGE_TYPE
from fuzzproto.mutate.sites import MessageSite, Seeds, sites_of
from fuzzproto.session.case import Case, Move
from fuzzproto.session.edits import WHOLE_LEG, Edit
from fuzzproto.session.model import Side
from fuzzproto.session.subtree import SubtreeEdit, flattened

NAMES = _PLAIN, _MUTATED = "grammar", "grammar-mutated"
_MESSAGES = (1, 1, 2, 3, 4, 5, 6, 8)  # in a row
_DIRECTED_EVERY = 3
_ATTEMPTS, _LIKELIEST = 8, 48
_LARGEST_GROWTH = 70_000
_NEVER_APPLY = (CHANGE_TYPE, BROKEN_ENCODING)  # a generated message has no typed or encoded tokens


class GrammarStrategy:
    def __init__(
        self,
        seeds: Seeds,
        grammar: Grammar,
        rule_weights: Mapping[str, float],
        heuristics: Mapping[TokenHeuristic, float],
        seed: int,
    ) -> None:
        for name in rule_weights.keys() - grammar.rules.keys():
            raise JobError(f"--weight rule:{name} names no rule of {grammar.origin}")
        self._seeds, self._grammar, self._seed = seeds, grammar, seed
        self._heuristics = {each: weight for each, weight in heuristics.items() if each not in _NEVER_APPLY}
        self._weights = ProductionWeights(grammar, rule_weights)
        self._sites: dict[str, list[tuple[MessageSite, int]]] = {}
        for session, leg, token, rule in grammar_marks(seeds.sessions, seeds.side):
            self._sites.setdefault(rule, []).append((seeds.by_leg[session, leg], token))
        self._paths = {rule: self._weights.paths_to_alternatives(rule) for rule in self._sites}
        self.rules = list(dict.fromkeys(rule.name for start in self._sites for rule in grammar.reached(start)))

    def __getitem__(self, number: int) -> Case:
        """Every third case is steered through the next alternative in turn, so that none stays unused for long."""
        random = Random(self._seed << 64 | number)
        turn, which = divmod(number, len(self._sites))
        rule, sites = list(self._sites.items())[which]
        paths = self._paths[rule] if turn % _DIRECTED_EVERY == 0 else ()
        # Later legs are preferred, since they reach deeper states of the target.
        ((message_site, token),) = random.choices(
            sites, [(message_site.position + 1) ** 2 for message_site, _ in sites]
        )
        deriver, size = Deriver(self._grammar, self._weights, random), random.choice(_MESSAGES)
        size = 1 if self._seeds.side is Side.SERVER and token != WHOLE_LEG else size
        mutated, directed = random.randrange(2 * size), random.randrange(size)
        moves, name = [], _PLAIN
        for at in range(size):
            path: Sequence[Node] = paths[turn // _DIRECTED_EVERY % len(paths)] if paths and at == directed else ()
            subtree = SubtreeEdit.of(deriver.message(rule, path))
            if at == mutated and (other := self._mutated(subtree, deriver, message_site, random)):
                subtree, name = other, _MUTATED
            moves.append(message_site.move._replace(edits=(Edit(token, subtree),)))
        if token == WHOLE_LEG and random.random() < 0.5:
            moves.append(message_site.move)
        connection = message_site.with_moves(*moves)
        first = message_site.position + len(moves)
        later = (self._also_generated(move, deriver) if random.random() < 0.3 else move for move in connection[first:])
        case = message_site.case(name, (*connection[:first], *later))
        return case._replace(rules=tuple(sorted(deriver.rules)))

    def _also_generated(self, move: Move, deriver: Deriver) -> Move:
        edits = (
            Edit(token, SubtreeEdit.of(deriver.message(rule)))
            for rule, sites in self._sites.items()
            for message_site, token in sites
            if message_site.move == move
        )
        return move._replace(edits=tuple(islice(edits, 1)))

    def _mutated(
        self, subtree: SubtreeEdit, deriver: Deriver, message_site: MessageSite, random: Random
    ) -> SubtreeEdit | None:
        """Mutates one token of a generated message. If that defines a symbol, later messages use the mutated name."""
        flat, most = flattened(subtree.tree), min(_LARGEST_GROWTH, self._seeds.room(message_site) // 8)
        sites = sites_of(flat, self._seeds.datagrams, self._seeds.largest)
        for _ in range(_ATTEMPTS if self._heuristics and sites else 0):
            token, info, _ = random.choice(sites)
            (heuristic,) = random.choices(list(self._heuristics), list(self._heuristics.values()))
            changes = list(islice(heuristic.changes(info), _LIKELIEST)) if heuristic.applies(info) else []
            if changes and (change := random.choice(changes)).growth(len(info.data)) <= most:
                edits = (Edit(token, change),)
                for symbol in deriver.defined:
                    if flat.spans.get(symbol.token) == flat.spans[token]:
                        symbol.data = change.apply(symbol.data, info.codec)
                return SubtreeEdit.of(subtree.tree, edits)
        return None
