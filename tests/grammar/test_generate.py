import json
import re
import zlib
from collections import Counter
from importlib.resources import files
from random import Random

import abnf
import pytest

from fuzzproto.errors import JobError
from fuzzproto.mutate.grammar.derive import Deriver
from fuzzproto.mutate.grammar.match import Matcher, OutOfSteps
from fuzzproto.mutate.grammar.read import check_usable, read_grammar
from fuzzproto.mutate.grammar.weights import ProductionWeights
from fuzzproto.mutate.reduce.reducer import Reducer
from fuzzproto.mutate.reduce.search import run_search
from fuzzproto.mutate.sites import sites_of
from fuzzproto.session.case import Case, Move, case_from_json, case_to_json
from fuzzproto.session.edits import WHOLE_LEG, Edit, Repeat
from fuzzproto.session.model import joined, walk
from fuzzproto.session.render import FlatMessage
from fuzzproto.session.subtree import SubtreeEdit, flattened
from helpers import session, slow

FTP = (files("fuzzproto.protocols.ftp") / "ftp.abnf").read_text()
JSON = """
   value  = %s"null" / number / string   ; as an RFC's page has it
            / array

Someone                      Standards Track                    [Page 7]
\f
RFC 9999                          Values                    January 2031

   value  =/ object
   number = ["-"] ("0" / %x31-39 *DIGIT) ["." 1*DIGIT]
   string = DQUOTE *(%x20-21 / %x23-5B / %x5D-10FFFF / "\\" (DQUOTE / %x6E)) DQUOTE
   array  = "[" [value *("," value)] "]"
   object = "{" [member *("," member)] "}"
   member = string ":" value
"""


def derived(text, times=200, weights=None):
    grammar = read_grammar(text, "test.abnf")
    start = next(iter(grammar.rules))
    check_usable(grammar, start)
    production_weights = ProductionWeights(grammar, weights or {})
    return [Deriver(grammar, production_weights, Random(seed)).message(start) for seed in range(times)]


def test_ftp_commands_parse_with_an_independent_parser():
    class Ftp(abnf.Rule):
        pass

    code = (line.partition(" ; ")[0].strip() for line in FTP.splitlines() if not line.startswith(";"))
    Ftp.load_grammar("\r\n".join(filter(None, code)))
    lines = [joined([tree]).decode() for tree in derived(FTP, 400)]
    assert all(Ftp("command").parse_all(line).value == line for line in lines) and len(set(lines)) > 250


@pytest.mark.parametrize(
    "text", [JSON, *slow(JSON.replace("\n", "\r\n"), JSON.replace("   ", "\t"))], ids=["lf", "crlf", "tabs"]
)
def test_json_parses_and_stays_bounded(text):
    documents = [joined([tree]) for tree in derived(text, weights={"array": 50})]
    assert {type(json.loads(each)) for each in documents} >= {list, dict, str}
    assert 500 < max(map(len, documents)) < 6000


def share(rule, **options):
    trees = derived(options.pop("text", FTP), 600, options)
    return sum(any(token.name == rule for token in walk([tree])) for tree in trees) / len(trees)


def test_a_weight_moves_the_share_of_a_rule_even_a_deep_one():
    assert share("fact", fact=20) > 5 * share("fact") > 0 == share("fact", fact=0)
    assert share("restart", restart=10) > 4 * share("restart")
    text = '; @weights 9 1\ns = aa / bb\naa = "aa"\nbb = "bb"\n'
    assert 0.85 < share("aa", text=text) < 0.95


def test_every_alternative_can_be_aimed_at():
    grammar = read_grammar(FTP, "ftp")
    production_weights, used = ProductionWeights(grammar, {}), Counter()
    for path in production_weights.paths_to_alternatives("command"):
        deriver = Deriver(grammar, production_weights, Random(0))
        used.update([joined([deriver.message("command", path)])[:4].upper(), *deriver.rules])
    assert all(used[rule.name] for rule in grammar.reached("command")) and used[b"REIN"] and used[b"XMKD"]


FRAMED = """
frame = size how-many items check
size = 2OCTET       ; @length items u16be
how-many = 1*DIGIT  ; @count item u8
items = item *("," item)
item = 1*4ALPHA
check = 4OCTET      ; @checksum items crc32 u32le
"""


