"""The SCRAM plugin against scramp's client and server, without a network."""

import hashlib
import hmac
from base64 import b64decode, b64encode

import pytest
from fuzzproto.plugins.scram import Scram, signatures
from hypothesis import given
from hypothesis import strategies as st
from scramp import ScramClient

from fuzzproto.errors import MissingSecret
from fuzzproto.extend import secrets
from fuzzproto.extend.pipeline import PluginPipeline
from fuzzproto.infer.plugin_fields import marked
from fuzzproto.session.edits import Edit, replace
from fuzzproto.session.model import Side
from fuzzproto.session.render import FlatMessage
from helpers import session, yaml_session
from scram_logins import ENVELOPES, PASSWORD, USER, imap, new_server, postgres, recorded_login

SHA_256 = "SCRAM-SHA-256"
BINDING = ("tls-server-end-point", b"the hash of a certificate")
# RFC 7677, section 3. The password is "pencil".
FIRST = b"n,,n=user,r=rOprNGfwEbeRWgbNEkqO"
CHALLENGE = b"r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096"
FINAL = b"c=biws,r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.setattr(secrets, "_known", {})
    monkeypatch.setenv("FUZZPROTO_PASSWORD", PASSWORD)
    monkeypatch.delenv("FUZZPROTO_USER", raising=False)


class Played:
    """One side of a recording, a leg at a time."""

    def __init__(self, recorded, side=Side.CLIENT):
        self.pipeline = PluginPipeline([Scram], side, 0, "seed")
        self.flats = [FlatMessage(leg) for leg in marked(recorded, self.pipeline, side).legs]

    def send(self, index, **values):
        flat = self.flats[index]
        edits = [Edit(flat.named["scram-" + name.replace("_", "-")].id, replace(new)) for name, new in values.items()]
        return self.pipeline.render(flat, edits, None, 0, None)

    def hear(self, index, data):
        return self.pipeline.read([data], [self.flats[index].recorded])


def played(envelope=postgres, mechanism=SHA_256, side=Side.CLIENT, **options):
    return Played(session(*envelope(mechanism.encode(), *recorded_login(mechanism, **options))), side)


def live_talk(envelope, mechanism=SHA_256, user=USER, password=PASSWORD):
    """What scramp's client would say, with the recorded nonce, to a server with another nonce and salt."""
    client = ScramClient([mechanism], user, password, c_nonce="fyko+d2lbbFgONRv9qkxdawL")
    server = new_server(mechanism, user, password)
    server.set_client_first(first := client.get_client_first())
    client.set_server_first(challenge := server.get_server_first())
    server.set_client_final(final := client.get_client_final())
    return envelope(mechanism.encode(), *map(str.encode, (first, challenge, final, server.get_server_final())))


def follow(client, talk):
    for index, message in enumerate(talk):
        if message.startswith(b">"):
            assert client.send(index) == message[1:]
        else:
            assert client.hear(index, message[1:]) is None


def recognises(talk):
    (plugin,) = PluginPipeline([Scram], Side.CLIENT, 0).plugins
    return plugin.recognises([("client" if each[:1] == b">" else "server", each[1:]) for each in talk])


@pytest.mark.parametrize("envelope", ENVELOPES)
def test_the_login_is_that_of_a_real_client_in_any_envelope(envelope):
    assert recognises(live_talk(envelope))
    follow(played(envelope), live_talk(envelope))


@pytest.mark.parametrize("mechanism", ["SCRAM-SHA-1", "SCRAM-SHA-512"])
def test_the_proof_tells_the_hash(mechanism):
    follow(played(imap, mechanism), live_talk(imap, mechanism))


@pytest.mark.parametrize("envelope", [postgres, imap])
@pytest.mark.parametrize("mechanism", [SHA_256 + "-PLUS", SHA_256])
def test_channel_binding_is_left_out_and_so_is_the_flag_y(envelope, mechanism):
    recorded = recorded_login(mechanism, BINDING)
    assert recorded[0][:1] in (b"p", b"y") and recognises(envelope(mechanism.encode(), *recorded))
    follow(played(envelope, mechanism, binding=BINDING), live_talk(envelope))


def test_base64_that_inference_has_missed_makes_no_difference():
    talk = imap(SHA_256.encode(), *recorded_login(SHA_256))
    legs = (("client" if each[:1] == b">" else "server", f'{{blob: "{each[1:].hex()}"}}') for each in talk)
    follow(Played(yaml_session(*legs)), live_talk(imap))


def test_the_user_and_password_are_prepared_and_escaped(monkeypatch):
    monkeypatch.setenv("FUZZPROTO_USER", "a,b=\xadc")
    monkeypatch.setenv("FUZZPROTO_PASSWORD", "\u2168\xa0lives")
    follow(played(), live_talk(postgres, user="a,b=c", password="IX lives"))


def test_the_example_of_the_rfc(monkeypatch):
    monkeypatch.setenv("FUZZPROTO_PASSWORD", "pencil")
    client = Played(session(*postgres(b"SCRAM-SHA-256", FIRST, *recorded_login(SHA_256)[1:])))
    client.send(0)
    client.hear(1, CHALLENGE)
    assert client.send(2).endswith(FINAL)


