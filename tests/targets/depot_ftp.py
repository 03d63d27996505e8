"""pyftpdlib, with a fault in what looks at an uploaded file: a title of more than 100 bytes."""

import logging
import os
import sys
from pathlib import Path

from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.handlers import FTPHandler
from pyftpdlib.servers import FTPServer


def index_title(content):
    if content.startswith(b"title: ") and len(content) > 107:
        raise OverflowError("title")


class Indexing(FTPHandler):
    use_sendfile = False

    def on_file_received(self, file):
        try:
            index_title(Path(file).read_bytes())
        except OverflowError:
            sys.excepthook(*sys.exc_info())
            os._exit(1)


Path("ftp").mkdir(exist_ok=True)
Indexing.authorizer = DummyAuthorizer()
Indexing.authorizer.add_user("ann", "secret", "ftp", perm="elrw")
Indexing.auth_failed_timeout = 0
logging.basicConfig(handlers=[logging.NullHandler()])
FTPServer(("127.0.0.1", int(sys.argv[1])), Indexing).serve_forever()
