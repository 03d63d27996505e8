"""SCRAM logins between scramp's client and server, in the envelopes of several protocols."""

import struct
from base64 import b64encode

from scramp import ScramClient, ScramMechanism

USER, PASSWORD = "app", "pencil-case"


def new_server(mechanism, user=USER, password=PASSWORD, binding=None, salt=b"the salt of the target", nonce="live"):
    kind = ScramMechanism(mechanism)
    return kind.make_server({user: kind.make_auth_info(password, salt=salt)}.get, binding, nonce)


def recorded_login(mechanism, binding=None, nonce="fyko+d2lbbFgONRv9qkxdawL", password=PASSWORD):
    """The four messages."""
    client = ScramClient([mechanism], USER, password, binding, nonce)
    bound = binding if mechanism.endswith("PLUS") else None
    server = new_server(mechanism, USER, password, bound, b"recorded salt", "3rfcNHYJY1ZVvWVs7j")
    server.set_client_first(first := client.get_client_first())
    client.set_server_first(challenge := server.get_server_first())
    server.set_client_final(final := client.get_client_final())
    return [text.encode() for text in (first, challenge, final, server.get_server_final())]


# Each takes the mechanism's name and the four messages. > marks what the client sends.


def smtp(name, *messages):
    first, challenge, final, verifier = map(b64encode, messages)
    lines = [b"<220 ready", b">AUTH %s %s" % (name, first), b"<334 " + challenge, b">" + final, b"<334 " + verifier]
    return [line + b"\r\n" for line in (*lines, b">", b"<235 welcome")]


def imap(name, *messages):
    first, challenge, final, verifier = map(b64encode, messages)
    lines = [b">a AUTHENTICATE " + name, b"<+ ", b">" + first, b"<+ " + challenge, b">" + final, b"<+ " + verifier]
    return [line + b"\r\n" for line in (*lines, b">", b"<a OK")]


def pop3(name, *messages):
    return [line.replace(b"a AUTHENTICATE", b"AUTH").replace(b"a OK", b"+OK") for line in imap(name, *messages)]


def xmpp(name, *messages):
    tags = (b">auth mechanism='%s'" % name, b"<challenge", b">response", b"<success")
    element = b"%s<%s xmlns='urn:ietf:params:xml:ns:xmpp-sasl'>%s</%s>"
    return [
        element % (tag[:1], tag[1:], b64encode(message), tag[1:].split()[0])
        for tag, message in zip(tags, messages, strict=True)
    ]


def json(name, *messages):
    return _alternating(b'{"method":"%s","data":"%s"}\0' % (name, message) for message in messages)


def postgres(name, first, challenge, final, verifier):
    start = name + b"\0" + len(first).to_bytes(4) + first
    bodies = (b"p", start), (b"R", b"\0\0\0\x0b" + challenge), (b"p", final), (b"R", b"\0\0\0\x0c" + verifier)
    return _alternating(kind + (len(body) + 4).to_bytes(4) + body for kind, body in bodies)


def memcached(name, *messages):
    heads = (0x80, 0x21, name, 0), (0x81, 0x21, b"", 0x21), (0x80, 0x22, name, 0), (0x81, 0x22, b"", 0)
    return _alternating(
        struct.pack(">BBHxxHI12x", magic, opcode, len(key), status, len(key + message)) + key + message
        for (magic, opcode, key, status), message in zip(heads, messages, strict=True)
    )


def kafka(name, *messages):
    def counted(data, width=4):
        return len(data).to_bytes(width) + data

    def request(key, number, body):
        return counted(struct.pack(">HHI", key, 1, number) + counted(b"producer", 2) + body)

    def response(number, message):
        return counted(struct.pack(">IHh", number, 0, -1) + counted(message) + bytes(8))

    first, challenge, final, verifier = messages
    handshake = [request(17, 1, counted(name, 2)), counted(struct.pack(">IHI", 1, 0, 1) + counted(name, 2))]
    steps = (
        request(36, 2, counted(first)),
        response(2, challenge),
        request(36, 3, counted(final)),
        response(3, verifier),
    )
    return _alternating([*handshake, *steps])


def mongodb(name, *messages):
    def little(number):
        return number.to_bytes(4, "little")

    def message(number, elements, payload):
        elements += b"\x05payload\0" + little(len(payload)) + b"\0" + payload + b"\x02$db\0" + little(6) + b"admin\0"
        body = struct.pack("<IIII", number, 0, 2013, 0) + b"\0" + little(len(elements) + 5) + elements + b"\0"
        return little(len(body) + 4) + body

    start = b"\x10saslStart\0" + little(1) + b"\x02mechanism\0" + little(len(name) + 1) + name + b"\0"
    heads = start, b"\x08done\0\0", b"\x10saslContinue\0" + little(1), b"\x08done\0\x01"
    return _alternating(map(message, range(1, 5), heads, messages))


def ldap(name, first, challenge, final, verifier):
    def ber(tag, *parts):
        size = len(value := b"".join(parts))
        return bytes([tag, size] if size < 128 else [tag, 0x81, size]) + value

    def bind(number, message):
        credentials = ber(0xA3, ber(4, name), ber(4, message))
        return ber(0x30, ber(2, number), ber(0x60, ber(2, b"\3"), ber(4), credentials))

    def result(number, code, message):
        return ber(0x30, ber(2, number), ber(0x61, ber(10, code), ber(4), ber(4), ber(0x87, message)))

    return _alternating(
        [bind(b"\1", first), result(b"\1", b"\x0e", challenge), bind(b"\2", final), result(b"\2", b"\0", verifier)]
    )


def _alternating(messages):
    return [(b"<" if number % 2 else b">") + message for number, message in enumerate(messages)]


ENVELOPES = smtp, imap, pop3, xmpp, json, postgres, memcached, kafka, mongodb, ldap
