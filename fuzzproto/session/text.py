"""Bytes and foreign text as harmless, printable text."""

_BYTES = {byte: f"\\x{byte:02x}" for byte in (*range(0x20), *range(0x7F, 0x100))} | {
    0x09: "\\t",
    0x0A: "\\n",
    0x0D: "\\r",
    0x5C: "\\\\",
}


def escaped(data: bytes) -> str:
    return data.decode("latin-1").translate(_BYTES)


def quoted(data: bytes, limit: int = 40) -> str:
    return f'"{escaped(data)}"' if len(data) <= limit else f'"{escaped(data[:limit])}..." ({len(data):,} bytes)'


def harmless(text: str) -> str:
    """Keeps line breaks, and spells out every other character that a terminal would act on."""
    return "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def per_second(rate: float) -> str:
    return f"{rate:.2g}" if rate < 1 else f"{rate:,.0f}"


def as_text(data: bytes) -> str | None:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return None


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}:{rest:02}" if minutes < 60 else f"{minutes // 60}:{minutes % 60:02}:{rest:02}"
