"""A pinboard server with six defects of the kind that real servers have. It is for practice, and binds to loopback.

usage: python server.py PORT

    HELLO name
    PIN colour size, then so many bytes and a line end
    READ number
    PAGES notes-on-a-page
    BYE
"""

import socket
import struct
import sys
from io import BufferedReader

LONGEST_LINE = 2000
LARGEST_NOTE = 4096


class Pinboard:
    name: str

    def __init__(self, stream: BufferedReader) -> None:
        self.stream = stream
        self.notes: list[bytes] = []

    def hello(self, name: str) -> str:
        self.badge = struct.pack("B", len(name)) + name.encode("latin-1")  # defect: a name can be longer than 255
        self.name = name
        return ("200 hello " + name + ", you have %d notes") % len(self.notes)  # defect: the name is part of the format

    def pin(self, arguments: str) -> str:
        colour, _, size = arguments.partition(" ")
        if not is_number(size) or int(size) > LARGEST_NOTE:
            return "501 bad size"
        note = self.stream.read(int(size) + 2).removesuffix(b"\r\n")
        if colour not in ("red", "yellow"):
            return "502 no such colour"
        self.notes.append(note)
        return f"201 note {len(self.notes)} pinned by {self.name}"  # defect: HELLO may never have come

    def read(self, number: str) -> str:
        if not is_number(number.removeprefix("-")) or int(number) > len(self.notes):
            return "404 no such note"
        note = self.notes[int(number) - 1] if self.notes else b""  # defect: nothing stops a negative number
        return f"200 {note.decode()!a}"  # defect: a note need not be UTF-8

    def pages(self, size: str) -> str:
        if not is_number(size):
            return "501 bad size"
        return f"200 {-(-len(self.notes) // int(size))} pages"  # defect: the size can be zero


def is_number(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) < 10


def converse(connection: socket.socket, stream: BufferedReader) -> None:
    board = Pinboard(stream)
    commands = {"HELLO": board.hello, "PIN": board.pin, "READ": board.read, "PAGES": board.pages}
    connection.sendall(b"200 pinboard ready\r\n")
    while (line := stream.readline(LONGEST_LINE)).endswith(b"\n"):
        verb, _, arguments = line.decode("latin-1").rstrip("\r\n").partition(" ")
        if verb == "BYE":
            connection.sendall(b"200 bye\r\n")
            return
        reply = commands[verb](arguments) if verb in commands else "500 unknown command"
        connection.sendall(reply.encode("latin-1") + b"\r\n")


def main() -> None:
    with socket.create_server(("127.0.0.1", int(sys.argv[1]))) as listener:
        while True:
            connection, _ = listener.accept()
            with connection, connection.makefile("rb") as stream:
                try:
                    converse(connection, stream)
                except ConnectionError:
                    continue


if __name__ == "__main__":
    main()
