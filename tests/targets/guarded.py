"""A line server with a login, which shuts its clients out in one of several ways. usage: guarded.py HABIT PORT"""

import os
import socket
import sys
import time
from contextlib import suppress

habit, port = sys.argv[1:]
password = b"changed" if habit == "changed" else b"opensesame"
bad_logins, banned_until, connections, kept = 0, 0.0, 0, []


def answer(line, state):
    global password, bad_logins, banned_until
    verb, _, rest = line.strip().partition(b" ")
    if verb == b"LOGIN":
        state["in"] = rest == password and not (habit == "lock" and bad_logins >= 3)
        bad_logins += not state["in"]
        if habit == "ban" and not state["in"]:
            banned_until = time.monotonic() + 1
        return b"230 welcome" if state["in"] else b"530 no"
    if verb == b"BYE":
        return b"221 bye"
    if not state.get("in"):
        return b"530 log in first"
    if verb == b"PASSWORD":
        password = rest
    if verb == b"SAVE" and b"%n" in rest:
        os.abort()
    return b"250 done"


listener = socket.create_server(("127.0.0.1", int(port)))
while True:
    connection, _ = listener.accept()
    connections += 1
    if habit == "leak":
        kept.append(os.dup(0))
    if habit == "counted" and connections == 150:
        os.abort()
    with suppress(OSError), connection, connection.makefile("rb") as lines:
        state = {}
        for line in lines if time.monotonic() > banned_until else ():
            connection.sendall(answer(line, state) + b"\n")
    if habit == "rebind" and connections % 40 == 0:
        listener.close()
        time.sleep(0.3)
        listener = socket.create_server(("127.0.0.1", int(port)))
