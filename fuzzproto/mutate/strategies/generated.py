"""The grammar strategy: generated messages in the place of recorded ones, half of them with a mutation."""

from collections.abc import Mapping, Sequence
from itertools import islice
from random import Random

from fuzzproto.errors import JobError
from fuzzproto.mutate.grammar.derive import Deriver
from fuzzproto.mutate.grammar.odds import Odds
from fuzzproto.mutate.grammar.places import grammar_places
from fuzzproto.mutate.grammar.rules import Grammar, Node
from fuzzproto.mutate.heuristics.base import TokenHeuristic
from fuzzproto.mutate.seeds import MessageSite, Seeds, sites_of
from fuzzproto.session.case import Case, Move
from fuzzproto.session.edits import WHOLE_LEG, Edit
from fuzzproto.session.model import Side
from fuzzproto.session.subtree import SubtreeEdit, flattened

NAMES = ("grammar", "grammar-mutated")
_MESSAGES = (1, 1, 2, 3, 4, 5, 6, 8)  # in a row
_AIMED_EVERY = 3
_ATTEMPTS, _LIKELIEST = 8, 48
_LARGEST_GROWTH = 70_000


class Generated:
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
        self._seeds, self._grammar, self._heuristics, self._seed = seeds, grammar, heuristics, seed
        self._odds = Odds(grammar, rule_weights)
        self._places: dict[str, list[tuple[MessageSite, int]]] = {}
        for session, leg, token, rule in grammar_places(seeds.sessions, seeds.side):
            self._places.setdefault(rule, []).append((seeds.by_leg[session, leg], token))
        self._sink_fields = {rule: self._odds.sink_fields(rule) for rule in self._places}
        self.rules = list(dict.fromkeys(rule.name for start in self._places for rule in grammar.reached(start)))

    def __getitem__(self, number: int) -> Case:
        """Every third case aims at the next alternative in turn, so that none stays unused for long."""
        random = Random(self._seed << 64 | number)
        turn, which = divmod(number, len(self._places))
        rule, places = list(self._places.items())[which]
        sink_fields = self._sink_fields[rule] if turn % _AIMED_EVERY == 0 else ()
        # A later leg finds the target further into its states.
        ((message_site, token),) = random.choices(
            places, [(message_site.position + 1) ** 2 for message_site, _ in places]
        )
        deriver, size = Deriver(self._grammar, self._odds, random), random.choice(_MESSAGES)
        size = 1 if self._seeds.side is Side.SERVER and token != WHOLE_LEG else size
        mutated, aimed = random.randrange(2 * size), random.randrange(size)
        moves, name = [], NAMES[0]
        for at in range(size):
            way: Sequence[Node] = (
                sink_fields[turn // _AIMED_EVERY % len(sink_fields)] if sink_fields and at == aimed else ()
            )
            subtree = SubtreeEdit.of(deriver.message(rule, way))
            if at == mutated and (other := self._mutated(subtree, deriver, message_site, random)):
                subtree, name = other, NAMES[1]
            moves.append(message_site.move._replace(edits=(Edit(token, subtree),)))
        moves += [message_site.move] * (token == WHOLE_LEG and random.random() < 0.5)
        connection = message_site.with_moves(*moves)
        first = message_site.position + len(moves)
        later = (self._also_generated(move, deriver) if random.random() < 0.3 else move for move in connection[first:])
        case = message_site.case(name, (*connection[:first], *later))
        return case._replace(rules=tuple(sorted(deriver.rules)))

    def _also_generated(self, move: Move, deriver: Deriver) -> Move:
        edits = (
            Edit(token, SubtreeEdit.of(deriver.message(rule)))
            for rule, places in self._places.items()
            for message_site, token in places
            if message_site.move == move
        )
        return move._replace(edits=tuple(islice(edits, 1)))

    def _mutated(
        self, subtree: SubtreeEdit, deriver: Deriver, message_site: MessageSite, random: Random
    ) -> SubtreeEdit | None:
        """A name that is mutated where it is defined is used in that form later."""
        flat, most = flattened(subtree.tree), min(_LARGEST_GROWTH, self._seeds.room(message_site) // 8)
        sites = sites_of(flat, self._seeds.datagrams)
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
