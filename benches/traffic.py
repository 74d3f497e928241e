"""A web server on loopback, and the benchmark's clients for it.

usage: traffic.py serve | traffic.py connect|download|upload|stream|hold|bursts PORT [tls]
"""

import http.client
import os
import resource
import selectors
import socket
import ssl
import statistics
import sys
import threading
import time
from pathlib import Path

BLOCK = (b"the quick brown fox jumps over the lazy dog, " * 30000)[: 1 << 20]
BLOCKS = 500
CHUNKS = 500
BURST = 10_000


def drain(peer: socket.socket, count: int) -> None:
    buffer = bytearray(len(BLOCK))
    while count > 0 and (received := peer.recv_into(buffer, min(count, len(buffer)))):
        count -= received


def send_stream(peer: socket.socket) -> None:
    """Each chunk is the time at which it was sent."""
    peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n")
    for _ in range(CHUNKS):
        time.sleep(0.002)
        line = b"%d\n" % time.monotonic_ns()
        peer.sendall(b"%x\r\n%s\r\n" % (len(line), line))
    peer.sendall(b"0\r\n\r\n")


def answer(peer: socket.socket) -> None:
    while head := peer.recv(4096):
        if head.startswith(b"GET /stream"):
            send_stream(peer)
            continue
        if head.startswith(b"PUT"):
            drain(peer, BLOCKS * len(BLOCK) - len(head.partition(b"\r\n\r\n")[2]))
        blocks = BLOCKS if head.startswith(b"GET /large") else 0
        peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (blocks * len(BLOCK)))
        for _ in range(blocks):
            peer.sendall(BLOCK)
    peer.close()


def accept(server: socket.socket) -> None:
    while True:
        threading.Thread(target=answer, args=[server.accept()[0]]).start()


def echo(server: socket.socket) -> None:
    """Serves a burst on one thread."""
    selector = selectors.DefaultSelector()
    selector.register(server, selectors.EVENT_READ)
    peers: dict[int, socket.socket] = {}
    while True:
        for key, _ in selector.select():
            if key.fileobj is server:
                peer = server.accept()[0]
                peers[peer.fileno()] = peer
                selector.register(peer, selectors.EVENT_READ)
            elif received := peers[key.fd].recv(len(BLOCK)):
                peers[key.fd].sendall(received)
            else:
                selector.unregister(key.fd)
                peers.pop(key.fd).close()


def burst() -> None:
    """Every connection is open at once, and has carried enough to fill a buffer each way."""
    # The supervisor holds two descriptors for each, under the same limit.
    count = min(BURST, most_files // 2 - 100)
    peers = [socket.create_connection(("127.0.0.1", int(sys.argv[2]))) for _ in range(count)]
    for peer in peers:
        peer.sendall(b"\xff" * 40_000)
        drain(peer, 40_000)
    for peer in peers:
        peer.close()


def serve() -> None:
    plain, secure, many = (socket.create_server(("127.0.0.1", 0), backlog=4000) for _ in range(3))
    print(*(server.getsockname()[1] for server in (plain, secure, many)))
    threading.Thread(target=echo, args=[many]).start()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("leaf.crt", "leaf.k")
    threading.Thread(target=accept, args=[context.wrap_socket(secure, server_side=True)]).start()
    accept(plain)


def request(method: str, path: str, blocks: int = 0) -> socket.socket:
    peer = socket.create_connection(("127.0.0.1", int(sys.argv[2])))
    if "tls" in sys.argv:
        peer = ssl.create_default_context().wrap_socket(peer, server_hostname="localhost")
    peer.sendall(f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {blocks * len(BLOCK)}\r\n\r\n".encode())
    for _ in range(blocks):
        peer.sendall(BLOCK)
    assert peer.recv(12) == b"HTTP/1.1 200"
    return peer


def seconds(test: str) -> float:
    started = time.perf_counter()
    if test == "download":
        drain(request("GET", "/large"), BLOCKS * len(BLOCK))
    elif test == "upload":
        request("PUT", "/", BLOCKS)
    else:
        request("GET", "/").recv(99)
    return time.perf_counter() - started


def chunk_delays() -> list[float]:
    model = http.client.HTTPSConnection("localhost", int(sys.argv[2]))
    model.request("GET", "/stream", headers={"x-api-key": os.environ["ANTHROPIC_API_KEY"]})
    return [(time.monotonic_ns() - int(line)) / 1e6 for line in model.getresponse()]


most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
if sys.argv[1] == "serve":
    serve()
elif sys.argv[1] == "hold":
    held = [request("GET", "/") for _ in range(1000)]
    Path("holding").touch()
    sys.stdin.read()
elif sys.argv[1] == "bursts":
    for _ in range(2):
        burst()
    Path("burst").touch()
    sys.stdin.read()
elif sys.argv[1] == "stream":
    print(statistics.median(chunk_delays()))
elif sys.argv[1] == "connect":
    print(statistics.median(seconds("connect") for _ in range(500)) * 1e3)
else:
    print(BLOCKS * len(BLOCK) / 1e6 / seconds(sys.argv[1]))
