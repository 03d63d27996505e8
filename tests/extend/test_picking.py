"""How installed plugins are picked for a recording."""

import json
import sys
from pathlib import Path

import pytest

import fuzzproto as api
import peers
from fuzzproto.api.inputs import InputOptions, Service, read_input
from fuzzproto.api.plugin_choice import options_by_service
from fuzzproto.api.seeds import load_chosen, load_seeds
from fuzzproto.capture.write import PcapConversation, PcapFile
from fuzzproto.config.settings import Settings
from fuzzproto.extend import secrets
from fuzzproto.extend.registry import Extensions
from fuzzproto.infer.layouts.conversations import model_sessions
from fuzzproto.session.dump import dump_sessions
from fuzzproto.session.load import load_sessions
from fuzzproto.session.model import Side, TransportType, walk
from fuzzproto.store.reader import read_run
from helpers import TARGETS, flow, fuzzproto, refusal
from recorder import recording, run, serving

pytestmark = pytest.mark.usefixtures("network")
CHATTER = [sys.executable, str(TARGETS / "chatter.py")]
SIGNATURE = b'Authorization: Digest username="u", realm="r", nonce="n", uri="/", response="0a"\r\n'
UPGRADE = (
    b"GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
    b"Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n"
)
CHAT = (
    b">" + UPGRADE + b"\r\n",
    b"<HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nSec-WebSocket-Accept: old\r\n\r\n",
    b">\x81\x82\0\0\0\0{}",
    b'<\x81\x15{"status": "welcome"}',
)
PAGE = (b">GET / HTTP/1.1\r\n\r\n", b"<HTTP/1.1 204 No Content\r\n\r\n")
LOGIN = (b">GET / HTTP/1.1\r\n" + SIGNATURE + b"\r\n", PAGE[1])


@pytest.fixture(autouse=True)
def no_secrets(monkeypatch):
    monkeypatch.setattr(secrets, "_known", {})
    for name in ("PASSWORD", "DIGEST_PASSWORD"):
        monkeypatch.delenv(f"FUZZPROTO_{name}", raising=False)


def capture(*connections):
    """Each connection is its server's port and its messages."""
    with Path("talk.pcap").open("wb") as stream:
        file = PcapFile(stream)
        for number, (port, messages) in enumerate(connections):
            conversation = PcapConversation(file, TransportType.TCP, ("10.0.0.1", 40000 + number), ("10.0.0.2", port))
            for turn in flow(*messages).turns:
                conversation.send(turn.sender, turn.data)
            conversation.close()
    return "talk.pcap"


def picked(name, side=Side.CLIENT, **settings):
    """The plugins of each service, by its port, and the notes."""
    options, notes = InputOptions.of(Settings(**settings), side), []
    services = options_by_service(read_input(name, notes.append, options), options, notes.append)
    return {service.port: own.extensions.given for service, own in services.items()}, notes


def test_a_plugin_is_picked_and_named_once_for_the_whole_service():
    notes = []
    sessions = load_seeds([capture((80, PAGE), (80, CHAT), (80, CHAT))], InputOptions(), notes.append).sessions
    assert {session.plugins for session in sessions} == {("websocket",)}
    (note,) = notes
    assert "needs the plugin websocket" in note and "--no-auto-plugin" in note


def test_a_login_comes_before_the_plugin_that_frames_it():
    name = capture((80, (b">" + UPGRADE + SIGNATURE + b"\r\n", *CHAT[1:])))
    assert picked(name)[0] == {"80": ("digest", "websocket")}
    assert picked(name, Side.SERVER)[0] == {"80": ("websocket",)}


def test_a_secret_is_needed_only_to_play(monkeypatch):
    name = capture((80, LOGIN))
    with pytest.raises(api.JobError, match=r"plugin digest.*FUZZPROTO_PASSWORD.*--no-auto-plugin"):
        api.fuzz(name, ["true", "{port}"], cases=1)
    assert [session.plugins for session in load_chosen(name, InputOptions(dissect=False), print)] == [("digest",)]
    monkeypatch.setenv("FUZZPROTO_PASSWORD", "wonderland")
    assert load_seeds([name], InputOptions(dissect=False), print).sessions[0].plugins == ("digest",)


