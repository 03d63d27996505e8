import subprocess
from ipaddress import IPv4Interface

import pytest
from fuzzproto.protocols.dhcp.wire import options as dhcp_options
from hypothesis import given
from hypothesis import strategies as st
from scapy.layers.dhcp import BOOTP, DHCP

from fuzzproto.capture.write import PcapConversation, PcapFile
from fuzzproto.extend.registry import Extensions
from fuzzproto.infer.layouts.conversations import model_sessions
from fuzzproto.mutate.plan import Plan, PlanSettings
from fuzzproto.mutate.sites import Seeds
from fuzzproto.session.dump import dump_sessions
from fuzzproto.session.load import load_sessions
from fuzzproto.session.model import Side
from fuzzproto.session.render import FlatMessage

OWN = IPv4Interface("192.0.2.1/24")
load_model = Extensions().model
MODELS = {name: load_model(name) for name in Extensions().model_names()}
SESSIONS = {
    (name, side): model_sessions(model, side)
    for name, model in MODELS.items()
    for side in Side
    if list(model.conversations(side))
}
MESSAGES = [leg.data for sessions in SESSIONS.values() for session in sessions for leg in session.legs]


@pytest.mark.parametrize(("name", "side"), SESSIONS)
def test_conversations_survive_a_session_file_and_are_well_formed_to_tshark(name, side, tmp_path):
    sessions, model = SESSIONS[name, side], MODELS[name]
    assert load_sessions(dump_sessions(sessions).encode(), "test") == sessions
    with (tmp_path / "model.pcap").open("wb") as stream:
        file = PcapFile(stream)
        for number, session in enumerate(sessions):
            ends = ("10.0.0.2", model.client_port or 40000 + number), ("10.0.0.1", model.port)
            conversation = PcapConversation(file, session.transport, *ends)
            for leg in session.legs:
                conversation.send(leg.sender, leg.data)
            conversation.close()

    def frames(which):
        command = ["tshark", "-n", "-r", tmp_path / "model.pcap", "-Y", which]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()

    assert len(frames({"ikev2": "isakmp"}.get(name, name))) >= len(sessions) and frames("_ws.malformed") == []


@given(st.sampled_from(MESSAGES), st.integers(0, 400), st.binary(max_size=8), st.booleans())
def test_a_model_copes_with_any_bytes(message, at, noise, is_cut):
    data = message[:at] + noise + message[at + len(noise) :] * (not is_cut)
    for model in MODELS.values():
        assert (model.message_end(data) or 0) <= len(data) and model.absence(data) >= 0
        assert all(name.isprintable() for name, _ in model.features(data))
        assert model.outcome([("client", data), ("server", data)]) and model.answer([data], OWN)


def test_no_case_redirects_anywhere_else():
    session = next(session for session in SESSIONS["http", Side.SERVER] if session.legs[1].name == "302")
    plan, layout = Plan(Seeds([session], Side.SERVER, False), PlanSettings()), FlatMessage(session.legs[1])
    for number in range(4000):
        for move in plan[number].connections[0]:
            data = layout.render(move.edits)
            assert data.count(b"Location: /moved/") == data.lower().count(b"location") == 1


def dhcp(kind, client, *options, **header):
    return bytes(BOOTP(chaddr=client.to_bytes(6), **header) / DHCP(options=[("message-type", kind), *options, "end"]))


def test_the_dhcp_server_offers_acks_naks_renews_and_informs():
    model = load_model("dhcp")
    kind, values = model.answer([dhcp("discover", 1)], OWN)
    leased = ".".join(map(str, values["yiaddr"]))
    assert (kind, values["option 54"]) == ("DISCOVER", OWN.ip.packed)
    offer = bytes(BOOTP(op=2, yiaddr=leased))
    assert model.answer([offer, dhcp("request", 1, ("requested_addr", leased))], OWN)[0] == "REQUEST"
    assert model.answer([dhcp("request", 1, ciaddr=leased)], OWN)[0] == "RENEW"
    assert model.answer([dhcp("request", 2, ciaddr=leased)], OWN)[0] == "REQUEST for another address"
    assert model.answer([dhcp("inform", 2, ciaddr="192.0.2.9")], OWN)[1]["yiaddr"] == bytes(4)
    assert model.answer([dhcp("release", 1, ciaddr=leased)], OWN)[0] == "RELEASE"
    assert model.answer([dhcp("request", 1, ciaddr=leased)], OWN)[0] == "REQUEST for another address"


def test_the_lease_pool_never_runs_dry():
    model, discover = load_model("dhcp"), dhcp("discover", 0)
    given = [model.answer([discover[:28] + n.to_bytes(6) + discover[34:]], OWN)[1]["yiaddr"] for n in range(1000)]
    assert len(set(given[-253:])) == 253 and OWN.ip.packed not in given


def test_a_dhcp_clients_messages_have_the_options_that_rfc_2131_asks_for():
    """Table 5, and section 4.2 for the client id."""
    wanted = {"REQUEST": {50, 54, 55}, "DECLINE": {50, 54}, "RELEASE": {54}, "INFORM": {55}}
    for session in SESSIONS["dhcp", Side.CLIENT]:
        discover, *later = (leg for leg in session.legs if leg.sender is Side.CLIENT)
        for leg in later:
            options = dhcp_options(leg.data)
            assert options.get(61) == dhcp_options(discover.data)[61]
            assert options.keys() & {50, 51, 54, 55} == wanted.pop(leg.name)
            assert leg.name not in ("DECLINE", "RELEASE") or BOOTP(leg.data).flags == 0
    assert not wanted
