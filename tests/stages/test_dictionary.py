from pathlib import Path

import pytest

from fuzzproto.mutate.compound_tokens import compound_tokens_in
from fuzzproto.mutate.sites import sites_of
from fuzzproto.session.case import Move
from fuzzproto.session.render import FlatMessage
from fuzzproto.stages.configured_values import configured_values
from fuzzproto.stages.dictionary import dictionary_of
from helpers import session


def spelled(message, word, **options):
    flat = FlatMessage(session(b">" + message).legs[0])
    compound = next(compound_tokens_in(flat, {site.token: site for site in sites_of(flat, False)}))
    return flat.render(compound.spelled(Move(0, 0), word, **options).edits)


@pytest.mark.parametrize(
    ("word", "keeps_start", "labels"),
    [
        (b"a.bc.def", False, b"\x01a\x02bc\x03def"),
        (b"lab.org", False, b"\x03lab\x03org"),
        (b"lab.org", True, b"\x07printer\x03lab\x03org"),
        (b"v.w.x.y.zz", False, b"\x01v\x01w\x01x\x01y\x02zz"),
    ],
)
def test_a_name_is_spread_over_counted_labels(word, keeps_start, labels):
    assert (
        spelled(b"\x80\xff\x07printer\x06office\x04test\0", word, keeps_start=keeps_start)
        == b"\x80\xff" + labels + b"\0"
    )


def test_a_path_takes_the_place_of_a_whole_path():
    assert spelled(b"GET /docs/index.html now\n", b"/status") == b"GET /status now\n"


def test_the_set_up_gives_names_but_no_secret_or_real_file(tmp_path):
    config, key = tmp_path / "server.conf", tmp_path / "server.pem"
    config.write_bytes(b'\xef\xbb\xbf# remark\r\nalias = "/admin/panel"\r\nPassword = hunter2\r\nroot = /etc\r\n')
    key.write_text("-----BEGIN EC PARAMETERS-----\nBggq/hkjOPQ\n")
    command = ["server", "--zone=lab.test,ns1", f"--config={config}", "--token", "sesame", str(key), "x" * 5000]
    assert configured_values(command)[:5] == [b"lab.test", b"ns1", b"alias", b"/admin/panel", b"root"]
    assert not {b"sesame", b"hunter2", b"/etc", b"Bggq/hkjOPQ"} & {*configured_values(command)}


def test_words_that_the_program_compares_with_come_first(vault):
    vocabulary = dictionary_of([session(b">MODE a\n")], [Path(vault)], [], [])
    assert b"DEFRAGMENT" in vocabulary.words[:10] and {*b"q7Z"} <= vocabulary.bytes_compared
