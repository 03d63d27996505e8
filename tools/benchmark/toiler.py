"""A line server that is bound by the processor: it derives a key from each line. usage: toiler.py PORT"""

import hashlib
import socket
import sys
from contextlib import suppress

SESSION = """
version: 1
sessions:
- transport: tcp
  legs:
  - {from: client, tokens: [{string: LOGIN}, {delimiter: " "}, {string: sesame}, {delimiter: "\\n"}]}
  - {from: server, tokens: [{string: OK}, {delimiter: "\\n"}]}
"""
_ROUNDS = 5000

if __name__ == "__main__":
    with socket.create_server(("127.0.0.1", int(sys.argv[1]))) as listener:
        while True:
            with suppress(OSError), listener.accept()[0] as peer, peer.makefile("rb") as lines:
                hashlib.pbkdf2_hmac("sha256", lines.readline(), b"salt", _ROUNDS)
                peer.sendall(b"OK\n")
