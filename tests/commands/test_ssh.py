"""The model and the plugin against Dropbear, asyncssh and OpenSSH."""

import re
import shutil
from pathlib import Path

import pytest

from fuzzproto.mutate.heuristics import HEURISTICS
from fuzzproto.mutate.heuristics.base import LegHeuristic
from helpers import fixed, fuzz, fuzzproto, refusal, report, session_file, slow
from ssh_peers import PASSWORD, USER, asyncssh, dropbear, key_pair, openssh

pytestmark = pytest.mark.usefixtures("network")
LAST_LOGIN_LEG = 12


@pytest.fixture(autouse=True)
def login(monkeypatch):
    monkeypatch.setenv("FUZZPROTO_USER", USER)
    monkeypatch.setenv("FUZZPROTO_PASSWORD", PASSWORD)


@pytest.fixture
def use_key(monkeypatch, tmp_path):
    return lambda *kind: monkeypatch.setenv("FUZZPROTO_PRIVATE_KEY_FILE", str(key_pair(tmp_path / "key", *kind)))


def log():
    return Path("logs/log").read_text(errors="replace")


def replayed(peer, *words):
    """The number of conversations that went well."""
    return fuzzproto("replay", "ssh", *words, *peer.arguments(), status=0).stdout.count("went as recorded")


def stored():
    return b"".join(path.read_bytes() for path in Path("run").rglob("*") if path.is_file())


@pytest.mark.parametrize("server", [dropbear, asyncssh, *slow(openssh)])
def test_every_conversation_succeeds_with_both_ciphers(server, use_key, tmp_path):
    use_key()
    assert replayed(server(tmp_path)) == 7
    assert len(re.findall(r"auth succeeded|Auth for user \S+ succeeded|Accepted p", log())) == 6
    assert server is dropbear or all(re.search(f"(alg|cipher): {name}", log()) for name in ("chacha20", "aes128-ctr"))


@pytest.mark.slow
@pytest.mark.parametrize("server", [dropbear, asyncssh, openssh])
@pytest.mark.parametrize(("host_key", "user_key"), [("rsa", "ecdsa -b 521"), ("ecdsa", "rsa")])
def test_other_host_keys_and_a_login_by_key_alone(server, host_key, user_key, use_key, tmp_path, monkeypatch):
    use_key(*user_key.split())
    monkeypatch.delenv("FUZZPROTO_PASSWORD")
    assert replayed(server(tmp_path, host_key)) == 7


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        "Ciphers aes256-ctr\nMACs hmac-sha2-256-etm@openssh.com\nPubkeyAcceptedAlgorithms rsa-sha2-512,ssh-ed25519",
        "Ciphers chacha20-poly1305@openssh.com\nMACs umac-128@openssh.com\nPermitTTY no\nBanner /etc/group",
    ],
)
def test_a_server_with_few_algorithms(settings, use_key, tmp_path):
    use_key()
    assert replayed(openssh(tmp_path, settings=settings)) == 7


@pytest.mark.slow
@pytest.mark.parametrize("has_password", [True, False])
def test_one_credential_and_a_server_that_offers_little_make_a_complete_run(
    has_password, use_key, tmp_path, monkeypatch
):
    if not has_password:
        use_key()
        monkeypatch.delenv("FUZZPROTO_PASSWORD")
    result = fuzz("ssh", "--cases", 60, *asyncssh(tmp_path, flags="bare").arguments(), status=0)
    assert [warning for warning in result["warnings"] if "the run ended before" not in warning] == []


@pytest.mark.slow
def test_a_wrong_password_makes_the_run_incomplete(tmp_path, monkeypatch):
    monkeypatch.setenv("FUZZPROTO_PASSWORD", "not-this-one")
    result = fuzz("ssh", "--flow", 1, "--cases", 1, *asyncssh(tmp_path).arguments(), status=3)
    assert "wrong user or password; check FUZZPROTO_USER and FUZZPROTO_PASSWORD" in result["warnings"][0]
    assert b"not-this-one" not in stored()


@pytest.mark.slow
def test_other_mistakes_are_named(use_key, tmp_path, monkeypatch):
    target = dropbear(tmp_path).arguments()
    recording = session_file(b">SSH-2.0-old\r\n", b"<SSH-2.0-other\r\n", b">" + bytes(range(64)), b"<" + bytes(64))
    assert "give 'ssh' as the input" in fuzzproto("replay", recording, *target).stdout
    assert "give 'ssh' as the input" in refusal("replay", recording, "--plugin", "ssh", *target)
    use_key()
    assert "wrong user or key" in fuzzproto("replay", "ssh", "--flow", 7, *target, status=1).stdout
    monkeypatch.setenv("FUZZPROTO_PRIVATE_KEY_FILE", "key.pub")
    assert "must name a private key" in refusal("fuzz", "ssh", *target)
    monkeypatch.delenv("FUZZPROTO_PRIVATE_KEY_FILE")
    monkeypatch.delenv("FUZZPROTO_PASSWORD")
    assert "FUZZPROTO_PASSWORD or FUZZPROTO_PRIVATE_KEY_FILE" in refusal("fuzz", "ssh", *target)


