"""The plugin snmpv3 against net-snmp and pysnmp. Each target has another engine id than the recorded one."""

import re
import subprocess
import sys
from itertools import groupby
from pathlib import Path

import pytest

from fuzzproto.capture.write import PcapConversation, PcapFile
from fuzzproto.session.model import Length, Side
from fuzzproto.session.render import FlatMessage
from fuzzproto.store.reader import played_cases, read_run
from helpers import TARGETS, fuzz, fuzzproto, read, refusal, report, slow
from recorder import recording, serving
from snmp_peers import (
    LOCATION,
    PASSWORD,
    PRIVACY_PASSWORD,
    SYSTEM,
    TRAP_ENGINE,
    SnmpUser,
    on_scratch_state,
    snmpd,
    snmptrapd,
)

pytestmark = pytest.mark.usefixtures("network")
BOB = SnmpUser("bob", "SHA", "AES")
USERS = {
    "SHA AES": BOB,
    "none": SnmpUser("guest"),
    **{auth: SnmpUser("ann", auth) for auth in ("MD5", "SHA", "SHA-224", "SHA-256", "SHA-384", "SHA-512")},
    **{f"{auth} AES": SnmpUser("bob", auth, "AES") for auth in ("MD5", "SHA-224", "SHA-256", "SHA-384", "SHA-512")},
    **{f"SHA {priv}": SnmpUser("bob", "SHA", priv) for priv in ("AES-192", "AES-256", "AES-192-C", "AES-256-C")},
    "MD5 AES-256": SnmpUser("bob", "MD5", "AES-256"),
    "SHA-512 AES-256": SnmpUser("bob", "SHA-512", "AES-256"),
}
AGENT = "127.0.0.1:7621"
COLD_START = "1.3.6.1.6.3.1.1.5.1"


@pytest.fixture(autouse=True)
def passwords(monkeypatch):
    monkeypatch.setenv("FUZZPROTO_PASSWORD", PASSWORD)
    monkeypatch.setenv("FUZZPROTO_PRIVACY_PASSWORD", PRIVACY_PASSWORD)


def set_location(user, agent=AGENT):
    return ["snmpset", *user.options(), agent, LOCATION, "s", "server room"]


def recorded(peer, *commands):
    route = ["--listen", peer.url.format(port=7621), "--target", peer.url.format(port=7620)]
    with serving(peer.command, 7620), recording(*route, "--out", "snmp.pcap"):
        for program, *words in commands:
            subprocess.run(on_scratch_state(Path.cwd(), program, "-t", "20", *words), capture_output=True)
    for log in Path().glob("*.log"):
        log.unlink()
    return "snmp.pcap"


def recorded_set(folder, user=BOB):
    return recorded(snmpd(folder, user), set_location(user))


def without_discovery(capture):
    (flow,) = read(Path(capture).read_bytes()).flows
    with Path("later.pcap").open("wb") as file:
        conversation = PcapConversation(PcapFile(file), flow.transport, ("127.0.0.1", 40000), ("127.0.0.1", 161))
        for turn in flow.turns[2:]:
            conversation.send(turn.sender, turn.data)
    return "later.pcap"


def logged(name="snmpd.log"):
    return Path(name).read_text(errors="replace")


def pysnmp_agent(auth="USM_AUTH_HMAC96_SHA", priv="USM_PRIV_CFB128_AES"):
    return ["--isolate", "--", sys.executable, "-W", "ignore", TARGETS / "snmp_agent.py", "{port}", auth, priv]


@pytest.mark.parametrize("name", ["SHA AES", *slow(*list(USERS)[1:])])
def test_each_algorithm_and_level_sets_a_value_with_only_the_secrets_that_it_needs(name, tmp_path, monkeypatch):
    user = USERS[name]
    if not user.priv:
        monkeypatch.delenv("FUZZPROTO_PRIVACY_PASSWORD")
    if not user.auth:
        monkeypatch.delenv("FUZZPROTO_PASSWORD")
    capture = recorded_set(tmp_path, user)
    done = fuzzproto("replay", capture, *snmpd(tmp_path, user, logging="-Dresults").arguments(), status=0)
    assert "plugin snmpv3" in done.stderr and 'STRING: "server room"' in logged()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "auth", "priv"),
    [
        ("SHA AES", "USM_AUTH_HMAC96_SHA", "USM_PRIV_CFB128_AES"),
        ("SHA-512 AES", "USM_AUTH_HMAC384_SHA512", "USM_PRIV_CFB128_AES"),
        ("SHA AES-256", "USM_AUTH_HMAC96_SHA", "USM_PRIV_CFB256_AES_BLUMENTHAL"),
        ("SHA AES-256-C", "USM_AUTH_HMAC96_SHA", "USM_PRIV_CFB256_AES"),
    ],
)
def test_pysnmp_accepts_a_recording_of_net_snmp_even_without_its_discovery(name, auth, priv, tmp_path):
    capture = recorded_set(tmp_path, USERS[name])
    for each in (capture, without_discovery(capture)):
        assert "went as recorded" in fuzzproto("replay", each, *pysnmp_agent(auth, priv), status=0).stdout


