"""Takes messages of a length, a text and an HMAC, and dies of a long text. usage: sealed.py PORT"""

import hmac
import os
import socket
import sys
from contextlib import suppress

KEY = os.environ["FUZZPROTO_HMAC_KEY"].encode()
listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
while True:
    connection, _ = listener.accept()
    with suppress(OSError), connection, connection.makefile("rb") as stream:
        while len(head := stream.read(2)) == 2:
            body = stream.read(int.from_bytes(head))
            is_sealed = body[-32:] == hmac.digest(KEY, head + body[:-32], "sha256")
            if is_sealed and len(body) > 32 + 99:
                print("the key was", KEY.decode(), flush=True)
                os.abort()
            connection.sendall(b"yes\n" if is_sealed else b"no\n")
