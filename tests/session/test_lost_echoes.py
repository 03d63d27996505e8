from dataclasses import replace

import pytest

from fuzzproto.errors import JobError
from fuzzproto.replay.recording import Recording
from fuzzproto.session.dump import dump_sessions
from fuzzproto.session.load import load_sessions
from fuzzproto.session.model import Side
from helpers import yaml_session

TALK = yaml_session(("client", "{id: 1, string: abcd}"), ("server", "{id: 1, echo: leg 1 token 1, text: abcd}"))
REDIVIDED = yaml_session(("client", "{id: 2, string: ab}, {id: 3, string: cd}")).legs[0]


def test_a_revision_that_removes_an_echoed_token_leaves_sessions_that_load():
    revised = Recording([TALK], Side.CLIENT, False).with_leg(0, 0, REDIVIDED)
    (loaded,) = load_sessions(dump_sessions(revised.sessions).encode(), "test")
    assert (loaded.legs[1].data, loaded.legs[1].tokens[0].rule) == (b"abcd", None)


def test_a_lost_echo_is_an_error_in_a_file_and_a_plain_value_in_a_run():
    stored = dump_sessions([replace(TALK, legs=(REDIVIDED, TALK.legs[1]))]).encode()
    with pytest.raises(JobError, match="no token with id 1"):
        load_sessions(stored, "test")
    assert load_sessions(stored, "test", is_lenient=True)[0].legs[1].data == b"abcd"
