"""An SSH server on asyncssh that runs nothing. Usage: shell_host.py PORT [bare] [faulty] [verbose]

bare: it has no terminal and no subsystem. faulty: it aborts on a very wide terminal. verbose: it logs every packet.
"""

import asyncio
import logging
import os
import sys
from pathlib import Path

import asyncssh

FLAGS = sys.argv[2:]


class Session(asyncssh.SSHServerSession):
    def connection_made(self, channel):
        self.channel = channel

    def pty_requested(self, terminal, size, modes):
        if "faulty" in FLAGS and size[0] > 4096:
            os.abort()
        return "bare" not in FLAGS

    def shell_requested(self):
        return "bare" not in FLAGS

    def subsystem_requested(self, subsystem):
        return "bare" not in FLAGS

    def exec_requested(self, command):
        return True

    def data_received(self, data, kind):
        self.channel.write(data)


class Server(asyncssh.SSHServer):
    def password_auth_supported(self):
        return True

    def validate_password(self, user, password):
        return f"{user} {password}" == Path("/etc/login").read_text()

    def session_requested(self):
        return Session()


async def main():
    logging.basicConfig(filename="/logs/log", level=logging.DEBUG, format="%(message)s")
    asyncssh.set_debug_level(3 if "verbose" in FLAGS else 2)
    keys = Path("/etc/.ssh/authorized_keys")
    await asyncssh.listen(
        "127.0.0.1",
        int(sys.argv[1]),
        server_factory=Server,
        server_host_keys=["/etc/host_key"],
        authorized_client_keys=str(keys) if keys.read_text() else None,
        encoding=None,
        line_editor=False,
        agent_forwarding=False,
        gss_host=None,
    )
    await asyncio.Event().wait()


asyncio.run(main())
