"""Children of a kept case, each with a few more changes. Weight moves toward the heuristics and tokens that pay."""

from bisect import bisect
from collections.abc import Mapping
from itertools import accumulate
from random import Random

from fuzzproto.evolve.corpus import Corpus, Entry
from fuzzproto.evolve.payoff import Payoff
from fuzzproto.evolve.sources import havoc, words
from fuzzproto.evolve.sources.base import Source
from fuzzproto.evolve.vocabulary import Vocabulary
from fuzzproto.mutate import crossover
from fuzzproto.mutate.compound_tokens import is_compound
from fuzzproto.mutate.heuristics.base import Heuristic, TokenHeuristic
from fuzzproto.mutate.index import MessageFields, MutationIndex, focus_of, offspring
from fuzzproto.mutate.seeds import FieldSite
from fuzzproto.mutate.strategies.stacked import draw_change
from fuzzproto.session.case import Case, Focus, Move, Moves
from fuzzproto.session.edits import Change

HAVOC, LEG_CROSSOVER, TOKEN_CROSSOVER = "havoc", "leg-crossover", "token-crossover"
_STEPS = (1, 1, 1, 2, 2, 2, 3, 5)
_MOST_EDITS = 24  # in one move
_ATTEMPTS = 6
_PHRASES = 0.3  # the share of the words that go to a phrase


class Offspring(Source):
    def __init__(
        self,
        share: float,
        corpus: Corpus,
        mutation_index: MutationIndex,
        vocabulary: Vocabulary,
        weights: Mapping[Heuristic | str, float],
        random: Random,
    ) -> None:
        """`weights` has the plan's heuristics, and our own by name."""
        super().__init__(share)
        self._corpus, self._mutation_index, self._vocabulary, self._random = corpus, mutation_index, vocabulary, random
        self._ways: dict[str, TokenHeuristic | None] = {}
        self._weights: dict[str, float] = {}
        for way, weight in weights.items():
            if weight and isinstance(way, str | TokenHeuristic):
                name = way if isinstance(way, str) else way.name
                self._ways[name], self._weights[name] = None if isinstance(way, str) else way, weight
        self._names, self._bounds = list(self._ways), [0.0]
        self._heuristics, self._tokens = Payoff(), Payoff()
        self._fitting: dict[tuple[int, int, str], list[FieldSite]] = {}
        self._longest = max(map(len, mutation_index.seeds.connections))
        self._compounds = list(filter(is_compound, vocabulary.words))
        self._hands = 0

    def admit(self, entry: Entry) -> None:
        case, gain = entry.case, 1 if entry.is_major else 0.25
        if case.focus and case.heuristic in self._ways:
            self._heuristics.gained(case.heuristic, gain)
        if moves := case.moves:
            position, token, _ = focus_of(case)
            self._tokens.gained((moves[position][:2], token), gain)

    def hand(self, most: int) -> list[Case]:
        if not self._corpus.entries or not self._names:
            return []
        if not self._hands % 16:
            self._bounds = list(accumulate(self._weights[name] * self._heuristics.factor(name) for name in self._names))
        self._hands += 1
        parent = self._corpus.parent(self._random, most).case
        focus = focus_of(parent)
        return [child for _ in range(most) if (child := self._child(parent, focus))]

    def _child(self, parent: Case, focus: Focus) -> Case | None:
        random, moves, made = self._random, parent.moves, None
        steps = _STEPS[random.getrandbits(3)]
        for _ in range(steps + _ATTEMPTS):
            # What was gained lies at the focus, and shows in the legs after it.
            roll = random.random()
            first = focus.position if roll < 0.85 else 0
            position = first if roll < 0.55 else first + int(random.random() * (len(moves) - first))
            name = self._names[bisect(self._bounds, random.random() * self._bounds[-1], hi=len(self._names) - 1)]
            changed, new_focus = self._step(name, moves, position)
            if changed != moves:
                moves, made, focus = changed, name, new_focus
                if not (steps := steps - 1):
                    break
        if not made:
            return None
        self._heuristics.tried(made)
        self._tokens.tried((moves[focus.position][:2], focus.token))
        return offspring(parent, moves, made, focus)

    def _step(self, name: str, moves: Moves, position: int) -> tuple[Moves, Focus]:
        random, move, token = self._random, moves[position], None
        fields = self._mutation_index[move[:2]]
        if name in (LEG_CROSSOVER, TOKEN_CROSSOVER):
            mate = random.choice(self._corpus.entries).case
            theirs = mate.moves
            if name == LEG_CROSSOVER:
                moves, position = crossover.at_legs(moves, theirs, position, self._longest, random)
                return moves, Focus(position)
            donor = theirs[focus_of(mate).position] if random.random() < 0.7 else random.choice(theirs)
            move, token = crossover.at_token(self._mutation_index, move, donor, random)
        elif name == words.NAME and fields.compound_tokens and self._compounds and random.random() < _PHRASES:
            compound, word = random.choice(fields.compound_tokens), havoc.early_one(self._compounds, random)
            move, token = compound.spelled(move, word, keeps_start=random.random() < 0.5), compound.token
        elif (site := self._site(name, fields, move)) and (change := self._change(name, fields, move, site)):
            move, token = fields.changed(move, site.token, change), site.token
        if len(move.edits) > _MOST_EDITS:
            return moves, Focus(position)
        return (*moves[:position], move, *moves[position + 1 :]), Focus(position, token)

    def _site(self, name: str, fields: MessageFields, move: Move) -> FieldSite | None:
        random, way = self._random, self._ways[name]
        if not way and move.edits and random.random() < 0.3:  # also a group, whose edit hides those inside it
            site = fields.sites.get(random.choice(move.edits).token)
            if site and not fields.flat.tokens[site.token].rule:
                return site
        key = move.session, move.leg, name
        if (sites := self._fitting.get(key)) is None:
            fitting = [site for site in fields.message_site.sites if way.variants(site.info)] if way else fields.values
            sites = self._fitting[key] = fitting
        if not sites:
            return None
        one, other = sites[int(random.random() * len(sites))], sites[int(random.random() * len(sites))]
        ours, theirs = (site.weight * self._tokens.factor((move[:2], site.token)) for site in (one, other))
        return one if random.random() * (ours + theirs) < ours else other

    def _change(self, name: str, fields: MessageFields, move: Move, site: FieldSite) -> Change | None:
        if way := self._ways[name]:
            return draw_change(way, site.info, way.variants(site.info), self._random)
        value = fields.value(move, site.token)
        if name == words.NAME:
            return havoc.any_word(value, self._vocabulary, self._random)
        return havoc.any_bytes(value, site.info.is_text, self._vocabulary, self._random)
