"""The model and the plugin against strongSwan's charon."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

import peers
from helpers import eventually, fuzz, fuzzproto, refusal

pytestmark = pytest.mark.usefixtures("network")
SUITES = {"aes128-sha256": "AES_CBC-128/HMAC_SHA2_256_128", "aes128gcm16-prfsha256": "AES_GCM_16-128"}
GROUPS = {"modp2048": "MODP_2048", "ecp256": "ECP_256", "curve25519": "CURVE_25519"}


@pytest.fixture(autouse=True)
def psk(monkeypatch):
    monkeypatch.setenv("FUZZPROTO_IKE_PSK", peers.IKE_PSK)


@pytest.fixture
def established(background, tmp_path):
    """Replays the first conversation against a running charon, and returns its SAs as swanctl lists them."""

    def swanctl(action):
        environment = {**os.environ, "STRONGSWAN_CONF": str(tmp_path / "strongswan.conf")}
        return subprocess.run(["swanctl", action], env=environment, capture_output=True, text=True).stdout

    def play(proposal, port=500, before=lambda: None, **settings):
        background(*peers.charon(tmp_path, proposal, **settings).command)
        eventually(lambda: "fuzz" in swanctl("--list-conns"))
        before()
        fuzzproto("replay", "ikev2", "--flow", 1, "--target", f"udp://127.0.0.1:{port}", status=0)
        return swanctl("--list-sas")

    return play


@pytest.mark.parametrize("cipher", SUITES)
@pytest.mark.parametrize("group", GROUPS)
def test_each_group_and_cipher_establishes_an_sa(established, cipher, group):
    listed = established(f"{cipher}-{group}")
    assert "ESTABLISHED" in listed and SUITES[cipher] in listed and GROUPS[group] in listed


def test_port_4500_a_longer_mac_a_key_from_a_file_and_another_identity(established, monkeypatch):
    Path("psk").write_text(peers.IKE_PSK + "\r\n", "utf-8-sig")
    monkeypatch.setenv("FUZZPROTO_IKE_PSK", "not this one")
    monkeypatch.setenv("FUZZPROTO_IKE_PSK_FILE", "psk")
    monkeypatch.setenv("FUZZPROTO_IKE_ID", "alice@example.test")
    listed = established("aes256-sha512-ecp256", port=4500)
    assert "ESTABLISHED" in listed and "HMAC_SHA2_512_256" in listed and "alice@example.test" in listed
    assert "[4500]" in listed


@pytest.mark.slow
def test_a_cookie_is_answered_even_before_another_group_is_asked_for(established):
    def leave_one_half_open():
        fuzzproto("replay", peers.CAPTURES / "ikev2.pcap", "--target", "udp://127.0.0.1:500", "--timeout", 0.1)

    proposals = "aes128-sha256-curve25519, aes128-sha256-ecp256"
    assert "ESTABLISHED" in established(proposals, before=leave_one_half_open, settings="cookie_threshold = 1")
    assert "N(COOKIE) SA KE No" in Path("charon.log").read_text()


@pytest.mark.slow
def test_every_conversation_is_well_formed_to_charon_and_tshark(tmp_path):
    target = peers.charon(tmp_path, "aes128gcm16-prfsha256-ecp256").arguments()
    assert fuzzproto("replay", "ikev2", *target, status=0).stdout.count("went as recorded") == 6
    assert "fail" not in " ".join(line for line in Path("charon.log").read_text().splitlines() if "[ENC]" in line)
    fuzz("ikev2", "--strategy", "library", "--weight", "all=0", "--weight", "drop-leg=1", "--transcripts", *target)
    fuzzproto("analyze", "run", "--pcap", "sent.pcap")
    shown = subprocess.run(["tshark", "-n", "-r", "sent.pcap"], capture_output=True, text=True).stdout
    assert "CREATE_CHILD_SA" in shown and "Malformed" not in shown


@pytest.mark.slow
@pytest.mark.parametrize(("childless", "asking"), [("never", 6), ("allow", 1)])
def test_a_child_sa_is_asked_for_if_the_responder_needs_one(childless, asking, tmp_path):
    target = peers.charon(tmp_path, childless=childless).arguments()
    assert fuzzproto("replay", "ikev2", *target, status=0).stdout.count("went as recorded") == 6
    log = Path("charon.log").read_text()
    assert len(re.findall(r"parsed IKE_AUTH request 1 \[.* SA TSi TSr \]", log)) == asking
    assert log.count("parsed CREATE_CHILD_SA request") == log.count("generating CREATE_CHILD_SA response") == 3
    asked = log.partition("parsed CREATE_CHILD_SA request")[2].partition("generating CREATE_CHILD_SA response")[0]
    assert "selected proposal: ESP" in asked and "rekeyed between" in log


@pytest.mark.slow
def test_mutated_payloads_are_decrypted_and_refused_by_the_parser(tmp_path):
    result = fuzz("ikev2", "--cases", 400, *peers.charon(tmp_path).arguments(), status=0)
    assert result["unconfirmed"] == [] and all(row["outcomes"]["succeeded"] for row in result["legs"][1:3])
    log = Path("charon.log").read_text(errors="replace")
    assert log.count("could not decrypt payloads") - log.count("integrity check failed") > 50
    assert peers.IKE_PSK.encode() not in Path("run/run.db").read_bytes()


@pytest.mark.slow
def test_mistakes_are_named(tmp_path, monkeypatch):
    target = peers.charon(tmp_path).arguments()
    assert (
        "give 'ikev2' as the input"
        in fuzzproto("replay", peers.CAPTURES / "ikev2.pcap", "--timeout", 0.1, *target).stdout
    )
    assert "no conversations" in refusal("serve", "ikev2")
    monkeypatch.setenv("FUZZPROTO_IKE_PSK", "wrong")
    assert (
        "AUTHENTICATION_FAILED" in fuzzproto("replay", "ikev2", "--flow", 1, "--timeout", 0.1, *target, status=1).stdout
    )
    monkeypatch.delenv("FUZZPROTO_IKE_PSK")
    assert "put it in FUZZPROTO_IKE_PSK" in refusal("replay", "ikev2", *target)
    tokens = json.loads(fuzzproto("show", "ikev2", "--json").stdout)["sessions"][0]["legs"][2]["tokens"]
    assert {"name": "authentication", "derived": "computed by a plugin"}.items() <= tokens[-10].items()
