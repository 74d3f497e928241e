"""Stands in for an agent: calls tools of a server, and prints the text of each result.

usage: client.py URL|stdio TOOL...
"""

import json
import socket
import subprocess
import sys
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import urljoin, urlsplit
from urllib.request import Request, urlopen

Json = dict[str, Any]
Exchange = Callable[[bytes], Json]


def first_reply(lines: Iterable[bytes]) -> Json:
    texts = (line.removeprefix(b"data: ") for line in lines)
    messages = (json.loads(text) for text in texts if text.startswith(b"{"))
    return next(message for message in messages if "id" in message)


def post(url: str, body: bytes) -> Any:
    return urlopen(Request(url, body, {"Content-Type": "application/json"}))


def over_stdio() -> Exchange:
    ours, theirs = socket.socketpair()
    theirs.setblocking(False)
    subprocess.Popen(["python3", "rows.py"], stdin=theirs, stdout=theirs)
    lines = ours.makefile("rb")

    def exchange(body: bytes) -> Json:
        ours.sendall(body + b"\n")
        return first_reply(lines)

    return exchange


def over_posts(url: str) -> Exchange:
    def exchange(body: bytes) -> Json:
        response = post(url, body)
        is_json = response.headers["Content-Type"] == "application/json"
        return first_reply([response.read()] if is_json else response)

    return exchange


def over_stream(url: str) -> Exchange:
    events = urlopen(Request(url, headers={"Accept": "text/event-stream"}))
    endpoint = next(line[6:].decode().strip() for line in events if line.startswith(b"data: "))

    def exchange(body: bytes) -> Json:
        post(urljoin(url, endpoint), body)
        return first_reply(events)

    for params in {}, {"cursor": "2"}:
        exchange(json.dumps({"jsonrpc": "2.0", "id": "list", "method": "tools/list", "params": params}).encode())
    return exchange


def over_websocket(url: str) -> Exchange:
    stream = socket.create_connection(("127.0.0.1", urlsplit(url).port)).makefile("rwb")
    headers = ["Host: 127.0.0.1", "Connection: Upgrade", "Upgrade: websocket", "X-Claude-Code-Ide-Authorization: 1"]
    stream.write("\r\n".join(["GET / HTTP/1.1", *headers, "", ""]).encode())
    stream.flush()
    while stream.readline().strip():
        pass

    def exchange(body: bytes) -> Json:
        for first, part in (b"\x01", body[:40]), (b"\x80", body[40:]):
            stream.write(first + bytes([128 + len(part)]) + bytes(4) + part)
        stream.flush()
        length = stream.read(2)[1]
        return first_reply([stream.read(int.from_bytes(stream.read(2), "big") if length == 126 else length)])

    return exchange


def connect(place: str) -> Exchange:
    if place == "stdio":
        return over_stdio()
    if place.startswith("ws:"):
        return over_websocket(place)
    return over_stream(place) if place.endswith("/sse") else over_posts(place)


send = connect(sys.argv[1])
for number, tool in enumerate(sys.argv[2:]):
    reply = send(json.dumps({"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": {"name": tool}}).encode())
    assert reply["id"] == number, reply
    print(reply["result"]["content"][0]["text"].split(",")[0])
