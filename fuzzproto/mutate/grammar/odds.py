"""How strongly each part of a grammar draws a derivation, given the weights of the rules that it leads to."""

from collections.abc import Mapping, Sequence

from fuzzproto.mutate.grammar.rules import DEEPEST, Choice, Grammar, Node, Range, Reference, Repetition, Series, Text

_FADING = 0.5  # of a rule's extra weight, for each rule that lies between
_MOST_ROUNDS = 200
_LONGEST_WAY = 150


class Odds:
    def __init__(self, grammar: Grammar, weights: Mapping[str, float]) -> None:
        self._grammar, self._weights = grammar, weights
        nodes = list(grammar.costs)[::-1]
        self.pull = dict.fromkeys(nodes, 1.0)
        self.tables: dict[Node, frozenset[tuple[str, str]]] = dict.fromkeys(nodes, frozenset())  # defined and used
        self.characters: set[Node] = set()  # those that always give just one
        for _ in range(_MOST_ROUNDS):
            before = (self.pull.copy(), self.tables.copy(), len(self.characters))
            for node in nodes:
                self._update(node)
            if before == (self.pull, self.tables, len(self.characters)):
                break

    def _update(self, node: Node) -> None:
        beneath = self._grammar.beneath(node)
        pulls = [self.pull[each] for each in beneath] or [1.0]
        tables = frozenset[tuple[str, str]]().union(*(self.tables[each] for each in beneath))
        is_character = isinstance(node, Range) or (isinstance(node, Text) and len(node.points) == 1)
        if isinstance(node, Reference) and (rule := self._grammar.rules.get(node.name)):
            pulls = [self._weights.get(node.name, rule.weight), min(pulls[0], 1 + (pulls[0] - 1) * _FADING)]
            tables |= {role for role in (("defines", rule.defines), ("uses", rule.uses)) if role[1]}
            is_character = not tables and not rule.needs_token and rule.body in self.characters
        elif isinstance(node, Choice):
            is_character = self.characters.issuperset(beneath)
        is_needed = isinstance(node, Reference | Series) or (isinstance(node, Repetition) and node.least)
        is_damped = is_needed and min(pulls) < 1
        self.pull[node] = min(pulls) if is_damped else max(*pulls, isinstance(node, Repetition))
        self.pull[node] *= self._grammar.costs[node][0] <= DEEPEST
        self.tables[node] = tables
        self.characters.update([node] * is_character)

    def sink_fields(self, start: str) -> list[Sequence[Node]]:
        """A way to each alternative and each optional part, unless a weight of zero is in the way."""
        ways: dict[Node, Sequence[Node]] = {}
        sink_fields = []
        for node, before in self._grammar.routes(start).items():
            is_off = isinstance(before, Choice) and not before.weights[before.items.index(node)]
            if before is None or (0 < len(ways.get(before, ())) < _LONGEST_WAY and self.pull[node] and not is_off):
                ways[node] = (*ways[before], node) if before else (node,)
                is_option = isinstance(before, Repetition) and not before.least
                is_alternative = isinstance(before, Choice) and len(before.items) > 1
                if is_option or (is_alternative and (isinstance(node, Reference) or before not in self.characters)):
                    sink_fields.append(ways[node])
        return sink_fields
