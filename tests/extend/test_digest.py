"""The plugin digest, without a network."""

import hashlib
import re

import pytest
from fuzzproto.plugins.digest import Digest

from fuzzproto.errors import MissingSecret
from fuzzproto.extend import secrets
from fuzzproto.extend.pipeline import PluginPipeline
from fuzzproto.infer.plugin_fields import marked
from fuzzproto.session.edits import WHOLE_LEG, Edit, Repeat
from fuzzproto.session.model import Side, TransportType
from fuzzproto.session.render import FlatMessage
from helpers import session, yaml_session

USUAL = b'username="u", realm="r", nonce="old", uri="/", cnonce="c", nc=00000007, qop=auth, response="0a"'
UNSIGNED = b"GET / HTTP/1.1\r\n\r\n"


@pytest.fixture(autouse=True)
def password(monkeypatch):
    monkeypatch.setattr(secrets, "_known", {})
    monkeypatch.setenv("FUZZPROTO_PASSWORD", "pw")


def request(credentials=USUAL, line=b"GET / HTTP/1.1", header=b"Authorization"):
    return b"%s\r\n%s: Digest %s\r\n\r\n" % (line, header, credentials)


def challenge(nonce, more=b"", header=b"WWW-Authenticate", realm=b"r"):
    return b'HTTP/1.1 401 No\r\n%s: Digest realm="%s", nonce="%s"%s\r\n\r\n' % (header, realm, nonce, more)


def md5(*parts):
    return hashlib.md5(b":".join(parts)).hexdigest().encode()


def value(name, message):
    return re.search(rb'\b%s="?(\w+)' % name, message)[1]


class Client:
    def __init__(self):
        self.pipeline = PluginPipeline([Digest], Side.CLIENT, 80, "seed")

    def send(self, message, *edits):
        recorded = session(b">" + message, transport=TransportType.UDP)
        flat = FlatMessage(marked(recorded, self.pipeline, Side.CLIENT).legs[0])
        return self.pipeline.render(flat, edits, None, 0, None)

    def hear(self, message, *recorded):
        verdict = self.pipeline.read([message], recorded)
        return verdict and (verdict.reason or verdict.word)


def recognises(message, side=Side.CLIENT):
    return PluginPipeline([Digest], side, 80).plugins[0].recognises([("client", message), ("server", challenge(b"n"))])


def test_only_a_client_that_signs_is_recognised():
    assert recognises(request()) and recognises(request(line=b"PLAY rtsp://a/ RTSP/1.0"))
    assert recognises(request(line=b"INVITE sip:a SIP/2.0", header=b"Proxy-Authorization"))
    assert not recognises(request(), Side.SERVER)
    others = (
        UNSIGNED,
        request(line=b"Subject: a mail"),
        request().replace(b"Digest", b"Bearer"),
        request().replace(b"\r\n", b"\r\nContent-Length: 200\r\n\r\n", 1),
        request(USUAL + b", algorithm=AKAv1-MD5"),
        request(USUAL.replace(b'"0a"', b'""')),
    )
    assert not any(map(recognises, others))


def test_a_missing_secret_is_named(monkeypatch):
    with pytest.raises(MissingSecret, match="FUZZPROTO_USER,"):
        recognises(request(USUAL + b", userhash=true"))
    monkeypatch.setattr(secrets, "_known", {})
    monkeypatch.delenv("FUZZPROTO_PASSWORD")
    with pytest.raises(MissingSecret, match="FUZZPROTO_PASSWORD,"):
        recognises(request())


def test_the_older_variable_wins(monkeypatch):
    monkeypatch.setenv("FUZZPROTO_DIGEST_PASSWORD", "older")
    client = Client()
    client.hear(challenge(b"n"))
    wanted = md5(md5(b"u:r:older"), b"n:00000001:c:auth", md5(b"GET:/"))
    assert value(b"response", client.send(request())) == wanted
    assert client.hear(challenge(b"m")).endswith("FUZZPROTO_DIGEST_PASSWORD")


