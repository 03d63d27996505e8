"""Tries the conversation often enough, and says no more than that shows. Standalone scripts embed this file too."""

import math
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

PASSED, FAILED, UNUSABLE, CANNOT_TELL = 0, 1, 2, 3
STATUSES = "Exits with 1 if the failure comes back, with 0 if it does not, and with 3 if this script cannot tell."


class KnownFailure(NamedTuple):
    kind: str
    what: str
    sign: str = ""  # a regular expression for what it writes to the target's output
    is_visible: bool = True  # to this script, if it starts the target
    is_intermittent: bool = False
    tries: int = 1  # so many would miss it less than once in 10,000
    seconds: float = 0.0  # after which fewer tries have to do
    reply: str = ""  # a regular expression for a reply that shows it

    @property
    def doubt(self) -> str:
        return "" if self.is_visible else f"it does not watch for this failure ({self.what}); 'fuzzproto repro' does"


class TryResult(NamedTuple):
    failure: str = ""  # what the target did wrong
    doubt: str = ""  # why a failure may have gone unseen
    output: str = ""


class CannotTry(Exception):
    """The target is not there, or did not start."""


def printable(text: str) -> str:
    return "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)


def verdict(known: KnownFailure, try_once: Callable[[int], TryResult], subject: str) -> int:
    """Prints the verdict, and returns the exit status. `try_once` gets the number of tries so far."""
    deadline, tries, result = time.monotonic() + known.seconds, 0, TryResult()
    doubts = []
    while not tries or (tries < known.tries and time.monotonic() < deadline):
        try:
            result = try_once(tries)
        except CannotTry as error:
            print(printable(str(error)), file=sys.stderr)
            if not tries:
                return UNUSABLE
            break
        tries += 1
        doubts += [result.doubt] if result.doubt else []
        if result.failure or (doubts and not known.is_intermittent):
            break
    sys.stderr.write(printable(result.output))
    tried = "Tried once." if tries == 1 else f"Tried {tries} times."
    if result.failure:
        print(f"{tried} The {subject} {result.failure}.")
        return FAILED
    if doubts:
        print(printable(f"{tried} This script cannot tell whether the {subject} failed: {doubts[0]}."))
        return CANNOT_TELL
    percent = math.ceil(100 * (1 - math.pow(1e-4, 1 / tries)))
    print(f"{tried} The failure did not come back. It may still be there if it comes in less than {percent}% of tries.")
    return CANNOT_TELL if known.is_intermittent and tries < known.tries else PASSED