@pytest.mark.parametrize("envelope", [postgres, imap])
@pytest.mark.parametrize(
    ("in_first", "in_final"),
    [
        ({"client_nonce": b"\xff r=" + b"A" * 5000}, {}),
        ({"client_nonce": b"abc,x=1", "name": b"\0=2"}, {}),
        ({"flag": b"y", "header_end": b"a=admin,"}, {"proof_label": b",x=1,p="}),
    ],
)
def test_the_proof_covers_what_was_really_sent(envelope, in_first, in_final):
    client, start = played(envelope), 2 if envelope is imap else 0
    sent = client.send(start, **in_first)
    flag, authzid, bare = (b64decode(sent) if envelope is imap else sent[23:]).split(b",", 2)
    nonce = in_first.get("client_nonce", b"abc").split(b",")[0] + b"live"
    challenge = b"r=%s,s=c2FsdA==,i=2,d=ext" % nonce
    client.hear(start + 1, envelope(b"", b"", challenge, b"", b"")[start + 1][1:])
    sent = client.send(start + 2, **in_final)
    final, proof = (b64decode(sent) if envelope is imap else sent[5:]).split(b",p=")
    assert final == b"c=%s,r=%s" % (b64encode(b"%s,%s," % (flag, authzid)), nonce) + b",x=1" * len(in_final)
    key = hmac.digest(hashlib.pbkdf2_hmac("sha256", PASSWORD.encode(), b"salt", 2), b"Client Key", "sha256")
    signature = hmac.digest(hashlib.sha256(key).digest(), b",".join((bare, challenge, final)), "sha256")
    assert int.from_bytes(b64decode(proof)) == int.from_bytes(key) ^ int.from_bytes(signature)


def test_logins_that_overlap_are_kept_apart():
    outer, inner = (postgres(b"SCRAM-SHA-256", *recorded_login(SHA_256, nonce=nonce)) for nonce in ("one", "two"))
    client = Played(session(*outer[:2], *inner, *outer[2:]))
    server = new_server(SHA_256)
    server.set_client_first(client.send(0)[23:].decode())
    client.hear(1, server.get_server_first().encode())
    client.send(2)
    client.hear(3, live_talk(postgres)[1][1:])
    server.set_client_final(client.send(6)[5:].decode())
    assert server.get_server_final().startswith("v=")


def test_the_password_is_salted_once():
    signatures._salted.cache_clear()
    for _ in range(2):
        follow(played(imap), live_talk(imap))
    assert signatures._salted.cache_info().misses == 1


@pytest.mark.parametrize("count", [b"0", b"1000001", b"9" * 5000], ids=["none", "many", "long"])
def test_an_iteration_count_out_of_bounds_is_refused(count):
    client = played()
    client.send(0)
    assert "iteration count" in client.hear(1, b"r=abc,s=c2FsdA==,i=" + count).reason
    assert client.send(2).endswith(client.flats[2].recorded[-44:])


@pytest.mark.parametrize("is_late", [False, True])
def test_a_refused_proof_is_a_denial(is_late):
    client = played(imap)
    follow(client, live_talk(imap)[:5])
    if is_late:
        client.send(6)
    verdict = client.hear(7 if is_late else 5, b"a NO\r\n")
    assert verdict.is_denial and "FUZZPROTO_PASSWORD" in verdict.reason


def test_a_refusal_that_was_recorded_too_is_none():
    client = Played(session(*imap(SHA_256.encode(), *recorded_login(SHA_256))[:5], b"<a NO\r\n"))
    follow(client, [*live_talk(imap)[:5], b"<a NO\r\n"])


@pytest.mark.parametrize("password", [PASSWORD, "another"])
def test_the_server_side_convinces_a_client_with_its_password(password):
    server, client = played(side=Side.SERVER), ScramClient([SHA_256], USER, password)
    server.hear(0, client.get_client_first().encode())
    client.set_server_first(server.send(1, iterations=b"5000,x=1")[9:].decode())
    verdict = server.hear(2, client.get_client_final().encode())
    if password == PASSWORD:
        client.set_server_final(server.send(3)[9:].decode())
    assert (verdict is None) == (password == PASSWORD)


def test_only_a_whole_exchange_is_recognised_and_then_it_needs_the_password(monkeypatch):
    monkeypatch.delenv("FUZZPROTO_PASSWORD")
    assert not recognises([b">AUTH PLAIN AGFwcABwdw==\r\n", b"<250 AUTH SCRAM-SHA-1\r\n"])
    assert not recognises([b">" + FIRST, b"<r=other,s=c2FsdA==,i=4096"])
    with pytest.raises(MissingSecret):
        recognises([b">" + FIRST, b"<" + CHALLENGE])


@pytest.mark.slow
@pytest.mark.parametrize("side", Side)
def test_any_bytes_leave_a_message_to_send(side):
    ours = played(side=side)
    pieces = st.sampled_from([FIRST, CHALLENGE, FINAL, b",", b"r=", b",s=A", b",i=1", b"cj0", b'"']) | st.binary(
        max_size=4
    )

    @given(st.lists(pieces).map(b"".join), st.permutations(range(4)))
    def play(data, order):
        for index in order:
            if index % 2 == (side is Side.SERVER):
                assert ours.send(index, **({"name": data} if index == 0 else {"salt": data} if index == 1 else {}))
            else:
                ours.hear(index, data)

    play()
