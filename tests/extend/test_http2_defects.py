"""Which statuses mean that a server has failed, and which that it has refused."""

import pytest
from fuzzproto.plugins.http2.defects import server_defect
from fuzzproto.plugins.http2.frames import END_HEADERS, FrameType, Http2Frame


def defect(*lines):
    found = server_defect(Http2Frame(FrameType.HEADERS, END_HEADERS, 1, "\r\n".join([*lines, ""]).encode()))
    return found and found[0]


@pytest.mark.parametrize(("status", "name"), [(500, "HTTP 500"), (501, None), (503, None), (400, None)])
def test_only_500_is_a_defect(status, name):
    assert defect(f":status: {status}") == name


@pytest.mark.parametrize(
    ("status", "message", "name"),
    [
        (2, "Exception calling application: division by zero", "gRPC UNKNOWN"),
        (2, "Exception calling application: no such header", "gRPC UNKNOWN"),
        (2, "", "gRPC UNKNOWN"),
        (13, "the%20ledger%20is%20out%20of%20balance", "gRPC INTERNAL"),
        (13, "Exception deserializing request!", None),
        (13, "grpc: error unmarshalling request: unexpected EOF", None),
        (13, "Invalid protobuf byte sequence", None),
        (13, "Failed parsing HTTP/2 (Illegal hpack op code)", None),
        (3, "the count must be positive", None),
        (12, "Method not found!", None),
    ],
)
def test_a_grpc_handler_is_told_from_its_library(status, message, name):
    assert defect(":status: 200", f"grpc-status: {status}", f"grpc-message: {message}") == name