@pytest.mark.parametrize("name", [b'username="0123", userhash=true', b"username*=UTF-8''J%C3%A4s%C3%B8n%20Doe"])
def test_a_hashed_or_extended_name_is_signed_as_the_real_one(name, monkeypatch):
    monkeypatch.setenv("FUZZPROTO_USER", user := "Jäsøn Doe")
    client = Client()
    client.hear(challenge(b"n", realm=b"new"))
    sent = client.send(request(USUAL.replace(b'username="u"', name)))
    assert value(b"response", sent) == md5(md5(user.encode(), b"new:pw"), b"n:00000001:c:auth", md5(b"GET:/"))
    assert name in sent or value(b"username", sent) == md5(user.encode(), b"new")


def test_nc_counts_the_requests_that_were_sent_with_each_nonce():
    client = Client()

    def counted():
        return int(value(b"nc", client.send(request())), 16)

    client.hear(challenge(b"n"))
    assert [counted() for _ in range(11)] == list(range(1, 12))
    client.send(UNSIGNED)
    client.send(request(), Edit(WHOLE_LEG, Repeat(0)))
    assert counted() == 12
    assert client.hear(challenge(b"n", b", stale=true")) == "resend" and counted() == 13
    assert client.hear(challenge(b"m", b", stale=true")) == "resend" and counted() == 1
    client.hear(b'HTTP/1.1 200 OK\r\nAuthentication-Info: nextnonce="next"\r\n\r\n')
    assert b'nonce="next", uri="/", cnonce="c", nc=00000001' in client.send(request())


def test_a_stored_session_without_an_nc_token_signs_its_recorded_count():
    head = request().split(b"0a")[0].hex()
    tokens = f"{{blob: '{head}'}}, {{name: response, computed: true, string: x}}, {{string: '\"'}}"
    flat = FlatMessage(yaml_session(("client", tokens)).legs[0])
    sent = Client().pipeline.render(flat, (), None, 0, None)
    assert value(b"response", sent) == md5(md5(b"u:r:pw"), b"old:00000007:c:auth", md5(b"GET:/"))


def test_the_password_is_blamed_only_for_a_new_nonce():
    client = Client()
    for nonce in (b"a", b"b"):  # as curl does for each URL
        client.send(UNSIGNED)
        assert client.hear(challenge(nonce)) is None
        client.send(request())
    assert client.hear(challenge(b"c"), challenge(b"recorded")) is None
    client.send(request())
    client.send(request())
    assert client.hear(challenge(b"d")) == "resend"  # the server takes each nonce once
    client.send(request())
    assert client.hear(challenge(b"e")) == "the login was refused; check the password in FUZZPROTO_PASSWORD"


def test_a_sip_request_answers_its_proxy_and_its_server():
    client, credentials = Client(), USUAL.replace(b'uri="/"', b'\r\n uri="sip:other"')
    client.hear(challenge(b"far") + challenge(b"near", header=b"Proxy-Authenticate"))
    line = b"INVITE sip:bob SIP/2.0\r\nProxy-Authorization: Digest " + credentials
    sent = client.send(b"ACK sip:bob SIP/2.0\r\n\r\n" + request(credentials, line))
    wanted = [md5(md5(b"u:r:pw"), nonce, b"00000001:c:auth", md5(b"INVITE:sip:other")) for nonce in (b"near", b"far")]
    assert re.findall(rb'response="(\w+)', sent) == wanted
    assert "check the password" in client.hear(b"SIP/2.0 403 Forbidden\r\n\r\n")
    assert value(b"response", client.send(request(credentials, b"ACK sip:bob SIP/2.0"))) == wanted[1]


def test_a_sip_request_is_sent_again_as_a_new_transaction():
    client, message = Client(), request(line=b"REGISTER sip:a SIP/2.0\r\nVia: SIP/2.0/UDP a;branch=z9hG4bK1")
    assert value(b"branch", client.send(message)) == b"z9hG4bK1" and client.hear(challenge(b"n")) == "resend"
    assert value(b"branch", client.send(message)) != b"z9hG4bK1"


def test_auth_int_covers_the_body():
    sent = Client().send(request(USUAL.replace(b"=auth", b"=auth-int")) + b"body")
    assert value(b"response", sent) == md5(md5(b"u:r:pw"), b"old:00000001:c:auth-int", md5(b"GET:/", md5(b"body")))
