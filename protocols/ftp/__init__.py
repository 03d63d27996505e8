"""FTP's control connection: an anonymous login, and then commands from the grammar beside this file."""

from collections.abc import Iterator
from pathlib import Path

from fuzzproto import Message, Model, Sender

_SESSION = (
    (b"", b"220 Ready"),
    (b"USER anonymous", b"331 Send a password"),
    (b"PASS guest@example.test", b"230 Logged in"),
    (b"NOOP", b"200 Fine"),
    (b"QUIT", b"221 Goodbye"),
)


class Ftp(Model):
    port = 21
    grammar = Path(__file__).with_name("ftp.abnf")

    def conversations(self, sender: Sender) -> Iterator[list[Message]]:
        from construct import GreedyBytes

        def line(sender: Sender, text: bytes) -> Message:
            grammars = {"": "command"} if text in (b"PASS guest@example.test", b"NOOP") else {}
            return Message(
                sender=sender, kind=self.kind(text), layout=GreedyBytes, value=text + b"\r\n", grammars=grammars
            )

        messages = [each for command, reply in _SESSION for each in (line("client", command), line("server", reply))]
        if sender == "client":
            yield messages[1:]

    def message_end(self, data: bytes) -> int | None:
        return data.find(b"\n") + 1 or None

    def kind(self, message: bytes) -> str:
        return b"".join(message[:8].split()[:1]).upper().decode("latin-1")
