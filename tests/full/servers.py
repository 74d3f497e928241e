"""A resolver, web servers, a web proxy, a mail server and a UDP echo. Each logs what it sees to `seen`."""

import gzip
import os
import socket
import socketserver
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler

import agent_hosts

ADDRESS = "198.51.100.10"
SPECIAL = {"rebound.example.test": "127.0.0.1", "missing.example.test": None}


def log(*words):
    with open("seen", "a") as seen:
        print(*words, file=seen)


class Resolver(socketserver.BaseRequestHandler):
    def handle(self):
        query, sock = self.request
        labels, at = [], 12
        while query[at]:
            labels.append(query[at + 1 : at + 1 + query[at]].decode())
            at += 1 + query[at]
        name, kind = ".".join(labels), query[at + 2]
        log("dns", name)
        address = None if name.endswith("corp.test") else SPECIAL.get(name, ADDRESS)
        data = {16: b"\x04text"}
        if name.startswith("six."):
            data[28] = socket.inet_pton(socket.AF_INET6, "2001:db8::10")
        elif address:
            data[1] = socket.inet_aton(address)
        answer = data.get(kind, b"")
        head = query[:2] + bytes([0x81, 0x80 if address else 0x83, 0, 1, 0, bool(answer), 0, 0, 0, 0])
        record = bytes([0xC0, 12, 0, kind, 0, 1, 0, 0, 0, 60, 0, len(answer)]) + answer
        sock.sendto(head + query[12 : at + 5] + (record if answer else b""), self.client_address)


class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        log("udp", self.request[0].decode())
        self.request[1].sendto(self.request[0], self.client_address)


class Mail(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\n")
        self.wfile.write(self.rfile.readline().upper())


class Web(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def answer(self):
        body, reply = self.body(), b"hello\n"
        if self.headers["Host"].endswith(agent_hosts.DOMAINS):
            return agent_hosts.answer(self, body, log)
        log("http", self.command, self.headers["Host"] + self.path, self.headers.get("Authorization", ""))
        extra = b""
        if self.path.startswith("http:"):
            log("proxy", self.path, self.headers.get("Proxy-Authorization", ""))
        if self.path == "/socket":
            self.wfile.write(b"HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n")
            return self.wfile.write(self.rfile.readline().upper())
        if self.path == "/mcp":
            # The second event waits until the client has shown that it got the first.
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: %s\n\n" % body)
            while not os.path.exists("../project/got-first"):
                threading.Event().wait(0.02)
            self.close_connection = True
            return self.wfile.write(b"data: done\n\n")
        if self.path.startswith("/repo.git"):
            return self.git(body)
        if self.path.endswith("/echo"):
            reply = self.headers["Authorization"].encode() + b"\n"
        elif self.path == "/size":
            reply = b"%d\n" % len(body)
        elif self.path.startswith("/aws"):
            reply = b"%r\n" % self.is_signed(body)
        elif self.path == "/cookies":
            reply = b"%r\n" % self.headers.get_all("Cookie")
        elif self.path == "/many-headers":
            extra = b"X-Filler: 1\r\n" * 120
        if self.path.startswith("/zipped"):
            extra, reply = b"Content-Encoding: gzip\r\n", gzip.compress(reply)
        self.wfile.write(b"HTTP/1.1 200 OK\r\n%sContent-Length: %d\r\n\r\n%s" % (extra, len(reply), reply))

    def git(self, body):
        path, _, query = self.path.partition("?")
        variables = dict(os.environ, GIT_PROJECT_ROOT=".", GIT_HTTP_EXPORT_ALL="1", REMOTE_USER="dev", PATH_INFO=path)
        variables.update(QUERY_STRING=query, REQUEST_METHOD=self.command, CONTENT_TYPE=self.headers.get("Content-Type", ""))
        output = subprocess.run(["git", "http-backend"], input=body, env=variables, capture_output=True).stdout
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n%s" % (len(output.partition(b"\r\n\r\n")[2]), output))

    def is_signed(self, body):
        from botocore import auth, awsrequest, credentials

        given = self.headers["Authorization"]
        headers = {name: self.headers[name] for name in given.split("SignedHeaders=")[1].split(",")[0].split(";")}
        request = awsrequest.AWSRequest(self.command, "https://" + self.headers["Host"] + self.path, headers, body)
        request.context["timestamp"] = self.headers["X-Amz-Date"]
        signer = auth.SigV4Auth(credentials.Credentials("real-key-id", "real-secret-key"), "sqs", "eu")
        signature = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
        return "=real-key-id/" in given and given.endswith(signature)

    def do_CONNECT(self):
        log("proxy", self.path)
        if self.path.startswith("locked."):
            return self.send_error(407)
        server = socket.create_connection((ADDRESS, 443))
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        threading.Thread(target=lambda: [self.connection.sendall(data) for data in iter(lambda: server.recv(9999), b"")]).start()
        for data in iter(lambda: self.connection.recv(9999), b""):
            server.sendall(data)
        server.shutdown(socket.SHUT_RDWR)
        self.close_connection = True

    do_GET = do_POST = do_DELETE = answer

    def log_message(self, *_):
        pass


class Server(socketserver.ThreadingTCPServer):
    address_family = socket.AF_INET6

    def handle_error(self, *_):
        pass


tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("leaf.crt", "leaf.key")
secure = Server(("::", 443), Web)
secure.socket = tls.wrap_socket(secure.socket, server_side=True, do_handshake_on_connect=False)
secure_mail = Server(("::", 465), Mail)
secure_mail.socket = tls.wrap_socket(secure_mail.socket, server_side=True, do_handshake_on_connect=False)
servers = [secure, secure_mail, Server(("::", 25), Mail), Server(("::", 80), Web), Server(("::", 3128), Web)]
servers += [socketserver.UDPServer(("127.0.0.53", 53), Resolver), socketserver.UDPServer((ADDRESS, 7), Echo)]
if os.fork() == 0:
    for server in servers:
        threading.Thread(target=server.serve_forever).start()
    threading.Event().wait()
