"""SSH's payloads as construct layouts that hold their own values. Those that the plugin computes are placeholders."""

from typing import Any

from construct import Const, Int8ub, Int32ub, Prefixed, Sequence

Field = Any

CHACHA, AES = b"chacha20-poly1305@openssh.com", b"aes128-ctr,aes256-ctr"
_HOST_KEYS = (
    b"ssh-ed25519,ecdsa-sha2-nistp256,ecdsa-sha2-nistp384,ecdsa-sha2-nistp521,"
    b"rsa-sha2-256,rsa-sha2-512,ssh-ed448,ssh-rsa,ssh-dss"
)
_MACS = b"hmac-sha2-256,hmac-sha2-256-etm@openssh.com"
_ECHO, _INTERRUPT, _SPEED = 53, 1, 128  # terminal modes


def byte(name: str, value: int) -> Field:
    return name / Const(value, Int8ub)


def uint32(name: str, value: int) -> Field:
    return name / Const(value, Int32ub)


def string(name: str, *content: bytes | Field) -> Field:
    """Of bytes, or of further fields."""
    inner = Const(content[0]) if isinstance(content[0], bytes) else Sequence(*content)
    return Prefixed(f"{name} length" / Int32ub, name / inner)


def payload(number: int, *fields: Field) -> Field:
    return "payload" / Sequence(byte("message number", number), *fields)


def version_line(software: bytes) -> Field:
    parts = {"prefix": b"SSH-", "protocol": b"2.0", "hyphen": b"-", "software": software, "line end": b"\r\n"}
    return "version line" / Sequence(*(name / Const(value) for name, value in parts.items()))


def kexinit(ciphers: list[bytes], extensions: list[bytes]) -> Field:
    methods = b",".join([b"curve25519-sha256", b"curve25519-sha256@libssh.org", *extensions])
    lists = {"ciphers": b",".join(ciphers), "MACs": _MACS, "compression": b"none", "languages": b""}
    return payload(
        20,
        "cookie" / Const(bytes(16)),
        string("methods", methods),
        string("host keys", _HOST_KEYS),
        *(string(f"{side} {name}", names) for name, names in lists.items() for side in ("client", "server")),
        byte("guess follows", 0),
        uint32("reserved", 0),
    )


def login(method: bytes, *fields: Field) -> Field:
    return payload(50, string("user", b"user"), string("service", b"ssh-connection"), string("method", method), *fields)


def key_login(is_signed: bool) -> Field:
    key = string("public key", string("key type", b"ssh-ed25519"), "key" / Const(bytes(36)))
    fields = [byte("is signed", is_signed), string("key algorithm", b"ssh-ed25519"), key]
    if is_signed:
        signature = string("signature algorithm", b"ssh-ed25519"), string("signature value", bytes(64))
        fields.append("signature" / Sequence(string("signature blob", *signature)))
    return login(b"publickey", *fields)


def unknown_key_query() -> Field:
    numbers = string("exponent", b"\1\0\1"), string("modulus", b"\0" + bytes(range(255, -1, -1))[:-1] + b"\1")
    key = string("public key", string("unknown key type", b"ssh-rsa"), *numbers)
    return login(b"publickey", byte("is signed", 0), string("unknown key algorithm", b"rsa-sha2-256"), key)


def on_channel(number: int, *fields: Field) -> Field:
    return payload(number, uint32("server's channel", 0), *fields)


def request(name: bytes, *fields: Field, wants_reply: bool = True) -> Field:
    return on_channel(98, string("request", name), byte("wants reply", wants_reply), *fields)


def window(columns: int, rows: int) -> list[Field]:
    return [uint32("columns", columns), uint32("rows", rows), uint32("width", 640), uint32("height", 480)]


def terminal_modes() -> Field:
    modes = {_ECHO: 0, _INTERRUPT: 3, _SPEED: 38400}
    listed = ["mode" / Sequence(byte("opcode", code), uint32("argument", value)) for code, value in modes.items()]
    return string("modes", *listed, byte("opcode", 0))


def sftp(kind: int, *fields: Field) -> Field:
    return on_channel(94, string("input", string("SFTP packet", byte("SFTP type", kind), *fields)))
