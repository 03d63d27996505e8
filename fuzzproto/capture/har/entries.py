"""The entries of a HAR file, with the fields that are needed. Programs write null for much that they do not know."""

import json
import re
from contextlib import suppress
from datetime import datetime

import msgspec

from fuzzproto.errors import JobError

_START = re.compile(rb'[\xef\xbb\xbf\xff\xfe\s]*\{\s*("log"\s*:|".*"startedDateTime"\s*:)', re.DOTALL)


class HarPair(msgspec.Struct, rename="camel"):
    """A header, a cookie or a form's field."""

    name: str
    value: str | int | None = None
    file_name: str | None = None
    content_type: str | None = None

    @property
    def text(self) -> str:
        return "" if self.value is None else str(self.value)


class HarBody(msgspec.Struct, rename="camel"):
    mime_type: str | None = None
    text: str | None = None
    encoding: str | None = None
    params: list[HarPair] | None = None


class HarMessage(msgspec.Struct, rename="camel", kw_only=True):
    http_version: str | None = None
    headers: list[HarPair] | None = None
    cookies: list[HarPair] | None = None


class HarRequest(HarMessage):
    method: str
    url: str
    post_data: HarBody | None = None


class HarResponse(HarMessage):
    status: int | None = None
    status_text: str | None = None
    content: HarBody | None = None


class HarEntry(msgspec.Struct, rename="camel"):
    request: HarRequest
    response: HarResponse | None = None
    started_date_time: str | None = None
    server_address: str | None = msgspec.field(default=None, name="serverIPAddress")


def is_har(content: bytes) -> bool:
    return bool(_START.match(content.replace(b"\0", b"")))  # without the zeros of UTF-16


def load_entries(content: bytes, name: str) -> list[tuple[int, HarEntry]]:
    """The entries in the order in which they started, each with its number in the file."""
    document = _parsed(content, name)
    log = document.get("log") if isinstance(document, dict) else None
    listed = log.get("entries") if isinstance(log, dict) else None
    if not isinstance(listed, list):
        raise broken_har(name, "it has no list of entries under 'log'")
    entries = []
    for number, entry in enumerate(listed, 1):
        try:
            entries.append((number, msgspec.convert(entry, HarEntry, strict=False)))
        except (msgspec.ValidationError, UnicodeError) as error:
            problem = str(error).replace("Object missing required field", "it lacks").replace("- at `$.", "in `")
            raise broken_har(name, f"entry {number}: {problem[0].lower()}{problem[1:]}") from None
    with suppress(ValueError, TypeError):  # without usable times, the file's order stands
        return sorted(entries, key=lambda item: datetime.fromisoformat(item[1].started_date_time or ""))
    return entries


def broken_har(name: str, problem: str) -> JobError:
    return JobError(f"{name} is a broken HAR file: {problem}; export it again")


def _parsed(content: bytes, name: str) -> object:
    try:
        return json.loads(content, strict=False)
    except json.JSONDecodeError as error:
        is_cut = error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated")
        problem = "is cut off" if is_cut else f"is invalid ({error.msg.lower().removesuffix(' at')})"
        raise broken_har(name, f"its JSON {problem} at line {error.lineno}, column {error.colno}") from None
    except UnicodeDecodeError as error:
        raise broken_har(name, f"byte {error.start + 1} is not valid {error.encoding.upper()}") from None
    except (RecursionError, ValueError):
        raise broken_har(name, "its JSON is nested too deeply, or has too long a number") from None
