import struct
import zlib
from random import Random

from hypothesis import given
from hypothesis import strategies as st

from fuzzproto.evolve.corpus import Corpus, Entry
from fuzzproto.evolve.payoff import Payoff
from fuzzproto.evolve.sources.offspring import HAVOC, LEG_CROSSOVER, TOKEN_CROSSOVER, Offspring
from fuzzproto.evolve.sources.sweeps import Sweeps
from fuzzproto.evolve.trim import Trimmer
from fuzzproto.evolve.vocabulary import Vocabulary
from fuzzproto.mutate.index import MutationIndex
from fuzzproto.mutate.seeds import Seeds
from fuzzproto.session.case import Case, Move
from fuzzproto.session.edits import Edit, Splice, replace
from fuzzproto.session.model import Side
from fuzzproto.session.render import FlatMessage
from fuzzproto.store.case_codec import pack_cases, unpack_cases
from helpers import session


def framed(kind, text):
    body = struct.pack(">BH", kind, len(text)) + text
    return body + struct.pack(">I", zlib.crc32(body))


SESSION = session(b">" + framed(0x81, b"first message"), b"<ok\n", b">" + framed(0x82, b"and a second"), b"<ok\n")
LAYOUTS = [FlatMessage(leg) for leg in SESSION.legs]
MATERIAL = MutationIndex(Seeds([SESSION], Side.CLIENT, False), [LAYOUTS])
RECORDED = Case((MATERIAL.seeds.connections[0],), 0, 0, "unchanged")


def entry(case, visits=0):
    return Entry(case, lambda: visits, 1, 1.0)


def generations(seed):
    corpus = Corpus()
    corpus.add(entry(RECORDED))
    weights = dict.fromkeys((HAVOC, LEG_CROSSOVER, "target-word"), 1.0)
    source = Offspring(1, corpus, MATERIAL, Vocabulary(words=[b"word"], numbers=[4096]), weights, Random(seed))
    for _ in range(6):
        yield from (hand := source.hand(4))
        corpus.add(entry(hand[-1]))


@given(st.integers())
def test_offspring_keep_their_lengths_and_checksums_right(seed):
    for move in (move for case in generations(seed) for move in case.moves):
        pieces = LAYOUTS[move.leg].resolve(move.edits)
        _, length, *text, checksum = pieces
        assert int.from_bytes(length) == len(b"".join(text))
        assert int.from_bytes(checksum) == zlib.crc32(b"".join(pieces[:-1]))


@given(st.integers())
def test_offspring_come_back_from_the_store_as_they_were(seed):
    cases = [case._replace(focus=None) for case in generations(seed)]
    assert unpack_cases(pack_cases(cases)) == cases


def test_a_type_byte_gets_every_value_and_the_compared_ones_first():
    sweeps = Sweeps(1, MATERIAL, {9, 200})
    sweeps.admit(entry(RECORDED))
    cases = [case for _ in range(60) for case in sweeps.hand(256) if case.focus == (0, LAYOUTS[0].leaves[0].id, 0)]
    values = [LAYOUTS[0].render(case.moves[0].edits)[0] for case in cases]
    assert values[:2] == [9, 200] and sorted(values) == list(range(256))


def test_trimming_leaves_what_the_gain_needs():
    needed, idle = Edit(2, Splice(b"A", 5000)), Edit(0, replace(b"x"))
    case = Case(((Move(0, 0, (idle, needed), times=9), Move(0, 2), Move(0, 2)),), 0, 0, HAVOC)

    def reaches(trial):
        return any(edit.token == 2 and edit.change.size > 300 for edit in trial.moves[0].edits)

    assert Trimmer(case, reaches, 32).trim().connections == ((Move(0, 0, (Edit(2, Splice(b"A", 301)),)), Move(0, 2)),)


def test_rare_parents_are_chosen_more_often():
    corpus, random = Corpus(), Random(1)
    corpus.add(common := entry(RECORDED, visits=100_000))
    corpus.add(rare := entry(RECORDED, visits=1))
    for _ in range(200):
        corpus.parent(random, 1)
    assert rare.children > 10 * common.children


def test_weight_moves_to_what_pays():
    payoff = Payoff()
    payoff.tried(HAVOC, 1000), payoff.tried(TOKEN_CROSSOVER, 1000), payoff.gained(HAVOC, 20)
    assert payoff.factor(HAVOC) > 1.5 > 0.5 > payoff.factor(TOKEN_CROSSOVER) > 0
