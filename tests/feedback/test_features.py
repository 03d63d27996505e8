from random import Random

from fuzzproto.execute.observation import CoverageSample
from fuzzproto.feedback.base import Trace
from fuzzproto.feedback.edges import EdgeFeedback
from fuzzproto.feedback.response_classifier import ResponseClassifier


def names(*replies, request=b""):
    classifier = ResponseClassifier()
    return {classifier.name(reply, request) for reply in replies}


def test_a_status_keeps_its_digits_and_other_numbers_lose_theirs():
    assert names(b"250 queued as 4F2A9 at 17\r\n", b"250 queued as 77B01 at 9\r\n") == {"250 queued as # at #"}
    assert len(names(b"HTTP/1.1 200 OK\r\nDate: Mon", b"HTTP/1.1 200 OK\r\nDate: Tue", b"HTTP/1.1 404 OK\r\n")) == 2


def test_a_quoted_word_is_masked():
    classifier = ResponseClassifier()
    assert {classifier.name(b"500 unknown %s\n" % word, word) for word in (b"frob", b"twiddle")} == {"500 unknown *"}


def test_what_differs_between_two_playings_is_masked():
    classifier = ResponseClassifier()
    classifier.compare(b"\x01\x10\x00", b"\x01\x11\x00")
    classifier.compare(b"\x01\x12\x00", b"\x01\x13\x00")
    assert classifier.name(b"\x01\x99\x00", b"") == "01 ** 00"


def test_echoed_ids_and_flags_make_no_states():
    classifier, random, seen = ResponseClassifier(), Random(1), []
    for _ in range(2000):
        request, verdict = random.randbytes(3), random.choice((0, 3, 5))
        seen.append(classifier.name(request[:2] + bytes([request[2] & 0xF0 | verdict]), request))
    assert len(set(seen[1000:])) <= 4  # a verdict that happens to equal the request passes for an echo


def test_an_id_that_is_echoed_at_another_offset_makes_no_state():
    classifier, ids = ResponseClassifier(), [bytes([number, 7 * number]) for number in range(3, 30)]
    assert len({classifier.name(b"\x90\x02" + each, b"\x83\x09topic" + each + b"on") for each in ids}) == 1


def test_an_id_from_elsewhere_makes_few_states():
    assert len(names(*(b"\x80\x02" + Random(seed).randbytes(2) for seed in range(2000)))) < 25


def trace(*counts, has_counts=True):
    return Trace([], CoverageSample(bytes(counts)), has_counts=has_counts)


def test_an_edge_is_new_once_for_each_range_of_counts():
    edges = EdgeFeedback()

    def gain(seen):
        edges.claim(features := edges.survey(seen))
        return features and ("major" if any(map(edges.is_major, features)) else "minor")

    assert [gain(trace(0, count)) or None for count in (1, 1, 4, 7, 1, 8)] == [
        "major",
        None,
        "minor",
        None,
        None,
        "minor",
    ]
    assert not gain(trace(0, 200, has_counts=False))
    assert gain(trace(0, 1, 0, 1)) == "major" and edges.reached == 2


def test_a_distrusted_edge_is_never_new_for_its_count():
    edges = EdgeFeedback()
    edges.distrust(edges.survey(trace(1)))
    assert not edges.survey(trace(100))