@pytest.mark.slow
def test_another_user_over_tcp(tmp_path, monkeypatch):
    capture = recorded(snmpd(tmp_path, BOB, transport="tcp"), set_location(BOB, f"tcp:{AGENT}"))
    target = snmpd(tmp_path, BOB._replace(name="roberta"), logging="-Dresults", transport="tcp").arguments()
    assert "FUZZPROTO_USER replaces" in fuzzproto("replay", capture, *target, status=1).stdout
    monkeypatch.setenv("FUZZPROTO_USER", "roberta")
    fuzzproto("replay", capture, *target, status=0)
    assert 'STRING: "server room"' in logged()


@pytest.mark.slow
def test_several_commands_users_and_versions_and_a_recorded_error(tmp_path):
    users = BOB, USERS["SHA-256"], USERS["none"]
    capture = recorded(
        snmpd(tmp_path, *users),
        ["snmpget", *USERS["none"].options(), AGENT, LOCATION],
        ["snmpwalk", *USERS["SHA-256"].options(), AGENT, SYSTEM],
        ["snmpbulkwalk", *BOB.options(), AGENT, SYSTEM],
        set_location(BOB),
        ["snmpset", *BOB.options(), AGENT, f"{SYSTEM}.1.0", "s", "read only"],
        ["snmpget", *SnmpUser("nobody").options(), AGENT, LOCATION],
        ["snmpset", "-v2c", "-c", "private", AGENT, LOCATION, "s", "attic"],
    )
    target = snmpd(tmp_path, *users, logging="-Dresults").arguments()
    assert fuzzproto("replay", capture, *target, status=0).stdout.count("went as recorded") == 7
    assert 'STRING: "attic"' in logged()
    result = fuzz(capture, "--cases", 200, *target, status=0)
    assert not [each for each in result["warnings"] if "diverges" in each]
    assert "plugin" not in fuzzproto("show", capture, "--flow", 7).stderr


