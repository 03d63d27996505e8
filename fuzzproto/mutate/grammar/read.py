"""Reads ABNF as RFCs print it, with the annotations in its comments. docs/reference/grammars.md describes both."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple, NoReturn

import abnf
from abnf.parser import ABNFGrammarRule

from fuzzproto.errors import JobError
from fuzzproto.mutate.grammar.rules import (
    MAX_DEPTH,
    MAX_SIZE,
    Alternation,
    CharacterRange,
    Concatenation,
    DerivedRule,
    Grammar,
    Node,
    Repetition,
    Rule,
    RuleReference,
    Terminal,
)
from fuzzproto.session.checksums import is_checksum
from fuzzproto.session.model import Kind
from fuzzproto.session.numbers import NAMES, Codec

_HEAD = re.compile(r"\s*[A-Za-z][A-Za-z0-9-]*\s*=")
_LATE_SIGN = re.compile(r"^([ \t]*[A-Za-z][A-Za-z0-9-]*)[ \t]*\n([ \t]*)(=/?)", re.MULTILINE)
_PAGE_BREAK = re.compile(r"\S.*\[Page \d+\]\s*$|RFC \d+\s.*\s\d{4}\s*$|\s*(```|~~~|<CODE (BEGINS|ENDS)>)")
_CODE = re.compile(r'(?:"[^"]*"|<[^>]*>|[^;])*')
_ANNOTATION = re.compile(r"(?<!\S)@([a-z]+)(?!\S)([^@]*)")
_NUMBER = re.compile(r"[0-9]{1,6}(\.[0-9]+)?")
_HINTS = {
    "#": 'write a list such as 1#item as: item *("," item)',
    "_": "names take a hyphen, not an underscore",
    "|": "alternatives are divided by /",
    "": "check its quotes and brackets, and put a ; in front of headings and prose",
}
_CORE = """
ALPHA = %x41-5A / %x61-7A
BIT = %x30-31
CHAR = %x01-7F
CR = %x0D
LF = %x0A
CRLF = %x0D.0A
CTL = %x00-1F / %x7F
DIGIT = %x30-39
DQUOTE = %x22
HEXDIG = %x30-39 / %x41-46 / %x61-66
HTAB = %x09
SP = %x20
WSP = %x20 / %x09
LWSP = *([%x0D.0A] (%x20 / %x09))
OCTET = %x00-FF
VCHAR = %x21-7E
"""


class _Annotation(NamedTuple):
    """An @word in a comment."""

    line: int
    word: str
    arguments: list[str]


@dataclass(slots=True)
class _RuleText:
    line: int
    code: list[tuple[int, str]]
    annotations: list[_Annotation]


@cache
def read_grammar(text: str, origin: str) -> Grammar:
    return _AbnfReader(origin).read(text)


def check_usable(grammar: Grammar, start: str) -> None:
    """Checks the rules that `start` can reach. The others may be incomplete, since RFCs refer to each other's."""
    reader, rule = _AbnfReader(grammar.origin), grammar.rules.get(start.lower())
    if rule is None:
        raise JobError(f"{grammar.origin} has no rule '{start}'")
    for node in grammar.predecessors(start.lower()):
        if isinstance(node, RuleReference) and node.name not in grammar.rules:
            problem = f"{node.name} is prose" if node.name.startswith("<") else f"'{node.name}' is not defined"
            reader.fail(node.line, f"{problem}; write a rule for it")
    for each in grammar.reached(start.lower())[::-1]:
        depth = grammar.costs[each.body].depth
        if depth == math.inf:
            reader.fail(each.line, f"'{each.name}' never ends; give it an alternative that does not recur")
        if depth > MAX_DEPTH:
            reader.fail(each.line, f"'{each.name}' needs more than {MAX_DEPTH} levels or {MAX_SIZE:,} bytes")


