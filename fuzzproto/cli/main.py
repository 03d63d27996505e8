"""The entry point. It imports the rest late, so that an early Ctrl-C ends in a message too."""

import sys


def main() -> None:
    try:
        from fuzzproto.cli.commands import run

        run()
    except KeyboardInterrupt:
        print("error: interrupted", file=sys.stderr)
        sys.exit(2)
