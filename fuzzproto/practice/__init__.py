"""The server that `fuzzproto demo` tests."""

DEFECTS = 6