class _AbnfReader:
    def __init__(self, origin: str) -> None:
        self._origin = origin
        self._rules: dict[str, Rule] = {}

    def fail(self, line: int, problem: str) -> NoReturn:
        raise JobError(f"{self._origin}, line {line}: {problem}")

    def read(self, text: str) -> Grammar:
        definitions = list(self._definitions(text))
        if not definitions:
            raise JobError(f'{self._origin} has no rule, such as: greeting = "HELLO" SP 1*ALPHA CRLF')
        core = {name.lower(): Rule(name, 0, body) for name, _, body in map(self._parsed, self._definitions(_CORE))}
        for definition in definitions:
            self._define(definition, core)
        grammar = Grammar(self._origin, self._rules | {name: core[name] for name in core if name not in self._rules})
        for name, rule in self._rules.items():
            if rule.uses and all(other.defines != rule.uses for other in self._rules.values()):
                self.fail(rule.line, f"no rule has '@defines {rule.uses}'")
            if derived := rule.derived:
                source = grammar.rules.get(derived.source) or self.fail(rule.line, f"'{derived.source}' is not defined")
                source.is_source, rule.derived = True, replace(derived, holders=grammar.leading_to(derived.source))
                if any(grammar.rules[holder].defines for holder in grammar.leading_to(name)):
                    self.fail(rule.line, f"'{rule.name}' is derived, so it cannot be part of a rule with @defines")
        return grammar

    def _definitions(self, text: str) -> Iterator[_RuleText]:
        """A rule starts wherever a line has a name and an equals sign, however the page is indented."""
        current: _RuleText | None = None
        waiting: list[_Annotation] = []  # annotations on lines of their own belong to the next rule
        text = re.sub(r"\r\n?", "\n", text.replace("\f", "").replace("\xa0", " "))
        for number, line in enumerate(_LATE_SIGN.sub(r"\1 \3\n\2", text).split("\n"), 1):
            found = _CODE.match(line)
            code = found[0] if found and not _PAGE_BREAK.match(line) else ""
            comment = line[len(code) + 1 :].strip() if line[len(code) :].startswith(";") else ""
            annotations = _ANNOTATION.findall(comment) if comment.startswith("@") else ()
            waiting += [_Annotation(number, word, rest.split()) for word, rest in annotations]
            if _HEAD.match(code):
                if current:
                    yield current
                current = _RuleText(number, [], [])
            if code.strip():
                current = current or self.fail(number, "expected a rule, such as: name = 1*ALPHA")
                current.code.append((number, code.strip()))
                current.annotations, waiting = current.annotations + waiting, []
        if waiting:
            self.fail(waiting[0].line, f"no rule follows @{waiting[0].word}")
        if current:
            yield current

    def _parsed(self, definition: _RuleText) -> tuple[str, bool, Alternation]:
        try:
            tree = ABNFGrammarRule("rule").parse_all(_joined(definition))
            name, sign, elements = tree.children[:3]
            return name.value, "/" in sign.value, self._choice(elements.children[0], definition)
        except RecursionError:
            self.fail(definition.line, "this rule is nested too deep")
        except abnf.ParseError:
            line = _line_of_error(definition)
            code = re.sub('"[^"]*"', "", dict(definition.code)[line])
            self.fail(line, f"this is not ABNF; {next(hint for sign, hint in _HINTS.items() if sign in code)}")

    def _define(self, definition: _RuleText, core: Mapping[str, Rule]) -> None:
        name, is_addition, body = self._parsed(definition)
        rule = self._rules.get(name.lower())
        if rule and not is_addition:
            self.fail(definition.line, f"'{name}' is defined in line {rule.line} too; add alternatives with =/")
        inherited = core[name.lower()].body if is_addition and name.lower() in core else Alternation([], [])
        rule = rule or self._rules.setdefault(name.lower(), Rule(name, definition.line, inherited))
        for line, word, arguments in definition.annotations:
            self._annotate(rule, body, line, word, arguments)
        rule.body.items += body.items
        rule.body.weights += body.weights

    def _annotate(self, rule: Rule, body: Alternation, line: int, word: str, arguments: list[str]) -> None:
        match word, arguments:
            case "weight", [number] if _NUMBER.fullmatch(number):
                rule.weight = float(number)
            case "weights", numbers if len(numbers) == len(body.items) and all(map(_NUMBER.fullmatch, numbers)):
                body.weights = list(map(float, numbers))
            case "weights", _:
                self.fail(line, f"@weights needs a number for each of the {len(body.items)} alternatives")
            case "defines", [table]:
                rule.defines = table
            case "uses", [table]:
                rule.uses = table
            case "frozen", []:
                rule.frozen = True
            case "length" | "count", [source, *form] if len(form) < 2:
                rule.derived = DerivedRule(Kind(word), source.lower(), self._codec(line, *form or [_format_of(body)]))
            case "checksum", [source, algorithm, form] if is_checksum(algorithm):
                rule.derived = DerivedRule(Kind.CHECKSUM, source.lower(), self._codec(line, form), algorithm)
            case _:
                self.fail(
                    line,
                    "expected @weight N, @weights N..., @defines TABLE, @uses TABLE, @frozen, "
                    "@length RULE [FORMAT], @count RULE [FORMAT] or @checksum RULE ALGORITHM FORMAT",
                )

    def _codec(self, line: int, name: str) -> Codec:
        return Codec.named(name) or self.fail(line, f"unknown format '{name[:40]}'; use {NAMES}")

    def _choice(self, alternation: abnf.Node, definition: _RuleText) -> Alternation:
        items: list[Node] = []
        for concatenation in _named(alternation, "concatenation"):
            series = [self._repetition(each, definition) for each in _named(concatenation, "repetition")]
            items.append(series[0] if len(series) == 1 else Concatenation(series))
        return Alternation(items, [1.0] * len(items))

    def _repetition(self, repetition: abnf.Node, definition: _RuleText) -> Node:
        item = self._element(repetition.children[-1].children[0], definition)
        for repeat in _named(repetition, "repeat"):
            least, star, most = repeat.value.partition("*")
            if most and int(least or 0) > int(most):
                self.fail(definition.line, f"in {repeat.value}, the least is more than the most")
            return Repetition(item, int(least or 0), int(most or least) if most or not star else math.inf)
        return item

    def _element(self, element: abnf.Node, definition: _RuleText) -> Node:
        text = element.value
        line = next((number for number, code in definition.code if text in code), definition.line)
        if element.name in ("group", "option"):
            inner = self._choice(_named(element, "alternation")[0], definition)
            return Repetition(inner, 0, 1) if element.name == "option" else inner
        if element.name == "char-val":
            return Terminal(tuple(map(ord, text[text.index('"') + 1 : -1])), any_case=not text.lower().startswith("%s"))
        if element.name == "num-val":
            points = [int(digits, {"b": 2, "d": 10, "x": 16}[text[1].lower()]) for digits in re.split("[-.]", text[2:])]
            if max(points) > 0x10FFFF or ("-" in text and points[0] > points[1]):
                self.fail(line, f"{text} is not a range of characters")
            return CharacterRange(*points) if "-" in text else Terminal(tuple(points))
        is_name = re.fullmatch(r"<[A-Za-z][\w-]*>", text)  # RFC 5234 allows these brackets around a name
        return RuleReference((text[1:-1] if is_name else text).lower(), line)


def _format_of(body: Alternation) -> str:
    """As in 4DIGIT, 1*HEXDIG or 2OCTET."""
    node = body.items[0]
    item, least = (node.item, max(1, node.least)) if isinstance(node, Repetition) else (node, 1)
    name = item.name if isinstance(item, RuleReference) else ""
    if name == "octet":
        return "u8" if least == 1 else f"u{8 * least}be"
    return f"{'hex' if name == 'hexdig' else 'decimal'}:{least}"


def _named(node: abnf.Node, name: str) -> list[abnf.Node]:
    return [child for child in node.children if child.name == name]


def _joined(definition: _RuleText) -> str:
    return " ".join(code for _, code in definition.code) + "\r\n"


def _line_of_error(definition: _RuleText) -> int:
    """Where the longest readable start of the rule ends."""
    text = _joined(definition)
    at = len(text) - len(text.partition("=")[2].lstrip("/ "))
    try:
        at = ABNFGrammarRule("alternation").parse(text, at)[1]
    except (abnf.ParseError, RecursionError):
        return definition.line
    at = len(text) - len(text[at:].lstrip("/ "))
    for number, code in definition.code:
        if (at := at - len(code) - 1) < 0:
            return number
    return definition.code[-1][0]
