from io import BytesIO

import pytest

from fuzzproto.capture.write import PcapConversation, PcapFile
from fuzzproto.session.model import Side, TlsDetails, TransportType
from helpers import read, said


def recorded(before, alpn, transport=TransportType.TCP):
    stream = BytesIO()
    conversation = PcapConversation(PcapFile(stream), transport, ("10.0.0.1", 40000), ("10.0.0.2", 7))
    for data in before:
        conversation.send(Side.CLIENT, data)
    conversation.start_tls(alpn)
    conversation.send(Side.CLIENT, b"inside")
    conversation.close(Side.SERVER)
    (flow,) = read(stream.getvalue()).flows
    return flow


@pytest.mark.parametrize(("alpn", "kept"), [("", ""), ("h2", "h2"), ("x" * 36, "x" * 36), ("x" * 37, "")])
def test_the_mark_for_tls_holds_the_alpn(alpn, kept):
    flow = recorded([], alpn)
    assert (flow.tls_from, flow.tls, flow.closed.sender) == (0, TlsDetails(True, kept), Side.SERVER)


def test_the_mark_ends_a_turn():
    flow = recorded([b"plain"], "")
    assert (said(flow), flow.tls_from, flow.tls) == ([b">plain", b">inside"], 1, TlsDetails())


def test_udp_has_no_mark():
    flow = recorded([], "coap", TransportType.UDP)
    assert (said(flow), flow.tls_from) == ([b">inside"], None)
