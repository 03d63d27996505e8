"""Values that test how a peer parses SCRAM's attributes, escapes and names."""

_EXTENSIONS = (b",x=1", b",x=", b",x", b",m=1", b",r=again", b",,", b",x=\xff", b",x=" + b"A" * 900, b",x=1" * 200)
_ESCAPES = (b"=2C", b"=3D", b"=2c", b"=", b"=2", b"=00", b"=3D" * 300)
# SASLprep drops the first, makes a space of the second, makes 18 letters of the third, and refuses the others.
_UNICODE = tuple(text.encode() for text in ("\xad", "\xa0", "\ufdfa" * 30, "\u05d0", "\u0221", "\ue000", "\U0010ffff"))
_FLAGS = (b"y", b"p", b"p=", b"p=tls-unique", b"p=tls-server-end-point", b"p=tls-exporter", b"p=" + b"a" * 300, b"F,n")
_HEADER_ENDS = (b"a=,", b"a=admin,", b"a==2C,", b"a==,", b"a=" + b"A" * 900 + b",", b",m=1,", b",x=1,")


def odd_values(name: str, value: bytes) -> list[bytes]:
    match name:
        case "scram-flag":
            return list(_FLAGS)
        case "scram-header-end":
            return list(_HEADER_ENDS)
        case "scram-name" | "scram-user":
            return [*(value + odd for odd in (*_ESCAPES, *_UNICODE)), *_UNICODE]
        case "scram-client-nonce" | "scram-iterations":
            return [value + extension for extension in _EXTENSIONS]
        case "scram-proof-label":
            return [extension + value for extension in _EXTENSIONS]
    return []
