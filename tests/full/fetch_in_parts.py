"""Runs a statement on PostgreSQL and fetches its rows one at a time, as a driver's cursor does.

A `COPY FROM` is sent no rows. Prints the kind of each reply, and the text of an error. libpq makes the connection.
"""

import ctypes
import socket
import struct
import sys

libpq = ctypes.CDLL("libpq.so.5")
libpq.PQconnectdb.restype = ctypes.c_void_p
session = ctypes.c_void_p(libpq.PQconnectdb(b"sslmode=disable"))
server = socket.fromfd(libpq.PQsocket(session), socket.AF_INET, socket.SOCK_STREAM)
server.setblocking(True)
replies = server.makefile("rb")


def send(kind: bytes, body: bytes = b"") -> None:
    server.sendall(kind + struct.pack(">I", len(body) + 4) + body)


def receive_until(last: str) -> str:
    """Returns the kind of the reply that it stopped at."""
    while True:
        kind, length = struct.unpack(">cI", replies.read(5))
        body = replies.read(length - 4)
        print(body if kind == b"E" else kind.decode(), end="\n" if kind == b"Z" else " ")
        if kind.decode() in last:
            return str(kind.decode())


send(b"P", b"\0" + sys.argv[1].encode() + b"\0\0\0")
send(b"B", bytes(8))
stopped_at = "s"
while stopped_at == "s":
    send(b"E", b"\0" + struct.pack(">I", 1))
    send(b"H")
    stopped_at = receive_until("sCEG")
if stopped_at == "G":
    send(b"c")
send(b"S")
receive_until("Z")
