"""Why a connection cannot be decrypted. No message here ever holds a secret."""

from enum import IntEnum


class Obstacle(IntEnum):
    """The lower the number, the more it tells the user about the key log."""

    WRONG_SECRET = 1
    PARTIAL_LOG = 2
    UNSUPPORTED = 3
    NO_ENTRY = 4
    NO_HANDSHAKE = 5


class Undecryptable(Exception):
    def __init__(self, obstacle: Obstacle, cause: str) -> None:
        super().__init__(cause)
        self.obstacle = obstacle


def wrong_secret() -> Undecryptable:
    return Undecryptable(
        Obstacle.WRONG_SECRET,
        "the secrets in the key log do not decrypt the records; one of the two files is damaged, so copy both again",
    )


def no_handshake() -> Undecryptable:
    return Undecryptable(
        Obstacle.NO_HANDSHAKE,
        "the capture lacks the whole handshake; start tcpdump -s 0 before the client connects",
    )


def unsupported(what: str) -> Undecryptable:
    return Undecryptable(Obstacle.UNSUPPORTED, f"{what} is not supported; use 'fuzzproto record' to get plain text")
