"""DTLS in both roles, against libcoap, OpenSSL's own tools and GnuTLS."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from fuzzproto.session.model import TransportType
from helpers import eventually, fixed, fuzz, fuzzproto, is_listening, refusal, serve, session_file
from peers import certificate

pytestmark = pytest.mark.usefixtures("network")
KEY = "sesame-opens"
URL = "dtls://127.0.0.1:{port}"
ECHO = (b">hello there\n", b"<hello there\n")
COAP = (b">\x40\x01\x12\x34\xb4nope", b"<\x60\x84\x12\x34\xffNot Found")
COAP_SERVER = ["--target", "dtls://127.0.0.1:5684", "--", "coap-server-openssl", "-A", "127.0.0.1", "-k", KEY]


@pytest.fixture
def psk(monkeypatch):
    Path("key").write_text(KEY + "\n")
    monkeypatch.setenv("FUZZPROTO_PSK_FILE", "key")
    monkeypatch.setenv("FUZZPROTO_PSK_IDENTITY", "sensor-7")


def datagrams(*messages):
    return session_file(*messages, transport=TransportType.UDP)


def gnutls_echo(folder, port="{port}"):
    pem = certificate(folder, "server")
    return ["gnutls-serv", "--udp", "--echo", "-p", port, "--x509certfile", pem, "--x509keyfile", pem]


def script(*words, python=()):
    done = subprocess.run([sys.executable, *python, "run/findings/1/repro.py", *words], capture_output=True, text=True)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def test_a_plain_recording_is_played_with_a_pre_shared_key(psk):
    result = fuzz(datagrams(*COAP), "--cases", 300, *COAP_SERVER, status=0)
    assert result["outcomes"]["succeeded"] > 20 and not result["unconfirmed"]


def test_a_missing_key_is_named():
    assert "set FUZZPROTO_PSK" in refusal("replay", datagrams(*COAP), *COAP_SERVER)


def test_a_closed_port_is_not_blamed_on_the_key(psk):
    assert "connection refused" in refusal("replay", datagrams(*COAP), *COAP_SERVER[:2])


@pytest.mark.slow
def test_a_wrong_key_is_named(monkeypatch):
    monkeypatch.setenv("FUZZPROTO_PSK", "another")
    assert "check the pre-shared key" in refusal("replay", datagrams(*COAP), *COAP_SERVER, timeout=20)


@pytest.mark.slow
def test_a_certificate_and_the_largest_record(tmp_path):
    cases = fixed("leg: 1, text: x, size: 16384", 'leg: 1, text: "hello there\\n"')
    command = ["--target", URL, "--", *gnutls_echo(tmp_path)]
    assert fuzz(datagrams(*ECHO), *cases, *command, status=0)["outcomes"]["succeeded"] == 2
    assert "too large" in refusal("fuzz", datagrams(*ECHO), *fixed("leg: 1, text: x, size: 16385"), *command)


@pytest.mark.slow
def test_a_finding_is_reproduced_and_holds_no_key(psk):
    command = ["--", "openssl", "s_server", "-dtls1_2", "-nocert", "-psk", KEY.encode().hex()]
    command += ["-accept", "127.0.0.1:{port}", "-quiet"]
    cases = fixed('leg: 1, text: "fine\\n"', 'leg: 1, text: "BOOM\\n"')
    fuzz(datagrams(ECHO[0]), *cases, "--log-pattern", "BOOM", "--target", URL, *command, status=1)
    fuzzproto("repro", "run", "--target", URL, *command, status=1)
    assert script(*command).returncode == 1
    without_library = script(*command, python=["-I", "-S"])
    assert without_library.returncode == 2 and "needs a library" in without_library.stderr
    stored = b"".join(path.read_bytes() for path in Path("run").rglob("*") if path.is_file())
    assert KEY.encode() not in stored and KEY.encode().hex().encode() not in stored


@pytest.mark.parametrize("has_key", [False, True], ids=["certificate", "key"])
@pytest.mark.slow
def test_a_client_is_served(request, tmp_path, has_key):
    client = "echo hello there | openssl s_client -dtls1_2 -quiet -connect 127.0.0.1:{port}"
    if has_key:
        request.getfixturevalue("psk")
        client += f" -psk {KEY.encode().hex()} -psk_identity sensor-7"
    cases, command = fixed('leg: 2, text: "fine\\n"', 'leg: 2, text: "BOOM\\n"'), ["--", "sh", "-c", client]
    serve(datagrams(*ECHO), *cases, "--log-pattern", "BOOM", "--listen", URL, *command, status=1)
    own = [] if has_key else ["--cert", certificate(tmp_path, "own")]
    assert script("dtls://127.0.0.1:5700", *own, *command).returncode == 1


def test_a_client_gets_a_self_signed_certificate():
    client = "echo hello there | socat -t 0.2 - OPENSSL-DTLS-CLIENT:127.0.0.1:{port},verify=0"
    done = fuzzproto("replay", datagrams(*ECHO), "--listen", URL, "--", "sh", "-c", client, status=0)
    assert "hello there" in done.stdout


def test_recording_with_dtls_on_both_sides(psk, background):
    background(*COAP_SERVER[3:])
    words = ["fuzzproto", "record", "--listen", "dtls://127.0.0.1:5690", *COAP_SERVER[:2], "--out", "talk.yaml"]
    recorder = background(*words)
    eventually(lambda: is_listening(5690) and is_listening(5684))
    client = ["coap-client-gnutls", "-B", "5", "-k", KEY, "-u", "sensor-7", "coaps://127.0.0.1:5690/"]
    assert b"libcoap" in subprocess.run(client, capture_output=True).stdout
    recorder.send_signal(signal.SIGINT)
    assert recorder.wait(20) == 0
    fuzzproto("replay", "talk.yaml", *COAP_SERVER[:2], status=0)