def test_derived_tokens_in_rules_hold_also_after_a_mutation():
    for tree in derived(FRAMED, 50):
        last = next(token for token in walk([tree]) if token.name == "items").children[-1]
        for data in (joined([tree]), SubtreeEdit.of(tree, (Edit(last.id, Repeat(3)),) * bool(last.children)).pattern):
            items = data[3:-4]
            assert data[:3] + data[-4:] == b"".join(
                (len(items).to_bytes(2), bytes([items.count(b",") + 1]), zlib.crc32(items).to_bytes(4, "little"))
            )


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ('m = 2rec\nrec = "[" n ":" *2item "]"\nn = DIGIT ; @count item\nitem = %s"ab"', r"(\[(0:|1:ab|2:abab)\]){2}"),
        ('m = n *2item\nn = DIGIT ; @count item\nitem = "-"', "0|1-|2--"),
        ('m = n ":" v\nn = 4DIGIT ; @length v\nv = 2"-"', "0002:--"),
        ('m = n v\nn = 2OCTET ; @length v\nv = 3"-"', "\0\3---"),
        ('m = "-" [99999999OCTET] (40000"x" / "+")', r"-\+"),
        ('m = 2500"-" (off / on)\noff = "0" ; @weight 0\non = one\none = "1"', "-+1"),
        ('m\n  = 1*BIT  ; @example.com is no remark\nBIT =/ "2"', "[012]+"),
    ],
)
def test_what_a_grammar_can_give(text, pattern):
    assert all(re.fullmatch(pattern, joined([tree]).decode()) for tree in derived(text, 30))


def test_a_rule_can_count_its_own_kind():
    def nested(data):
        rest = data[2:]
        for _ in range(int(data[1:2])):
            rest = nested(rest)
        assert rest[:1] == b")"
        return rest[1:]

    assert not any(nested(joined([tree])) for tree in derived('node = "(" n *2node ")"\nn = DIGIT ; @count node', 40))


def test_no_mutation_can_aim_ftp_at_another_host():
    for tree in derived(FTP, 60, {"port": 500, "extended-port": 500}):
        flat = flattened(tree)
        if fixed := re.match(rb"(?i)PORT 127,0,0,1,|EPRT \|.\|.*?\|", flat.recorded):
            assert min(flat.extent(site.token)[0] for site in sites_of(flat, False)) == fixed.end()


def test_the_matcher_takes_what_is_derived_and_little_else():
    matcher = Matcher(read_grammar(JSON, "json"), 10**8)
    for data in (joined([tree]) for tree in derived(JSON, 60)):
        assert matcher.fits("value", data) and not matcher.fits("value", data + b"]")
    sums = Matcher(read_grammar('e = e "+" t / t\nt = 1*2DIGIT', "sums"), 1000)
    assert [sums.fits("e", data) for data in (b"1+22+3", b"1+", b"1+333")] == [True, False, False]
    words = read_grammar("m = *(w / SP) CRLF\nw = 1*VCHAR", "words")
    assert Matcher(words, 100_000).fits("m", b"some words " * 370 + b"\r\n")
    with pytest.raises(OutOfSteps):
        Matcher(words, 100).fits("m", b"some words " * 370)


def test_a_derivation_is_stored_and_reduced_on_its_tree():
    def fails(cases):
        try:
            edits = [edit for move in cases[0].connections[0] for edit in move.edits]
            return any("{'" in str(json.loads(edit.change.pattern)) for edit in edits)
        except ValueError:
            return False

    cases = (
        Case(((Move(0, 0, (Edit(WHOLE_LEG, SubtreeEdit.of(tree)),)),),), 0, 0, "grammar") for tree in derived(JSON)
    )
    case = max((case for case in cases if fails([case])), key=lambda case: case.moves[0].edits[0].change.size)
    stored = case_from_json(json.loads(json.dumps(case_to_json(case))))
    reducer = Reducer([stored], [[FlatMessage(session(b">1").legs[0])]])
    run_search(reducer.reduce(), fails)
    sizes = [each.moves[0].edits[0].change.size for each in (case, stored, reducer.best[0])]
    assert sizes[0] == sizes[1] > 100 and sizes[2] <= len('{"":null}') and fails(reducer.best)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('a = "x"\n  / ("y"\n  / "z"', "line 2: this is not ABNF"),
        ('a = "x"\n  | "y"', "line 2: this is not ABNF"),
        ("Some prose.\na = b", "line 1: expected a rule"),
        ('a = "x"\na = "y"', "line 2: 'a' is defined in line 1 too"),
        ('a = "x"\n  <any text>', "line 2: <any text> is prose"),
        ('a = b\nb = "(" b ")"', "line 2: 'b' never ends"),
        ('a = 999999999"x"', "line 1: 'a' needs more than"),
        ("a = %x39-30", "line 1: %x39-30 is not a range"),
        ('a = "x" / "y" ; @weights 1', "line 1: @weights needs a number for each of the 2"),
        ('a = "x"\n; @wieght 2\nb = "y"', "line 2: expected @weight N"),
        ('a = "x" ; @uses names', "line 1: no rule has '@defines names'"),
        ("a = " + "(" * 2000 + '"x"' + ")" * 2000, "line 1: this"),
        ("; nothing", "has no rule"),
    ],
)
def test_a_broken_grammar_is_named_with_its_line(text, message):
    with pytest.raises(JobError) as caught:
        derived(text, 1)
    assert str(caught.value).startswith("test.abnf") and message in str(caught.value)
