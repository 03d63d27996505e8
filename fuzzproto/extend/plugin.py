"""The base class of plugins, and the leg that they are shown. Both are public."""

from collections.abc import Iterable, Mapping, Sequence
from random import Random
from typing import Any, Literal, NamedTuple, Protocol

from fuzzproto.extend.model import Sender
from fuzzproto.extend.secrets import optional_secret, read_secret


class Outgoing(Protocol):
    """A leg that is about to be sent, as mutated so far. A name refers to the first token that has it."""

    @property
    def kind(self) -> str:
        """The kind of message, according to its model; empty for a recorded leg."""

    def __contains__(self, name: str) -> bool: ...

    def __getitem__(self, name: str) -> bytes: ...

    def __bytes__(self) -> bytes: ...

    def before(self, name: str) -> bytes: ...

    def after(self, name: str) -> bytes: ...

    def parts(self, name: str) -> Sequence[tuple[str, bytes]]:
        """The name and bytes of each token directly in a group. Once the group itself is mutated, the first has all."""


class Verdict(NamedTuple):
    word: Literal["accept", "reject", "resend"]
    reason: str = ""
    is_denial: bool = True  # of a rejection: whether the later legs cannot get through either
    defect: tuple[str, str] | None = None  # that a plugin has found in the reply: what it is, and the evidence


class Plugin:
    """Calculates values that cannot be replayed, such as signatures. Each connection of a case gets a new instance.

    Every method is optional, and must cope with arbitrary bytes.
    """

    computes: Sequence[str] = ()  # names of tokens, in the order in which they are computed
    wraps: Sequence[str] = ()  # names of groups
    field_weights: Mapping[str, float] = {}  # of names from `fields`, as in a session file

    payloads: Mapping[str, str] = {}  # fields of `plain_layout` that are left to inference, and their format if known
    alpn_id = ""  # the name by which TLS negotiates the plugin's protocol

    # These are set before __init__ runs.
    random: Random  # from the case's seed
    side: Sender  # the one that fuzzproto plays
    port: int  # the server's

    _verdict: Verdict | None = None
    _defect: tuple[str, str] | None = None
    _send_queue: list[bytes]
    _warnings: list[str]
    _recorded_reply: Sequence[bytes] = ()

    def recognises(self, turns: Sequence[tuple[Sender, bytes]]) -> bool:
        """Whether a recorded connection that begins like this needs the plugin. If so, ask for its secrets here."""
        return False

    def fields(self, message: bytes) -> Mapping[str, slice]:
        """Names ranges of a recorded message, after `unwrap`."""
        return {}

    def encoded_parts(self, message: bytes) -> Iterable[tuple[slice, str]]:
        """Ranges of a recorded message, each with its encoding, such as "base64". `fields` is shown what they hold."""
        return ()

    def plain_layout(self, message: bytes) -> Any:
        """The construct that reads a recorded message after `unwrap`; None leaves all of it to inference."""
        return None

    def heuristics(self, name: str, value: bytes) -> Mapping[str, Iterable[bytes]]:
        """Extra values to try in place of a recorded token, by the name of the heuristic that they count under."""
        return {}

    def compute(self, name: str, leg: Outgoing) -> bytes:
        return leg[name]

    def wrap(self, name: str, leg: Outgoing) -> bytes:
        """What to send for a group, whose plain text is `leg[name]`."""
        return leg[name]

    def sending(self, leg: Outgoing) -> bytes:
        """The bytes to send for the whole leg. It is called last, after `compute` and `wrap`."""
        return bytes(leg)

    def message_end(self, data: bytes) -> int | None:
        """On a stream, where the first message for `unwrap` ends; None if it is not all there."""
        return len(data)

    def unwrap(self, message: bytes, sender: Sender) -> bytes | list[bytes]:
        """The plain text of a live message from the target, or of a recorded one from either side.

        It may be empty, or a list of several messages.
        """
        return message

    def ends_reply(self, message: bytes) -> bool:
        """Whether the peer has finished an answer or request with this plain message. It must keep no state."""
        return True

    def stream_id(self, message: bytes) -> int:
        """With `ends_reply`: the recording's id for the stream of this plain message, or 0 if it concerns them all."""
        return 0

    def received(self, message: bytes) -> None:
        """Reads what the target has sent, after `unwrap`. It may call `accept`, `reject` or `resend`."""

    def why_unanswered(self) -> str:
        """If silence after the last leg is how this protocol refuses a login, the likely cause. Otherwise empty."""
        return ""

    def accept(self, state: str = "") -> None:
        """`state` names the reply for the run's feedback, which otherwise goes by its first bytes."""
        self._verdict = Verdict("accept", state)

    def reject(self, reason: str, is_denial: bool = True) -> None:
        """A denial, such as a refused login, keeps the later legs from being tested. Other errors do not."""
        self._verdict = Verdict("reject", reason or "no reason given", is_denial)

    def resend(self) -> None:
        """Renders and sends the last leg again, with the same mutations."""
        self._verdict = Verdict("resend")

    def report_finding(self, what: str, evidence: str = "") -> None:
        """In `received`: the reply shows a defect. `what` names the finding, so it must not vary with the input."""
        self._defect = str(what), str(evidence)

    def send_raw(self, data: bytes) -> None:
        """Sends bytes that belong to no leg, such as an acknowledgement. For a recording, it does nothing."""
        self._send_queue.append(data)

    def warn(self, problem: str) -> None:
        """In `unwrap`: tells the user of a problem with the recording, once. For a live message, it does nothing."""
        self._warnings.append(problem)

    def recorded_reply(self) -> Sequence[bytes]:
        """In `received`: the plain messages that the recording or the model has in the place of this reply."""
        return self._recorded_reply

    def secret(self, name: str, default: bytes | None = None) -> bytes:
        """Reads FUZZPROTO_<name>, or the file that FUZZPROTO_<name>_FILE names. The value is kept out of reports."""
        return read_secret(name) if default is None else optional_secret(name) or default
