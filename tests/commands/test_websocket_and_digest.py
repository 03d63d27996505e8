"""The plugins websocket and digest, picked unasked, between real clients and servers."""

import hashlib
import re
import sys
from pathlib import Path

import pytest

import peers
from helpers import TARGETS, fuzz, fuzzproto, refusal
from recorder import recording, run, serving

pytestmark = pytest.mark.usefixtures("network")
ROUTE = ["--listen", "tcp://127.0.0.1:7621", "--target", "tcp://127.0.0.1:7620"]
SERVER, CLIENT = ([sys.executable, str(TARGETS / "chatroom.py"), side, "{port}"] for side in ("server", "client"))


def recorded(server, client, name="talk.pcap"):
    with serving(server, 7620), recording(*ROUTE, "--out", name):
        run(client.replace("{port}", "7621"))
    return name


def guarded_lighttpd(folder, options=""):
    key, name = (hashlib.sha256(text).hexdigest() for text in (b"alice:test:wonderland", b"alice:test"))
    (folder / "users").write_text(f"alice:test:{key}:{name}\n")
    rules = f'"method" => "digest", "algorithm" => "SHA-256", "realm" => "test", "require" => "valid-user"{options}'
    extra = f"""server.modules = ("mod_auth", "mod_authn_file")
        auth.backend = "htdigest"
        auth.backend.htdigest.userfile = "{folder}/users"
        auth.require = ("/" => ({rules}))"""
    return peers.lighttpd(folder, extra=extra)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["talk.pcap", "talk.yaml"])
def test_a_login_and_compressed_fragments_are_played_to_either_side(name):
    recorded(SERVER, " ".join(CLIENT), name)
    played = fuzzproto("replay", name, "--", *SERVER, status=0).stdout
    assert played.count("went as recorded") == 2 and '{"heard": "good morning to you all"}' in played
    served = fuzzproto("replay", name, "--listen", "tcp://127.0.0.1:{port}", "--", *CLIENT, status=0).stdout
    assert '| {"heard": "good morning to you all"}' in served


@pytest.mark.slow
def test_mutated_messages_reach_tornados_handler():
    fuzz(recorded(SERVER, " ".join(CLIENT)), "--flow", 2, "--cases", 1000, "--", *SERVER, status=0, timeout=200)
    heard = set(Path("heard").read_text().splitlines())
    print(f"{len(heard)} distinct messages reached the handler in 1,000 cases")
    assert len(heard) > 40 and max(map(len, heard)) > 200


@pytest.mark.slow
@pytest.mark.parametrize("options", ["", ', "userhash" => "enable"'], ids=["plain", "userhash"])
def test_curl_logs_in_to_lighttpd_for_each_url(options, tmp_path, monkeypatch):
    peer, url = guarded_lighttpd(tmp_path, options), "http://127.0.0.1:{port}/notes.txt"
    capture = recorded(peer.command, f"curl -sf --noproxy * --digest -u alice:wonderland {url} {url}?again")
    assert (b"userhash=true" in Path(capture).read_bytes()) == bool(options)
    if options:
        monkeypatch.setenv("FUZZPROTO_USER", "alice")
    monkeypatch.setenv("FUZZPROTO_PASSWORD", "wonderland")
    played = fuzzproto("replay", capture, *peer.arguments(), status=0).stdout
    assert len(re.findall(r'<- leg \d+ +"HTTP/1.1 200', played)) == 2


@pytest.mark.slow
def test_a_missing_or_wrong_password_is_named(tmp_path, monkeypatch):
    peer = guarded_lighttpd(tmp_path)
    capture = recorded(peer.command, "curl -sf --noproxy * --digest -u alice:wonderland http://127.0.0.1:{port}/")
    assert "put it in FUZZPROTO_PASSWORD" in refusal("fuzz", capture, *peer.arguments())
    monkeypatch.setenv("FUZZPROTO_PASSWORD", "guess")
    result = fuzz(capture, "--cases", 50, *peer.arguments(), status=3)
    assert "the login was refused; check the password in FUZZPROTO_PASSWORD" in " ".join(result["warnings"])
