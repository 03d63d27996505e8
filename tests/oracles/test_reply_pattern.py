import pytest

from fakes import PROFILE, named
from fuzzproto.config.settings import Settings
from fuzzproto.errors import JobError
from fuzzproto.execute.observation import Observation
from fuzzproto.oracles.registry import Oracles, check_settings
from fuzzproto.replay.player import Exchange, Outcome


def judged(oracles, reply, others=()):
    exchange = Exchange(0, b"NAME x\n", reply, 1, Outcome.REJECTED)
    failure = oracles.judge(named(b"x"), Observation(Outcome.REJECTED, [exchange], other_replies=others))
    return failure and failure.what


@pytest.mark.parametrize(
    ("pattern", "reply", "what"),
    [
        ("^5.. internal.*", b"200 fine\r\n500 internal error 4711\r\n", 'replied "500 internal error N"'),
        ("^5.. internal.*", b"501 syntax\r\n", None),
        (r"\xff\x01", b"\x00\xff\x01", r'replied "\xff\x01"'),
        ("Überlauf", "Ein Überlauf".encode(), 'replied "Überlauf"'),
        ("(?s)oops.*", b"oops\x1b[H\nat last", r'replied "oops\x1b[H at last"'),
    ],
)
def test_a_match_is_described_in_one_harmless_line(pattern, reply, what):
    assert judged(Oracles(Settings(reply_pattern=pattern), PROFILE), reply) == what


def test_a_reply_on_another_connection_counts():
    assert judged(Oracles(Settings(reply_pattern="panic"), PROFILE), b"200 hello\n", [b"panic"])


def test_a_match_in_the_clean_session_is_a_warning_and_others_still_count():
    oracles = Oracles(Settings(reply_pattern="hello|panic"), PROFILE)
    assert oracles.warnings() == ['in the clean session the target replied "hello", so that is no finding']
    assert (judged(oracles, b"200 hello\n"), judged(oracles, b"200 hello, panic\n")) == (None, 'replied "panic"')


def test_a_message_that_quotes_its_input_is_one_finding():
    oracles = Oracles(Settings(reply_pattern="cannot .*"), PROFILE)
    assert len({judged(oracles, b"cannot open the file that is named " + name) for name in (b"a", b"bb")}) == 1


@pytest.mark.parametrize(("pattern", "message"), [("(", "not a regular expression"), ("x*", "matches any text")])
def test_a_pattern_that_cannot_work_is_refused(pattern, message):
    with pytest.raises(JobError, match=message):
        check_settings(Settings(reply_pattern=pattern))
