import hmac
import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import peers
from helpers import TARGETS, eventually, fuzz, fuzzproto, is_listening, refusal, report, serve, session_file

pytestmark = pytest.mark.usefixtures("network")
KEY = "sesame street"
SEALED = ["--", sys.executable, "-I", "-S", TARGETS / "sealed.py", "{port}"]
CHATTER = [sys.executable, str(TARGETS / "chatter.py")]


def sealed(text):
    head = (len(text) + 32).to_bytes(2) + text
    return b">" + head + hmac.digest(KEY.encode(), head, "sha256")


@pytest.fixture
def talk(monkeypatch):
    monkeypatch.setenv("FUZZPROTO_HMAC_KEY", KEY)
    return session_file(sealed(b"open door"), b"<yes\n", sealed(b"close the window"), b"<yes\n")


def recorded(background, server, client):
    """Both commands have {port} in them."""
    background(
        *(word.replace("{port}", "7601") for word in server), env={"FUZZPROTO_PORT": "7601", "PATH": "/usr/sbin"}
    )
    recorder = background(
        "fuzzproto",
        "record",
        "--listen",
        "tcp://127.0.0.1:7600",
        "--target",
        "tcp://127.0.0.1:7601",
        "--out",
        "talk.pcap",
    )
    eventually(lambda: is_listening(7600) and is_listening(7601))
    subprocess.run([word.replace("{port}", "7600") for word in client], check=True)
    recorder.send_signal(signal.SIGINT)
    assert recorder.wait(20) == 0
    return "talk.pcap"


@pytest.mark.slow
def test_a_fault_behind_a_mac_is_found_reduced_and_reproduced(talk):
    assert fuzz(talk, "--cases", 60, *SEALED, status=0)["findings"] == []
    Path("run").rename("blind")
    (finding,) = fuzz(talk, "--plugin", "hmac-trailer", "--findings", 1, "--cases", 60, *SEALED, status=1)["findings"]
    assert "crashes from" in finding["cause"] and "the key was [secret]" in finding["output"]
    assert not any(KEY.encode() in path.read_bytes() for path in Path("run").rglob("*") if path.is_file())
    assert not Path("run/findings/1/repro.py").exists()
    assert "--plugin hmac-trailer" in Path("run/findings/1/report.md").read_text()
    fuzzproto("repro", "run", *SEALED, status=1)
    assert "died" in fuzzproto("replay", "run/findings/1/session.yaml", *SEALED, status=1).stdout


def test_the_guide_works_word_for_word():
    """Each block of the guide that names a file is saved, and each block of commands is run."""
    walk_through = (Path(__file__).parents[2] / "docs/how-to/write-a-plugin.md").read_text()
    for name, code in re.findall(r"`(\w+\.py)`:\n\n```python\n(.*?)```", walk_through, re.DOTALL):
        Path(name).write_text(code)
    script = "".join(re.findall(r"```sh\n(.*?)```", walk_through, re.DOTALL))
    done = subprocess.run(["sh", "-c", script], capture_output=True, text=True, timeout=100)
    for expected in re.findall(r"```text\n(.*?)```", walk_through, re.DOTALL):
        assert all(line in done.stdout for line in expected.splitlines()), done.stdout + done.stderr
    result = report()
    assert len(result["findings"]) == 1 and "shouting" in [row["name"] for row in result["heuristics"]]
    assert "needs the plugin" in refusal("repro", "run", "--", "true", "{port}")
    assert any('replaced by "NOTE"' in fuzzproto("report", "run", "--case", number).stdout for number in (2, 3, 4))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("def sending(self, leg):\n        return bytes(leg) * (1 // 0)", "line 4: ZeroDivisionError"),
        ("def sending(self, leg):\n        return leg['absent']", "line 4: KeyError"),
        ("def sending(self, leg):\n        bytes(leg)", "line 3: sending must return bytes, not NoneType"),
        ("def sending(self):\n        pass", "line 3: TypeError"),
        ("def fields(self, message):\n        return {'mac': 32}", "line 3: it must return a mapping"),
        ("def heuristics(self, name, value):\n        return {'odd': ['text']}", "line 3: it must return a mapping"),
        ("def sending(self, leg)\n        pass", "line 3: SyntaxError"),
        ("def sending(self, leg):\n        raise SystemExit('no key')", "line 4: SystemExit: no key"),
        ("def fields(self, message):\n        return {'a': slice(2), 'b': slice(1, 3)}", "line 3: 'a' and 'b' overlap"),
        ("import absent_module", "line 3: ModuleNotFoundError"),
    ],
)
def test_a_broken_plugin_is_named_with_its_line(talk, body, message):
    Path("broken.py").write_text(f"from fuzzproto import Plugin\nclass Broken(Plugin):\n    {body}\n")
    assert f"broken.py, {message}" in refusal("fuzz", talk, "--plugin", "broken.py", "--cases", 5, *SEALED)


def test_a_plugin_can_report_a_finding(talk):
    code = "from fuzzproto import Plugin\nclass Strict(Plugin):\n    def received(self, message):\n"
    Path("strict.py").write_text(code + "        if b'no' in message: self.report_finding('says no', repr(message))\n")
    finding = fuzz(talk, "--plugin", "strict.py", "--findings", 1, "--cases", 60, *SEALED, status=1)["findings"][0]
    assert finding["kind"] == "error" and finding["signature"].startswith("says no") and "no" in finding["evidence"]
    fuzzproto("repro", "run", "--plugin", "strict.py", *SEALED, status=1)


