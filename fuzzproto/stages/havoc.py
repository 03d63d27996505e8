"""Children of a kept case, each with a few more changes. Weight moves toward the heuristics and tokens that pay."""

from bisect import bisect
from itertools import accumulate

from fuzzproto.mutate import crossover
from fuzzproto.mutate.compound_tokens import is_compound
from fuzzproto.mutate.heuristics.base import TokenHeuristic
from fuzzproto.mutate.index import MessageFields, child_of, focus_of
from fuzzproto.mutate.sites import FieldSite
from fuzzproto.mutate.strategies.stacked import draw_change
from fuzzproto.session.case import Case, Focus, Move, Moves
from fuzzproto.session.edits import Change
from fuzzproto.stages import byte_mutations, dictionary_stages
from fuzzproto.stages.base import Stage, StageContext
from fuzzproto.stages.corpus import CorpusEntry, Provenance
from fuzzproto.stages.mutator_stats import MutatorStats

HAVOC, LEG_CROSSOVER, TOKEN_CROSSOVER = "havoc", "leg-crossover", "token-crossover"
_OWN = (HAVOC, LEG_CROSSOVER, TOKEN_CROSSOVER, dictionary_stages.NAME)
_STEPS = (1, 1, 1, 2, 2, 2, 3, 5)
_MOST_EDITS = 24  # in one move
_ATTEMPTS = 6
_SIBLINGS = 16  # children of one parent and one leg, which can share a connection
_ELSEWHERE = 0.1  # the chance that a further change goes to any leg
_COMPOUND_SHARE = 0.3  # the share of the words that go to a compound token


class HavocStage(Stage):
    def __init__(self, context: StageContext) -> None:
        plan, index, dictionary = context.plan, context.index, context.dictionary
        self._corpus, self._index, self._dictionary, self._random = context.corpus, index, dictionary, context.random
        own = {name: weight for name, weight in plan.guided_weights.items() if weight and name in _OWN}
        planned = {each: weight for each, weight in plan.active.items() if isinstance(each, TokenHeuristic)}
        # The plan's heuristics, and None for the mutators of this stage's own.
        self._mutators: dict[str, TokenHeuristic | None] = dict.fromkeys(own) | {each.name: each for each in planned}
        self._weights = own | {each.name: weight for each, weight in planned.items()}
        self._names, self._bounds = list(self._mutators), [0.0]
        self._heuristics, self._tokens = MutatorStats(), MutatorStats()
        self._fitting: dict[tuple[int, int, str], list[FieldSite]] = {}
        self._longest = max(map(len, index.seeds.connections))
        self._compounds = list(filter(is_compound, dictionary.words))
        self._rounds = 0

    def on_new_entry(self, entry: CorpusEntry) -> None:
        case, gain = entry.case, 1 if entry.is_major else 0.25
        if case.focus and case.family in self._mutators:
            self._heuristics.gained(case.family, gain)
        if moves := case.moves:
            position, token, _ = focus_of(case)
            self._tokens.gained((moves[position].leg_id, token), gain)

    def next_cases(self, most: int) -> list[Case]:
        if not self._corpus.entries or not self._names:
            return []
        if not self._rounds % 16:
            self._bounds = list(accumulate(self._weights[name] * self._heuristics.factor(name) for name in self._names))
        self._rounds += 1
        children: list[Case] = []
        for size in (min(_SIBLINGS, left) for left in range(most, 0, -_SIBLINGS)):
            entry = self._corpus.parent(self._random, size)
            position = self._position(entry)
            children += [child for _ in range(size) if (child := self._child(entry.case, position))]
        return children

    def _position(self, entry: CorpusEntry) -> int:
        """What was gained lies at the focus. It shows in the later legs only if the target has accepted it."""
        random, moves = self._random, len(entry.case.moves)
        if entry.provenance is Provenance.RECORDED:
            return random.randrange(moves)
        focus, roll = focus_of(entry.case).position, random.random()
        if roll < (0.5 if entry.is_accepted else 0.85):
            return focus
        return random.randrange(focus if roll < 0.92 else 0, moves)

    def _child(self, parent: Case, position: int) -> Case | None:
        random, moves, made, focus = self._random, parent.moves, None, Focus(position)
        steps = _STEPS[random.getrandbits(3)]
        for _ in range(steps + _ATTEMPTS):
            position = focus.position
            if made and random.random() < _ELSEWHERE:
                position = random.randrange(len(moves))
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
        return child_of(parent, moves, made, focus)

    def _step(self, name: str, moves: Moves, position: int) -> tuple[Moves, Focus]:
        random, move, token = self._random, moves[position], None
        fields = self._index[move.leg_id]
        if name in (LEG_CROSSOVER, TOKEN_CROSSOVER):
            mate = random.choice(self._corpus.entries).case
            theirs = mate.moves
            if name == LEG_CROSSOVER:
                moves, position = crossover.at_legs(moves, theirs, position, self._longest, random)
                return moves, Focus(position)
            donor = theirs[focus_of(mate).position] if random.random() < 0.7 else random.choice(theirs)
            move, token = crossover.at_token(self._index, move, donor, random)
        elif (
            name == dictionary_stages.NAME
            and fields.compound_tokens
            and self._compounds
            and random.random() < _COMPOUND_SHARE
        ):
            compound, word = random.choice(fields.compound_tokens), byte_mutations.early_one(self._compounds, random)
            move, token = compound.spelled(move, word, keeps_start=random.random() < 0.5), compound.token
        elif (site := self._site(name, fields, move)) and (change := self._change(name, fields, move, site)):
            move, token = fields.changed(move, site.token, change), site.token
        if len(move.edits) > _MOST_EDITS:
            return moves, Focus(position)
        return (*moves[:position], move, *moves[position + 1 :]), Focus(position, token)

    def _site(self, name: str, fields: MessageFields, move: Move) -> FieldSite | None:
        random, heuristic = self._random, self._mutators[name]
        if not heuristic and move.edits and random.random() < 0.3:  # also a group, whose edit hides those inside it
            site = fields.sites.get(random.choice(move.edits).token)
            if site and not fields.flat.tokens[site.token].rule:
                return site
        key = move.session, move.leg, name
        if (sites := self._fitting.get(key)) is None:
            fitting = (
                [site for site in fields.message_site.sites if heuristic.variants(site.info)]
                if heuristic
                else fields.values
            )
            sites = self._fitting[key] = fitting
        if not sites:
            return None
        one, other = sites[int(random.random() * len(sites))], sites[int(random.random() * len(sites))]
        ours, theirs = (site.weight * self._tokens.factor((move.leg_id, site.token)) for site in (one, other))
        return one if random.random() * (ours + theirs) < ours else other

    def _change(self, name: str, fields: MessageFields, move: Move, site: FieldSite) -> Change | None:
        if heuristic := self._mutators[name]:
            return draw_change(heuristic, site.info, heuristic.variants(site.info), self._random)
        value = fields.value(move, site.token)
        if name == dictionary_stages.NAME:
            return byte_mutations.any_word(value, self._dictionary, self._random)
        return byte_mutations.any_bytes(value, site.info.is_text, self._dictionary, self._random)
