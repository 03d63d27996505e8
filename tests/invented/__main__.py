"""Tries invented protocols through the real command: PYTHONPATH=tests tools/private python -m invented rich 0 40"""

import shlex
import sys
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from invented.harness import SECONDS, failed_seeds, server_command, write_capture
from invented.protocol import Protocol

KINDS = ("plain", "rich")


def arguments():
    parser = ArgumentParser(prog="python -m invented", description=__doc__)
    jobs = parser.add_subparsers(dest="job", required=True)
    for kind in KINDS:
        run = jobs.add_parser(kind, help=f"fuzz the {kind} protocols from seed FIRST up to, but without, END")
        run.add_argument("first", type=int)
        run.add_argument("end", type=int)
        run.add_argument("--time", type=float, default=SECONDS, help="seconds for each protocol")
        run.add_argument("--keep", type=Path, metavar="DIR", help="keep captures and runs in a new folder in DIR")
        run.add_argument("--feature", help="only the protocols that have this feature")
        run.add_argument("--list", action="store_true", help="only describe the protocols")
    write = jobs.add_parser("write", help="write one capture, and print the command of its server")
    write.add_argument("kind", choices=KINDS)
    write.add_argument("seed", type=int)
    write.add_argument("file", type=Path)
    return parser.parse_args()


def main(args):
    if args.job == "write":
        protocol = Protocol(args.seed, args.kind == "rich")
        write_capture(protocol, args.file)
        print(protocol.describe(), file=sys.stderr)
        print(shlex.join(server_command(protocol)).replace("'{port}'", "{port}"))
        return 0
    protocols = [Protocol(seed, args.job == "rich") for seed in range(args.first, args.end)]
    protocols = [protocol for protocol in protocols if args.feature in (None, *protocol.features)]
    if args.list:
        for protocol in protocols:
            print(f"{protocol.seed:4} {protocol.describe()}")
        return 0
    with TemporaryDirectory() as folder:
        if args.keep:
            args.keep.mkdir(parents=True, exist_ok=True)
            folder = mkdtemp(prefix="runs-", dir=args.keep)
            print(f"keeping the runs in {folder}")
        return 1 if failed_seeds(protocols, Path(folder), args.time) else 0


sys.exit(main(arguments()))