@pytest.mark.slow
def test_the_commands_name_a_missing_secret_when_they_need_it():
    name = capture((80, LOGIN))
    assert "put it in FUZZPROTO_PASSWORD" in refusal("fuzz", name, "--out", "run", "--", "true", "{port}")
    assert not Path("run").exists()
    shown = fuzzproto("show", name, status=0)
    assert "(response): computed by a plugin" in shown.stdout and shown.stderr.count("needs the plugin digest") == 1
    assert "plugins:" not in fuzzproto("import", name, "--no-auto-plugin", "--out", "-", status=0).stdout
    fuzzproto("import", name, "--out", "login.yaml", status=0)
    assert "put it in FUZZPROTO_PASSWORD" in refusal("replay", "login.yaml", *peers.lighttpd(Path.cwd()).arguments())


@pytest.mark.parametrize("settings", [{"plugin": ("hmac-trailer",)}, {"no_auto_plugin": True}, {"no_dissect": True}])
def test_nothing_is_picked_against_the_users_word(settings):
    assert picked(capture((80, CHAT), (80, LOGIN)), **settings) == ({"80": settings.get("plugin", ())}, [])


def test_a_file_with_only_a_model_does_not_stop_the_picking():
    Path("own.py").write_text("import fuzzproto\nclass Own(fuzzproto.Model): pass\n")
    assert picked(capture((80, CHAT)), plugin=("own.py",))[0] == {"80": ("websocket", "own.py")}


def test_each_service_gets_its_own_plugins():
    name = capture((80, PAGE), (81, CHAT), (82, LOGIN))
    assert picked(name)[0] == {"80": (), "81": ("websocket",), "82": ("digest",)}
    (session,) = load_seeds([name], InputOptions(service=Service("80", None), dissect=False), pytest.fail).sessions
    assert session.plugins == ()


def test_a_session_file_is_taken_as_it_is():
    sessions = load_chosen(capture((80, CHAT)), InputOptions(dissect=False, picks_plugins=False), print)
    Path("raw.yaml").write_text(dump_sessions(sessions))
    assert picked("raw.yaml") == ({"80": ()}, [])


def test_a_session_file_that_was_made_for_the_client_can_be_served():
    Path("chat.yaml").write_text(dump_sessions(load_chosen(capture((80, CHAT)), InputOptions(), print)))
    (session,) = load_seeds(["chat.yaml"], InputOptions(side=Side.SERVER), print).sessions
    assert any(token.wrapped for token in walk(session.legs[3].tokens))


def test_nothing_is_picked_for_other_protocols():
    for path in sorted(peers.CAPTURES.glob("*.pcap")):
        assert not any(picked(str(path))[0].values()), path
    for name, side in [("ftp", Side.CLIENT), ("http", Side.CLIENT), ("http", Side.SERVER)]:
        legs = (session.legs for session in model_sessions(Extensions().model(name), side))
        talks = ([(b">" if leg.sender is Side.CLIENT else b"<") + leg.data for leg in own] for own in legs)
        assert picked(capture(*((80, talk) for talk in talks)), side)[0] == {"80": ()}, name


@pytest.mark.slow
def test_the_python_api_picks(caplog):
    name, server = capture((80, CHAT)), [*CHATTER, "server", "{port}"]
    api.fuzz(name, server, cases=5, out="picked")
    assert read_run(Path("picked")).sessions[0].plugins == ("websocket",) and "plugin websocket" in caplog.text
    api.fuzz(name, server, cases=5, out="raw", no_auto_plugin=True)
    assert read_run(Path("raw")).sessions[0].plugins == ()


@pytest.mark.slow
@pytest.mark.parametrize(("keys", "plugins"), [({}, ("websocket",)), ({"no-auto-plugin": True}, ())])
def test_a_campaign_picks(keys, plugins):
    command = " ".join([*CHATTER, "server", "{port}"])
    settings = {"version": 1, "inputs": capture((80, CHAT)), "command": command, "time": 3, "engines": ["guided"]}
    Path("team.yaml").write_text(json.dumps(settings | keys))
    fuzzproto("campaign", "team.yaml", "--out", "run", timeout=200)
    assert read_run(Path("run")).sessions[0].plugins == plugins


@pytest.mark.slow
@pytest.mark.parametrize(("flags", "plugins"), [([], ("websocket",)), (["--no-auto-plugin"], ())])
def test_record_picks_for_a_session_file(flags, plugins):
    with (
        serving([*CHATTER, "server", "{port}"], 7630),
        recording("--interface", "lo", "--filter", "port 7630", *flags, "--out", "chat.yaml") as shown,
    ):
        run(" ".join([*CHATTER, "client", "7630"]))
    (session,) = load_sessions(Path("chat.yaml").read_bytes(), "chat.yaml")
    assert session.plugins == plugins and ("plugin websocket" in shown[0]) == bool(plugins)
    assert (b"alice" in session.legs[2].data) == bool(plugins)
