"""Servers that need a login: a registry, a code host and a cluster. Each logs who came to `seen`."""

import base64
import io
import json
import os
import ssl
import subprocess
import sys
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SECRET = sys.argv[1]


def package():
    manifest = b'{"name": "dep", "version": "1.0.0"}'
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        entry = tarfile.TarInfo("package/package.json")
        entry.size = len(manifest)
        tar.addfile(entry, io.BytesIO(manifest))
    return archive.getvalue()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def is_logged_in(self):
        scheme, _, login = self.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "basic":
            login = base64.b64decode(login).decode().partition(":")[2]
        return login == SECRET or bool(self.connection.getpeercert())

    def reply(self, status, body, kind="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("WWW-Authenticate", 'Basic realm="test"')
        self.end_headers()
        self.wfile.write(body)

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path, _, query = self.path.partition("?")
        with open("seen", "a") as seen:
            print("login", self.is_logged_in(), path, file=seen)
        if not self.is_logged_in() and path != "/public":
            return self.reply(401, b"{}")
        if path.startswith("/repo.git"):
            variables = dict(os.environ, GIT_PROJECT_ROOT=".", GIT_HTTP_EXPORT_ALL="1", REMOTE_USER="dev")
            variables.update(PATH_INFO=path, QUERY_STRING=query, REQUEST_METHOD=self.command)
            variables.update(CONTENT_TYPE=self.headers.get("Content-Type", ""))
            output = subprocess.run(["git", "http-backend"], input=body, env=variables, capture_output=True)
            head, _, content = output.stdout.partition(b"\r\n\r\n")
            return self.reply(200, content, head.decode().split("Content-Type: ")[1].split("\r")[0])
        if path == "/dep.tgz":
            return self.reply(200, package())
        version = {"name": "dep", "version": "1.0.0", "dist": {"tarball": f"https://{self.headers['Host']}/dep.tgz"}}
        manifest = {"name": "dep", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
        self.reply(200, json.dumps(manifest if path == "/dep" else {"login": "dev"}).encode())

    do_GET = do_POST = answer

    def log_message(self, *_):
        pass


def server(port, certificate, clients=None):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(f"{certificate}.crt", f"{certificate}.key")
    if clients:
        tls.verify_mode = ssl.CERT_OPTIONAL
        tls.load_verify_locations(clients)
    made = ThreadingHTTPServer(("198.51.100.10", port), Handler)
    made.socket = tls.wrap_socket(made.socket, server_side=True, do_handshake_on_connect=False)
    return made


servers = [server(8443, "leaf"), server(6443, "cluster", "cluster-ca.crt")]
if os.fork() == 0:
    for each in servers:
        threading.Thread(target=each.serve_forever).start()
    threading.Event().wait()
