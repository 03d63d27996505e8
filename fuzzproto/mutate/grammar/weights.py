"""The weight of each node of a grammar, which follows from the weights of the rules that it leads to."""

from collections.abc import Mapping, Sequence

from fuzzproto.mutate.grammar.rules import (
    MAX_DEPTH,
    Alternation,
    CharacterRange,
    Concatenation,
    Grammar,
    Node,
    Repetition,
    RuleReference,
    Terminal,
)

_DECAY = 0.5  # of a rule's extra weight, for each rule that lies between
_MOST_ROUNDS = 200
_LONGEST_PATH = 150


class ProductionWeights:
    def __init__(self, grammar: Grammar, weights: Mapping[str, float]) -> None:
        self._grammar, self._rule_weights = grammar, weights
        nodes = list(grammar.costs)[::-1]
        self.weight_of = dict.fromkeys(nodes, 1.0)
        self.tables: dict[Node, frozenset[tuple[str, str]]] = dict.fromkeys(nodes, frozenset())  # defined and used
        self.characters: set[Node] = set()  # the nodes that always give exactly one character
        for _ in range(_MOST_ROUNDS):
            before = (self.weight_of.copy(), self.tables.copy(), len(self.characters))
            for node in nodes:
                self._update(node)
            if before == (self.weight_of, self.tables, len(self.characters)):
                break

    def _update(self, node: Node) -> None:
        successors = self._grammar.successors(node)
        weights = [self.weight_of[each] for each in successors] or [1.0]
        tables = frozenset[tuple[str, str]]().union(*(self.tables[each] for each in successors))
        is_character = isinstance(node, CharacterRange) or (isinstance(node, Terminal) and len(node.points) == 1)
        if isinstance(node, RuleReference) and (rule := self._grammar.rules.get(node.name)):
            weights = [self._rule_weights.get(node.name, rule.weight), min(weights[0], 1 + (weights[0] - 1) * _DECAY)]
            tables |= {(role, table) for role, table in (("defines", rule.defines), ("uses", rule.uses)) if table}
            is_character = not tables and not rule.needs_token and rule.body in self.characters
        elif isinstance(node, Alternation):
            is_character = self.characters.issuperset(successors)
        is_needed = isinstance(node, RuleReference | Concatenation) or (isinstance(node, Repetition) and node.least)
        is_damped = is_needed and min(weights) < 1
        if self._grammar.costs[node].depth > MAX_DEPTH:
            self.weight_of[node] = 0.0
        elif is_damped:
            self.weight_of[node] = min(weights)
        else:
            self.weight_of[node] = max(*weights, 1.0 if isinstance(node, Repetition) else 0.0)
        self.tables[node] = tables
        if is_character:
            self.characters.add(node)

    def paths_to_alternatives(self, start: str) -> list[Sequence[Node]]:
        """A path from the rule `start` to each alternative and optional part, unless a weight of zero blocks it."""
        paths: dict[Node, Sequence[Node]] = {}
        found = []
        for node, before in self._grammar.predecessors(start).items():
            is_off = isinstance(before, Alternation) and not before.weights[before.items.index(node)]
            if before is None or (
                0 < len(paths.get(before, ())) < _LONGEST_PATH and self.weight_of[node] and not is_off
            ):
                paths[node] = (*paths[before], node) if before else (node,)
                is_option = isinstance(before, Repetition) and not before.least
                is_alternative = isinstance(before, Alternation) and len(before.items) > 1
                if is_option or (is_alternative and (isinstance(node, RuleReference) or before not in self.characters)):
                    found.append(paths[node])
        return found
