"""Speaks an invented protocol, and aborts when one value of one valid request has grown. usage: SEED PORT [rich]"""

import site
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from invented import Protocol
from invented.server import serve

is_rich = sys.argv[3:] == ["rich"]
if is_rich and sys.flags.no_site:
    site.main()  # for cobs, msgpack and cbor2
serve(Protocol(int(sys.argv[1]), is_rich), int(sys.argv[2]))
