"""Text within binary data, whose edges are the best evidence for a length."""

import re

TEXT_RUN = re.compile(rb"[ -~]{3,}")
WORDS = re.compile(rb"[a-z]{4}|[A-Z]{4}|[0-9]{4}|[a-z]{3}[ ./=:]")  # random bytes make printable runs, but rarely these
UTF16_RUN = re.compile(rb"(?:[ -~]\0){4,}|(?:\0[ -~]){4,}")
