import struct
import zlib
from random import Random

from hypothesis import given
from hypothesis import strategies as st

from fakes import stage_context
from fuzzproto.mutate.index import MutationIndex
from fuzzproto.mutate.reduce.reducer import Reducer
from fuzzproto.mutate.reduce.search import run_search
from fuzzproto.mutate.sites import Seeds
from fuzzproto.session.case import Case, Move
from fuzzproto.session.edits import WHOLE_LEG, Edit, Splice, replace
from fuzzproto.session.model import Side
from fuzzproto.session.render import FlatMessage
from fuzzproto.stages.carry_forward import CarryForwardStage
from fuzzproto.stages.corpus import Corpus, CorpusEntry
from fuzzproto.stages.deterministic import DeterministicStage
from fuzzproto.stages.dictionary import Dictionary
from fuzzproto.stages.havoc import HAVOC, LEG_CROSSOVER, TOKEN_CROSSOVER, HavocStage
from fuzzproto.stages.mutator_stats import MutatorStats
from fuzzproto.stages.reshaping import ReshapeStage
from fuzzproto.store.case_codec import pack_cases, unpack_cases
from helpers import session, yaml_session


def framed(kind, text):
    body = struct.pack(">BH", kind, len(text)) + text
    return body + struct.pack(">I", zlib.crc32(body))


SESSION = session(b">" + framed(0x81, b"first message"), b"<ok\n", b">" + framed(0x82, b"and a second"), b"<ok\n")
FLAT_LEGS = [FlatMessage(leg) for leg in SESSION.legs]
INDEX = MutationIndex(Seeds([SESSION], Side.CLIENT, False), [FLAT_LEGS])
RECORDED = Case((INDEX.seeds.connections[0],), 0, 0, "unchanged")


def entry(case, visits=0):
    return CorpusEntry(case, lambda: visits, 1, 1.0)


def context_with(dictionary, **options):
    context = stage_context([SESSION], **options)
    vars(context)["dictionary"] = dictionary
    return context


def generations(seed):
    weights = {"all": 0.0} | dict.fromkeys((HAVOC, LEG_CROSSOVER, "target-word"), 1.0)
    context = context_with(Dictionary(words=[b"word"], numbers=[4096]), seed=seed, weights=weights)
    context.corpus.add(entry(RECORDED))
    stage = HavocStage(context)
    for _ in range(6):
        yield from (children := stage.next_cases(4))
        context.corpus.add(entry(children[-1]))


@given(st.integers())
def test_children_keep_their_lengths_and_checksums_right(seed):
    for move in (move for case in generations(seed) for move in case.moves):
        pieces = FLAT_LEGS[move.leg].resolve(move.edits)
        _, length, *text, checksum = pieces
        assert int.from_bytes(length) == len(b"".join(text))
        assert int.from_bytes(checksum) == zlib.crc32(b"".join(pieces[:-1]))


@given(st.integers())
def test_children_come_back_from_the_store_as_they_were(seed):
    cases = [case._replace(focus=None, family="") for case in generations(seed)]
    assert unpack_cases(pack_cases(cases)) == cases


def test_a_type_byte_gets_every_value_and_the_compared_ones_first():
    sweeps = DeterministicStage(context_with(Dictionary(bytes_compared={9, 200})))
    sweeps.on_new_entry(entry(RECORDED))
    cases = [
        case for _ in range(60) for case in sweeps.next_cases(256) if case.focus == (0, FLAT_LEGS[0].leaves[0].id, 0)
    ]
    values = [FLAT_LEGS[0].render(case.moves[0].edits)[0] for case in cases]
    assert values[:2] == [9, 200] and sorted(values) == list(range(256))


def test_trimming_leaves_what_the_gain_needs():
    needed, idle = Edit(2, Splice(b"A", 5000)), Edit(0, replace(b"x"))
    case = Case(((Move(0, 0, (idle, needed), times=9), Move(0, 2), Move(0, 2)),), 0, 0, HAVOC)

    def reaches(trial):
        return any(edit.token == 2 and edit.change.size > 300 for edit in trial[0].moves[0].edits)

    reducer = Reducer([case], [FLAT_LEGS])
    run_search(reducer.trim(), reaches)
    assert reducer.best[0].connections == ((Move(0, 0, (Edit(2, Splice(b"A", 301)),)), Move(0, 2)),)


def test_rare_parents_are_chosen_more_often():
    corpus, random = Corpus(), Random(1)
    corpus.add(common := entry(RECORDED, visits=100_000))
    corpus.add(rare := entry(RECORDED, visits=1))
    for _ in range(200):
        corpus.parent(random, 1)
    assert rare.children > 10 * common.children


def test_weight_moves_to_what_pays():
    stats = MutatorStats()
    stats.tried(HAVOC, 1000), stats.tried(TOKEN_CROSSOVER, 1000), stats.gained(HAVOC, 20)
    assert stats.factor(HAVOC) > 1.5 > 0.5 > stats.factor(TOKEN_CROSSOVER) > 0


def counted(text):
    return bytes([len(text)]) + text


def test_a_gain_gets_bodies_of_other_shapes_with_right_lengths():
    body = '{number: 4, as: u8}, {id: 5, length: 6, as: u8}, {id: 6, string: "lamp"}'
    talk = yaml_session(("client", f"{{number: 1, as: u8}}, {{length: 2, as: u8}}, {{id: 2, group: [{body}]}}"))
    context, flat = stage_context([talk]), FlatMessage(talk.legs[0])
    stage, case = ReshapeStage(context), Case((context.index.seeds.connections[0],), 0, 0, "test")

    def after(gain):
        stage.on_new_entry(entry(gain))
        return {flat.render(each.moves[0].edits): each for each in drained(stage)}

    shapes, name = after(case), counted(b"lamp")
    bodies = {b"", b"\4", b"\0\1", b"\4" + name * 2, b"\4" + name * 3, b"\4\0" + name, b"\4" + name + b"\0"}
    assert {b"\1" + counted(each) for each in bodies} <= shapes.keys()
    assert b"\1" + counted(b"\4" + counted(b"\x11\0\0\0\1") + name) in after(shapes[b"\1" + counted(b"\4\0" + name)])


def drained(stage):
    return [case for cases in iter(lambda: stage.next_cases(64), []) for case in cases]


def test_an_accepted_gain_is_tried_once_with_each_message_that_gained_elsewhere():
    talk = session(b">USER bob\n", b"<230 ok\n", b">LIST\n", b"<200 ok\n", b">QUIT\n", b"<221 ok\n")
    context = stage_context([talk])
    stage, (clean,) = CarryForwardStage(context), context.index.seeds.connections

    def gain(position, text, is_accepted):
        moves = list(clean)
        moves[position] = moves[position]._replace(edits=(Edit(WHOLE_LEG, replace(text)),))
        stage.on_new_entry(CorpusEntry(Case((tuple(moves),), 0, 0, "test"), lambda: 0, 1, is_accepted=is_accepted))
        flat_legs = context.index.flat_legs[0]
        return [b"".join(flat_legs[move.leg].render(move.edits) for move in case.moves) for case in drained(stage)]

    assert gain(1, b"PURGE\n", is_accepted=False) == []
    assert b"USER root\nPURGE\nQUIT\n" in gain(0, b"USER root\n", is_accepted=True)
    assert gain(1, b"HALT\n", is_accepted=False) == [b"USER root\nHALT\nQUIT\n"]
