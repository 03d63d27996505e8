"""The values that a recorded client sends."""

WORDS = "alice boiler kitchen pump report status sensor window garden delta monday orange".split()  # noqa: SIM905
FOREIGN_WORDS = ["küche", "café", "łódź", "насос"]


def draw_value(pick, features, special, must_be_text):
    """`special` holds the bytes that the framing has to stuff."""
    is_compressed = any(name.endswith(("zlib", "gzip", "deflate")) for name in features)
    words = pick.choices(WORDS, k=pick.randint(2, 9)) if is_compressed else pick.sample(WORDS, pick.randint(1, 3))
    if must_be_text and pick.random() < 0.2:
        words[-1] = pick.choice(FOREIGN_WORDS)
    separators = ["-"]
    if "percent" in features:
        separators = [" ", "/", "&", "=", ", "]
    elif "xml" in features:
        separators = ["-", " ", " & ", " < "]
    is_binary = not must_be_text and pick.random() < (0.5 if special or "base64url" in features else 0.25)
    if not is_binary:
        return pick.choice(separators).join(words).encode()
    value = bytearray(pick.randbytes(pick.randint(4, 20)))
    for byte in pick.sample(special[:2], min(len(special), pick.randint(1, 2))):
        value.insert(pick.randrange(len(value)), byte)
    return bytes(value)