@pytest.mark.slow
@pytest.mark.parametrize("command", [["snmptrap", "-e", TRAP_ENGINE], ["snmpinform"]], ids=["trap", "inform"])
def test_a_receiver_logs_mutated_notifications(command, tmp_path):
    peer = snmptrapd(tmp_path, BOB)
    capture = recorded(peer, [*command, *BOB.options(), AGENT, "1", COLD_START, LOCATION, "s", "server room"])
    fuzz(capture, "--strategy", "library", "--cases", 600, *peer.arguments(), status=0)
    log = logged("snmptrapd.log")
    assert len(set(re.findall(r"\.6\.0 = (.*)", log[len(log) // 2 :]))) > 5


@pytest.mark.slow
@pytest.mark.parametrize("wrong", ["password", "privacy_password"])
@pytest.mark.parametrize("where", ["recording", "target", "target, without discovery"])
def test_a_wrong_password_is_named(wrong, where, tmp_path, monkeypatch):
    capture, user = recorded_set(tmp_path), BOB
    variable = f"FUZZPROTO_{wrong.upper()}"
    if where == "recording":
        monkeypatch.setenv(variable, "another one")
    else:
        user = BOB._replace(**{wrong: "another one"})
    capture = without_discovery(capture) if "discovery" in where else capture
    result = fuzz(capture, "--cases", 10, *snmpd(tmp_path, user).arguments(), status=3)
    assert "could not be tested" in result["warnings"][0] and f"{variable} is wrong" in result["warnings"][0]
    assert set(re.findall(r"FUZZPROTO_\w+", " ".join(result["warnings"]))) == {variable}


@pytest.mark.slow
def test_show_says_why_a_capture_is_not_decrypted(tmp_path, monkeypatch):
    capture = recorded_set(tmp_path)
    assert "server room" in fuzzproto("show", capture, status=0).stdout
    assert "plugin" not in fuzzproto("show", capture, "--side", "server", status=0).stderr
    monkeypatch.setenv("FUZZPROTO_PRIVACY_PASSWORD", "another one")
    shown = fuzzproto("show", capture, status=0)
    assert "leg 4" in shown.stdout and shown.stderr.count("FUZZPROTO_PRIVACY_PASSWORD is wrong") == 1
    monkeypatch.delenv("FUZZPROTO_PRIVACY_PASSWORD")
    for options in ([], ["--plugin", "snmpv3"]):
        shown = fuzzproto("show", capture, *options, status=0)
        assert "leg 4" in shown.stdout and "FUZZPROTO_PRIVACY_PASSWORD" in shown.stderr
        assert "put it in FUZZPROTO_PRIVACY_PASSWORD" in refusal(
            "replay", capture, *options, *snmpd(tmp_path, BOB).arguments()
        )


@pytest.mark.slow
def test_a_fault_behind_the_login_is_found_reduced_and_reproduced(tmp_path):
    capture = recorded_set(tmp_path)
    fuzz(capture, "--findings", 1, "--cases", 3000, *pysnmp_agent(), status=1, timeout=400)
    fuzzproto("triage", "run", *pysnmp_agent(), timeout=400)
    (finding,) = report()["findings"]
    assert finding["kind"] == "crash" and finding["reduced"] and "crashes from" in finding["cause"]
    assert not any(PASSWORD.encode() in path.read_bytes() for path in Path("run").rglob("*") if path.is_file())
    fuzzproto("repro", "run", *pysnmp_agent(), status=1)
    fuzzproto("repro", "run", *snmpd(tmp_path, BOB).arguments(), status=0)


def values_in_pdu(flat):
    """Each token within the contents of one value, with the heading that snmpd logs as it starts to decode that."""
    first = flat.spans[flat.named["context engine id"].id][1] + 3  # behind the context's name
    heads = {at - back for at, leaf in enumerate(flat.leaves) if isinstance(leaf.rule, Length) for back in (0, 1)}
    contents = [set(run) for is_head, run in groupby(range(first, flat.sent), heads.__contains__) if not is_head]
    headings = zip(contents, ("request_id", "error status", "error index", "Name", "Value"), strict=True)
    return {token: name for run, name in headings for token, span in flat.spans.items() if run >= {*range(*span)}}


def log_by_datagram():
    sections = re.split(r"Received \d+ byte packet", logged())[1:]
    rows = (re.findall(r"(?m)^\d{4,}: (.{50})", section.partition("\n\n")[0]) for section in sections)
    return {bytes.fromhex("".join(each)): section for each, section in zip(rows, sections, strict=True)}


@pytest.mark.slow
def test_mutated_values_get_past_authentication_decryption_and_framing(tmp_path, capsys):
    capture, target = recorded_set(tmp_path), snmpd(tmp_path, BOB, logging="-d -V -Ddumph_recv").arguments()
    unrepeated = ("--skip-check", "leak")  # its search plays cases again, which the log would count
    fuzz(
        capture, "--strategy", "library", "--transcripts", "--cases", 3000, *unrepeated, *target, status=0, timeout=600
    )
    values, log = values_in_pdu(FlatMessage(read_run(Path("run")).sessions[0].legs[2])), log_by_datagram()
    cases = reached = parsed = 0
    for played in played_cases(Path("run")):
        edits = [(move.leg, edit.token) for move in played.case().moves for edit in move.edits]
        if len(edits) == 1 and edits[0][0] == 2 and (heading := values.get(edits[0][1])):
            sent = [entry.data for entry in played.transcript().packets if entry.sender is Side.CLIENT]
            section = log.get(sent[-1], "")
            cases += 1
            reached += bool(re.search(rf"dumph_recv: +{heading}\n", section))
            parsed += "SET message" in section
    with capsys.disabled():
        print(f"\nOf {cases} mutated values, {reached} reached their decoder in snmpd, and {parsed} also passed it")
    assert cases > 100 and reached >= 0.8 * cases


@pytest.mark.long
def test_a_minute_against_snmpd_gives_no_finding(tmp_path):
    result = fuzz(recorded_set(tmp_path), "--time", 60, *snmpd(tmp_path, BOB).arguments(), status=0, timeout=200)
    assert result["findings"] == result["unconfirmed"] == [] and result["legs"][1]["outcomes"]["succeeded"] > 100
