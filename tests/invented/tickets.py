"""The ids and cookies that a server issues, among them those that look like something else."""

from itertools import count
from random import Random

LETTERS = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
TEXT_STYLES = ["hex", "printable"]
AWKWARD_STYLES = ["small-first", "small-last", "zero-first", "zero-last", "size-first", "size-second"]


class Tickets:
    def __init__(self, pick, must_be_text):
        self.style = pick.choice(TEXT_STYLES + ([] if must_be_text else ["random", *["counter"] * 2, *AWKWARD_STYLES]))
        self.size = pick.choice([0, 4, 4, 8, 8, 16])
        if self.style == "counter" and self.size:
            self.size = 4
        self.order = pick.choice(["big", "little"])
        self.is_always_awkward = pick.random() < 0.3  # otherwise only the recorded one is, as if by chance
        self.random, self.issued = Random(pick.random()), count(1)
        self.recorded = self.make(pick.randint(2, 9), True)
        self.name = f"{self.style}({self.size})" if self.size else "none"

    def fresh(self):
        return self.make(next(self.issued), self.is_always_awkward)

    def make(self, ordinal, is_awkward):
        if not self.size:
            return b""
        if self.style == "counter":
            return ordinal.to_bytes(4, self.order)
        if self.style == "printable":
            return bytes(self.random.choices(LETTERS, k=self.size))
        ticket, small = bytearray(self.random.randbytes(self.size)), self.random.randint(1, 8)
        if is_awkward and self.style in AWKWARD_STYLES:
            at, byte = {
                "small-first": (0, small),
                "small-last": (-1, small),
                "zero-first": (0, 0),
                "zero-last": (-1, 0),
                "size-first": (0, self.size - 1),
                "size-second": (1, self.size - 2),
            }[self.style]
            ticket[at] = byte
        return ticket.hex().encode() if self.style == "hex" else bytes(ticket)
