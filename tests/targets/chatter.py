"""A peer made with the websockets library. The server dies of a long name. usage: chatter.py server|client PORT"""

import json
import os
import sys
from contextlib import suppress

if sys.argv[1] == "client":
    from websockets.sync.client import connect

    with connect(f"ws://127.0.0.1:{sys.argv[2]}/chat", compression=None, proxy=None) as peer:
        for request in ({"join": "lobby", "name": "alice"}, {"say": "good morning"}):
            peer.send(json.dumps(request))
            print(peer.recv())
    sys.exit()

import asyncio
import logging

from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed


async def converse(peer):
    with suppress(ConnectionClosed, ValueError, AttributeError, TypeError, RecursionError):
        async for message in peer:
            if len(json.loads(message).get("name", "")) > 200:
                os.abort()
            await peer.send('{"status": "welcome"}')


async def main():
    logging.disable()
    async with serve(converse, "127.0.0.1", int(sys.argv[2])) as server:
        await server.serve_forever()


asyncio.run(main())
