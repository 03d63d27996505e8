"""After a mutation, a raw packet's lengths and checksums are those that scapy would have written."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scapy.contrib import isis, lldp, ospf
from scapy.layers import inet, inet6, l2, vrrp
from scapy.packet import Raw

from fuzzproto.infer.raw.sessions import RawTokenizer
from fuzzproto.session import edits
from fuzzproto.session.dump import dump_sessions
from fuzzproto.session.load import load_sessions
from fuzzproto.session.model import Address, Checksum, Echo, Length, Side, leaves
from fuzzproto.session.render import FlatMessage
from helpers import pcap, read

NEAR, FAR = "00:00:5e:00:53:01", "00:00:5e:00:53:02"
RECORDED = {4: ("198.51.100.1", "198.51.100.2"), 6: ("2001:db8:7::1", "2001:db8:7::2")}
LIVE = {4: ("192.0.2.2", "192.0.2.1"), 6: ("2001:db8::2", "2001:db8::1")}
MARK = b"\xf1\x9d\xe2\x87"  # the value that is mutated


def ip(hosts, version, dst=None, **fields):
    src, peer = hosts[version]
    return (inet.IP if version == 4 else inet6.IPv6)(src=src, dst=dst or peer, **fields)


def dotted(value):
    return ".".join(map(str, value))


def lldp_frame(hosts, value):
    ids = lldp.LLDPDUChassisID(subtype=4, id=NEAR) / lldp.LLDPDUPortID(subtype=7, id=value)
    return ids / lldp.LLDPDUTimeToLive(ttl=120) / lldp.LLDPDUSystemName(system_name="x" * 300)


def link_state_update(hosts, value):
    advert = ospf.OSPF_Router_LSA(linklist=[ospf.OSPF_Link(data=dotted(value)), ospf.OSPF_Link()])
    return ip(hosts, 4, "224.0.0.5") / ospf.OSPF_Hdr() / ospf.OSPF_LSUpd(lsalist=[advert])


def isis_lsp(hosts, value):
    name = isis.ISIS_GenericTlv(type=250, val=value)
    return l2.LLC(dsap=0xFE, ssap=0xFE, ctrl=3) / isis.ISIS_CommonHdr() / isis.ISIS_L1_LSP(tlvs=[name])


ANY_SIZE, FOUR_BYTES = st.binary(min_size=1, max_size=200), st.binary(min_size=4, max_size=4)
PACKETS = {
    "icmp": (ANY_SIZE, lambda hosts, value: ip(hosts, 4) / inet.ICMP(id=7) / value),
    "icmpv6": (ANY_SIZE, lambda hosts, value: ip(hosts, 6) / inet6.ICMPv6EchoRequest(data=value)),
    "behind options": (
        ANY_SIZE,
        lambda hosts, value: ip(hosts, 6) / inet6.IPv6ExtHdrHopByHop() / inet6.ICMPv6EchoRequest(data=value),
    ),
    "vendor": (ANY_SIZE, lambda hosts, value: ip(hosts, 4, proto=253) / value),
    "lldp": (ANY_SIZE, lldp_frame),
    "isis": (ANY_SIZE, isis_lsp),
    "ospf": (FOUR_BYTES, link_state_update),
    "ospfv3": (
        FOUR_BYTES,
        lambda hosts, value: ip(hosts, 6, "ff02::5") / ospf.OSPFv3_Hdr() / ospf.OSPFv3_Hello(router=dotted(value)),
    ),
    "vrrp": (FOUR_BYTES, lambda hosts, value: ip(hosts, 4) / vrrp.VRRP(ipcount=1, addrlist=[dotted(value)])),
    "vrrpv3": (FOUR_BYTES, lambda hosts, value: ip(hosts, 4) / vrrp.VRRPv3(ipcount=1, addrlist=[dotted(value)])),
}


def framed(packet):
    return (l2.Dot3 if isinstance(packet, l2.LLC) else l2.Ether)(src=NEAR, dst=FAR) / packet


def session_of(*frames):
    flows = read(pcap(frames)).flows
    session = RawTokenizer(flows).session(flows[0])
    assert [leg.data for leg in session.legs] == [turn.data for turn in flows[0].turns]
    assert load_sessions(dump_sessions([session]).encode(), "test") == [session]
    return session


def sent(leg, *changes):
    rules = [leaf.rule for leaf in leaves(leg.tokens) if isinstance(leaf.rule, Address)]
    live = {rule: rule.form.encode_host(LIVE[int(rule.form[-1])][rule.side is Side.SERVER]) for rule in rules}
    return FlatMessage(leg).render(changes, live)


@pytest.mark.parametrize("name", PACKETS)
def test_derived_fields_agree_with_scapy(name):
    values, build = PACKETS[name]
    (leg,) = session_of(framed(build(RECORDED, MARK))).legs
    (token,) = (leaf.id for leaf in leaves(leg.tokens) if leaf.data == MARK)

    @settings(max_examples=20, deadline=None)
    @given(values)
    def agrees(value):
        assert sent(leg, edits.Edit(token, edits.replace(value))) == bytes(framed(build(LIVE, value)))[14:]

    agrees()


def test_igmp_goes_to_the_target_and_not_to_a_routed_group():
    query = Raw(bytes.fromhex("1164fd96ef010203"))
    (leg,) = session_of(framed(ip(RECORDED, 4, "239.1.2.3", proto=2) / query)).legs
    assert sent(leg) == bytes(ip(LIVE, 4, proto=2) / query)
    assert sum(isinstance(leaf.rule, Checksum) for leaf in leaves(leg.tokens)) == 2


@pytest.mark.parametrize("asked", [0, 1])
def test_arp_asks_for_a_live_address(asked):
    def request(hosts):
        return l2.ARP(hwsrc=NEAR, psrc=hosts[4][0], pdst=hosts[4][asked])

    (leg,) = session_of(bytes(framed(request(RECORDED))).ljust(60, b"\0")).legs
    assert sent(leg) == bytes(request(LIVE)).ljust(46, b"\0")


def test_padding_hides_neither_a_length_nor_an_echo():
    def frame(src, dst, body):
        return l2.Ether(src=src, dst=dst, type=0x88B5) / (b"\xc7" + len(body).to_bytes(2) + body).ljust(46, b"\0")

    ticket = bytes.fromhex("9f41d6b27c58")
    bodies = [b"\1hello", b"\2" + ticket, b"\3" + ticket + b"\5\0\0", b"\4fine, thanks", b"\5" + b"long " * 12]
    session = session_of(*(frame(*[(NEAR, FAR), (FAR, NEAR)][at % 2], body) for at, body in enumerate(bodies)))
    flat = FlatMessage(session.legs[2])
    length = next(item for item in flat.computed if isinstance(item.rule, Length))
    assert b"".join(flat.pieces[length.start : length.end]) == bodies[2]
    ((_, echo),) = flat.echoes
    assert isinstance(echo, Echo) and FlatMessage(session.legs[1]).data(echo.token) == ticket


@settings(max_examples=40, deadline=None)
@given(st.sampled_from(sorted(PACKETS)), st.integers(0, 200), st.binary(max_size=4), st.booleans())
def test_a_damaged_packet_is_still_a_session(name, at, noise, is_cut):
    _, build = PACKETS[name]
    (flow,) = read(pcap([framed(build(RECORDED, MARK))])).flows
    (turn,) = flow.turns
    at = 1 + at % len(turn.data)
    data = turn.data[:at] + noise + (b"" if is_cut else turn.data[at + len(noise) :])
    flow = replace(flow, turns=[turn._replace(data=data)])
    session = RawTokenizer([flow]).session(flow)
    assert session.legs[0].data == data and load_sessions(dump_sessions([session]).encode(), "test")