@pytest.mark.slow
def test_the_login_goes_on_after_a_changed_version_line_or_kexinit(tmp_path):
    cases = fixed('leg: 1, text: "SSH-2.0-other comment\\n"', 'leg: 4, token: 16, text: "unknown,none"')
    result = fuzz("ssh", "--flow", 1, *cases, *dropbear(tmp_path).arguments(), status=0)
    assert result["outcomes"]["succeeded"] == result["cases"] == 2


@pytest.mark.slow
@pytest.mark.parametrize("may_execute", ["", "yes"])
def test_a_changed_command_arrives_only_if_allowed_and_a_forwarding_never(may_execute, tmp_path, monkeypatch):
    monkeypatch.setenv("FUZZPROTO_SSH_EXEC", may_execute)
    command = b"\x62\0\0\0\0\0\0\0\4exec\1\0\0\0\x0aecho other"
    listen = b"\x50\0\0\0\x0dtcpip-forward\1\0\0\0\x09127.0.0.1\0\0\0\0"
    cases = fixed(*(f'leg: 20, hex: "{payload.hex()}"' for payload in (command, listen)))
    assert fuzz("ssh", "--flow", 3, *cases, *asyncssh(tmp_path, flags="verbose").arguments(), status=0)["cases"] == 2
    assert ("Command: echo other" in log()) == bool(may_execute) and "keepalive" in log() and "tcpip" not in log()


@pytest.mark.slow
def test_a_fault_behind_the_login_is_found_reduced_and_reproduced(tmp_path):
    target = asyncssh(tmp_path, flags="faulty").arguments()
    fuzz("ssh", "--flow", 2, "--findings", 1, "--transcripts", *target, status=1, timeout=600)
    fuzzproto("triage", "run", *target, timeout=600)  # on a slow machine, the run may have left some of it
    (finding,) = report()["findings"]
    assert finding["kind"] == "crash" and finding["reduced"] and finding["cause"].startswith("leg 15, columns")
    assert PASSWORD.encode() not in stored() and USER.encode() not in stored()
    fuzzproto("repro", "run", *target, status=1)
    (mended := tmp_path / "mended").mkdir()
    fuzzproto("repro", "run", *asyncssh(mended).arguments(), status=0)


def payloads_after_login():
    """For each connection in asyncssh's log, what it has decrypted and checked since it accepted the login."""
    connections = {}
    packet = r"(?:Received|Ignored) .* bytes?.*\n((?:  \w{8}: .*\n)+)"
    entry = rf"\[conn=(\d+)[^\]\n]*\] (?:Auth for user \S+ succeeded|{packet})"
    for number, dump in re.findall(entry, log()):
        if not dump:
            connections[number] = set()
        elif number in connections:
            connections[number].add(dump)
    return list(connections.values())


@pytest.mark.slow
@pytest.mark.parametrize("may_execute", ["", "yes"])
def test_most_changed_values_behind_the_login_reach_the_server(may_execute, tmp_path, monkeypatch):
    """The key exchange's messages are new each time, so the conversation that rekeys is left out."""
    monkeypatch.setenv("FUZZPROTO_SSH_EXEC", may_execute)
    target, reached, played = asyncssh(tmp_path, flags="verbose").arguments(), 0, 0
    off = [name for name, each in HEURISTICS.items() if isinstance(each, LegHeuristic)]
    weights = [f"--weight={name}=0" for name in (*off, "packet-length", "packet-padding", "packet-mac")]
    options = [*weights, "--skip-check", "leak"]  # its search plays cases again, which the log would count
    for flow in (1, 2, 3, 4):
        result = fuzz("ssh", "--flow", flow, "--cases", 400, "--strategy", "library", *options, *target, timeout=600)
        played += sum(row["cases"] for row in result["legs"] if row["leg"] > LAST_LOGIN_LEG)
        clean, *others = payloads_after_login()
        reached += sum(not payloads <= clean for payloads in others)
        shutil.rmtree("run")
        Path("logs/log").unlink()
    print(f"{reached} of {played} cases ({reached / played:.0%})")
    assert played > 200 and 0.8 <= reached / played <= 1


@pytest.mark.long
@pytest.mark.parametrize("server", [dropbear, openssh])
def test_a_minute_against_a_sound_server_finds_nothing(server, use_key, tmp_path, monkeypatch):
    use_key()
    monkeypatch.setenv("FUZZPROTO_SSH_EXEC", "yes")  # the command is forced
    result = fuzz("ssh", "--time", 60, *server(tmp_path).arguments(), status=0, timeout=300)
    print(f"{server.__name__}: {result['cases']} cases, {result['warnings']}")
    assert result["findings"] == result["unconfirmed"] == [] and result["cases"] > 100
