"""The features of a rich protocol, and which of them go together."""

# Each feature decides some parts of a protocol. Two that decide the same part are never drawn together.
FEATURES = {
    name: set(parts.split())
    for names, parts in {
        "base64 base64url hex percent": "encoding",
        "utf16le utf16be": "encoding charset",
        "characters": "encoding charset body",
        "zlib gzip deflate": "compression",
        "base64-of-gzip base64url-of-deflate": "encoding compression",
        "hdlc slip dle cobs": "stuffing",
        "protobuf msgpack cbor ber offsets": "body",
        "xml": "body charset",
        "bits bcd quic coap": "length",
        "words": "length padding",
        "padding": "padding",
        "blocks": "blocks",
        "fletcher16 fletcher32 catalogued-crc random-crc": "checksum",
        "md5 sha1 sha256": "checksum blocks",
    }.items()
    for name in names.split()
}


def draw_features(pick):
    wanted, drawn = pick.choice([1, 2, 3]), []
    for name in pick.sample(list(FEATURES), len(FEATURES)):
        if len(drawn) < wanted and not any(FEATURES[name] & FEATURES[other] for other in drawn):
            drawn.append(name)
    return tuple(sorted(drawn))


def among(features, names):
    """The feature that is one of these names, if there is one."""
    return next((feature for feature in features if feature in names), None)
