"""A client that knows the protocol, to show that the planted bug can be reached."""

import socket


def converse(protocol, port, requests):
    """Sends a request for each list of values, and returns the replies to all but the last."""
    with socket.socket(type=socket.SOCK_DGRAM if protocol.is_udp else socket.SOCK_STREAM) as connection:
        connection.settimeout(20)
        connection.connect(("127.0.0.1", port))
        ticket, replies = b"", []
        for number, values in enumerate(requests):
            if number:
                replies.append(connection.recv(1 << 16))
                ticket = protocol.ticket_in(replies[0])
            connection.send(protocol.request(number, ticket, values))
        return replies


def trigger_bug(protocol, port):
    number, position = protocol.planted
    converse(protocol, port, [*protocol.recorded[:number], protocol.grown(number, position)])
