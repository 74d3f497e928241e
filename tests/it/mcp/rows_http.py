"""The server of rows.py over HTTP, on a port that it writes to the file `port`.

/json and /events reply to a post in those forms, /sse is the transport of 2024, and / takes a WebSocket.
"""

import json
import os
import queue
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from rows import Json, answer

outbox: queue.Queue[Json] = queue.Queue()


def as_event(message: Json) -> bytes:
    return f"event: message\r\ndata: {json.dumps(message)}\r\n\r\n".encode()


class Handler(BaseHTTPRequestHandler):
    def begin(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def do_POST(self) -> None:
        sent = answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        if self.path.startswith("/messages"):
            self.begin(202, {})
            for message in sent:
                outbox.put(message)
        elif self.path == "/events":
            self.begin(200, {"Content-Type": "text/event-stream"})
            self.wfile.write(b"".join(map(as_event, sent)))
        else:
            self.begin(200, {"Content-Type": "application/json"})
            self.wfile.write(json.dumps(sent[-1], indent=1).encode())

    def do_GET(self) -> None:
        if self.path != "/sse":
            return self.serve_websocket()
        self.begin(200, {"Content-Type": "text/event-stream"})
        self.wfile.write(b"event: endpoint\ndata: /messages?session=1\n\n")
        while True:
            self.wfile.write(as_event(outbox.get()))

    def serve_websocket(self) -> None:
        self.protocol_version = "HTTP/1.1"
        self.begin(101, {"Connection": "Upgrade", "Upgrade": "websocket"})
        while head := self.rfile.read(2):
            length = head[1] & 127
            if length == 126:
                length = int.from_bytes(self.rfile.read(2), "big")
            mask = self.rfile.read(4)
            payload = bytes(byte ^ mask[at % 4] for at, byte in enumerate(self.rfile.read(length)))
            for message in answer(json.loads(payload)):
                text = json.dumps(message).encode().ljust(126)
                self.wfile.write(b"\x81\x7e" + len(text).to_bytes(2, "big") + text)


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
Path("port.new").write_text(str(server.server_port))
os.rename("port.new", "port")
server.serve_forever()