def test_a_plugin_that_fails_during_a_run_is_no_finding(talk):
    code = "from fuzzproto import Plugin\nclass Picky(Plugin):\n    def sending(self, leg):\n"
    Path("picky.py").write_text(code + "        assert b'%n' not in bytes(leg)\n        return bytes(leg)\n")
    assert "picky.py, line 4: AssertionError" in refusal(
        "fuzz", talk, "--plugin", "picky.py", "--seed", 1, "--out", "run", *SEALED
    )
    result = report()
    assert (result["ended"], result["findings"], result["unconfirmed"]) == ("plugin-failed", [], [])
    Path("picky.py").write_text(code + "        return bytes(leg)\n")
    assert fuzz("--resume", "--plugin", "picky.py", "--cases", 80, *SEALED, status=0)["cases"] == 80


@pytest.mark.parametrize(("cases", "paths"), [(300, 0), (2500, 5)])
@pytest.mark.slow
def test_digest_logs_in_to_lighttpd_under_fuzzing(cases, paths, background, tmp_path, monkeypatch):
    Path("users").write_text("alice:wonderland\n")
    rules = '"method" => "digest", "algorithm" => "SHA-256", "realm" => "test", "require" => "valid-user"'
    extra = f"""server.modules = ("mod_auth", "mod_authn_file", "mod_accesslog")
        accesslog.filename = "{tmp_path}/access"
        accesslog.format = "%u %s %r"
        auth.backend = "plain"
        auth.backend.plain.userfile = "{tmp_path}/users"
        auth.require = ("/" => ({rules}))"""
    peer = peers.lighttpd(tmp_path, extra=extra)
    curl = ["curl", "-sf", "--digest", "-u", "alice:wonderland", "http://127.0.0.1:{port}/notes.txt"]
    capture = recorded(background, peer.command, curl)
    monkeypatch.setenv("FUZZPROTO_DIGEST_PASSWORD", "guess")
    assert "login was refused" in fuzzproto("replay", capture, "--plugin", "digest", *peer.arguments(), status=1).stdout
    monkeypatch.setenv("FUZZPROTO_DIGEST_PASSWORD", "wonderland")
    result = fuzz(capture, "--plugin", "digest", "--cases", cases, "--timeout", 0.02, *peer.arguments(), status=0)
    assert result["legs"][1]["outcomes"]["succeeded"] > cases / 25
    # A mutated path got past the login, which only a new response can do.
    assert len(set(re.findall(r"^alice 404 .*", Path("access").read_text(errors="replace"), re.MULTILINE))) > paths


@pytest.mark.slow
def test_websocket_talks_to_a_real_server_and_client(background):
    capture = recorded(background, [*CHATTER, "server", "{port}"], [*CHATTER, "client", "{port}"])
    server, plugin = ["--", *CHATTER, "server", "{port}"], ["--plugin", "websocket"]
    shown = json.loads(fuzzproto("show", capture, *plugin, "--json").stdout)["sessions"][0]["legs"][2]
    assert b'"alice"' in bytes.fromhex(shown["hex"]) and "length" in [token["kind"] for token in shown["tokens"]]
    assert "welcome" in fuzzproto("replay", capture, *plugin, *server, status=0).stdout
    listening = ["--listen", "tcp://127.0.0.1:{port}", "--", *CHATTER, "client", "{port}"]
    assert fuzzproto("replay", capture, *plugin, *listening, status=0).stdout.count('| {"status": "welcome"}') == 2


@pytest.mark.slow
def test_a_fault_inside_a_masked_frame_is_found_and_reduced(background):
    capture = recorded(background, [*CHATTER, "server", "{port}"], [*CHATTER, "client", "{port}"])
    server, plugin = ["--", *CHATTER, "server", "{port}"], ["--plugin", "websocket"]
    only = ["--strategy", "library", "--weight", "all=0", "--weight", "long-run=1"]
    fuzz(capture, *plugin, *only, "--findings", 1, *server, status=1)
    fuzzproto("triage", "run", *server)  # on a slow machine the run has left some of it
    (finding,) = report()["findings"]
    assert '"alice": crashes from 201 bytes' in finding["cause"]
    assert "died" in fuzzproto("replay", "run/findings/1/session.yaml", *server, status=1).stdout


def test_a_model_in_a_file_serves_fuzzes_and_refines():
    models = (Path(__file__).parents[2] / "docs/how-to/write-a-model.md").read_text()
    Path("ping.py").write_text(re.search(r"```python\n(.*?)```", models, re.DOTALL)[1])
    client = (
        "import socket, sys; s = socket.socket(type=2); s.sendto(b'PG\\7\\7\\2hi', ('127.0.0.1', int(sys.argv[1])))"
    )
    client += "; sys.exit(s.recv(9999)[:4] != b'PG\\7\\7')"
    result = serve("ping", "--plugin", "ping.py", "--cases", 20, "--", sys.executable, "-ISc", client, "{port}")
    assert result["outcomes"]["succeeded"] and result["outcomes"]["rejected"]
    assert "--plugin" in refusal("serve", "--resume", "--out", "run", "--", "true", "{port}")


@pytest.mark.slow
def test_dns_is_served_to_nslookup_and_sent_to_dnsmasq(tmp_path):
    nslookup = ["--", "busybox", "nslookup", "-type=mx", "other.name.test", "127.0.0.1:{port}"]
    words = ["dns", "--flow", 4, "--listen", "udp://127.0.0.1:{port}", *nslookup]
    assert "mail.other.name.test" in fuzzproto("replay", *words, status=0).stdout
    result = fuzz("dns", "--cases", 500, *peers.dnsmasq(tmp_path).arguments(), status=0)
    assert result["unconfirmed"] == [] and all(row["outcomes"]["succeeded"] for row in result["legs"])
