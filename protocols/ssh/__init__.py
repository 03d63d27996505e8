"""SSH: RFC 4251 to RFC 4254. The plugin of the same name makes the packets, and guards what they hold."""

import os
from collections.abc import Iterable, Sequence

from fuzzproto import Message, Model, Sender


class Ssh(Model):
    port = 22
    plugins = ("ssh",)

    def conversations(self, sender: Sender) -> Iterable[Sequence[Message]]:
        from .conversations import as_client  # construct is needed only here

        may_execute = os.environ.get("FUZZPROTO_SSH_EXEC") == "yes"
        return as_client(_is_set("PASSWORD"), _is_set("PRIVATE_KEY"), may_execute) if sender == "client" else ()

    def recognises(self, message: bytes) -> bool:
        return message.startswith((b"SSH-2.0-", b"SSH-1.99-"))


def _is_set(secret: str) -> bool:
    return any(os.environ.get(f"FUZZPROTO_{secret}{ending}") for ending in ("", "_FILE"))
