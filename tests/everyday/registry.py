"""A package registry on loopback for npm, pip, cargo and Go, so that jobs can really install."""

from __future__ import annotations

import hashlib
import io
import json
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PORT = 4873
URL = f"http://127.0.0.1:{PORT}"

Routes = dict[str, bytes]


def npm_routes(folder: Path) -> Routes:
    routes = {"/npm/-/npm/v1/security/advisories/bulk": b"{}"}
    for file in folder.glob("*.tgz"):
        with tarfile.open(file) as archive:
            member = archive.extractfile("package/package.json")
            assert member, f"{file} has no package.json"
            manifest = json.load(member)
        name = manifest["name"]
        version = manifest["version"]
        path = f"/npm/{name}/-/{file.name}"
        routes[path] = file.read_bytes()
        manifest["dist"] = {"tarball": URL + path, "shasum": hashlib.sha1(routes[path]).hexdigest()}
        document = {"name": name, "dist-tags": {"latest": version}, "versions": {version: manifest}}
        routes[f"/npm/{name}"] = json.dumps(document).encode()
    return routes


def python_routes(folder: Path) -> Routes:
    routes = {}
    for file in folder.glob("*.whl"):
        name = file.name.split("-")[0].lower().replace("_", "-")
        routes[f"/files/{file.name}"] = file.read_bytes()
        routes[f"/simple/{name}/"] = f'<a href="/files/{file.name}">{file.name}</a>'.encode()
    return routes


def cargo_routes() -> Routes:
    files = {
        "Cargo.toml": b'[package]\nname = "greet"\nversion = "1.0.0"\nedition = "2021"\n',
        "src/lib.rs": b'pub const HELLO: &str = "hello";\n',
    }
    crate = io.BytesIO()
    with tarfile.open(fileobj=crate, mode="w:gz") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(f"greet-1.0.0/{name}")
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    checksum = hashlib.sha256(crate.getvalue()).hexdigest()
    index = {"name": "greet", "vers": "1.0.0", "deps": [], "features": {}, "cksum": checksum}
    return {
        "/cargo/config.json": json.dumps({"dl": f"{URL}/crates"}).encode(),
        "/cargo/gr/ee/greet": json.dumps(index).encode(),
        "/crates/greet/1.0.0/download": crate.getvalue(),
    }


def go_routes() -> Routes:
    name = "example.test/greet"
    manifest = f"module {name}\n".encode()
    module = io.BytesIO()
    with zipfile.ZipFile(module, "w") as archive:
        archive.writestr(f"{name}@v1.0.0/go.mod", manifest)
        archive.writestr(f"{name}@v1.0.0/greet.go", 'package greet\n\nconst Hello = "hello"\n')
    return {
        f"/go/{name}/@v/list": b"v1.0.0\n",
        f"/go/{name}/@v/v1.0.0.info": b'{"Version": "v1.0.0"}',
        f"/go/{name}/@v/v1.0.0.mod": manifest,
        f"/go/{name}/@v/v1.0.0.zip": module.getvalue(),
    }


def serve(packages: Path) -> None:
    """Serves on a thread of its own, for as long as this process lives."""
    routes = npm_routes(packages / "npm") | python_routes(packages / "python") | cargo_routes() | go_routes()

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self) -> None:
            self.send_response(200 if self.path in routes else 404)
            self.send_header("Content-Type", "text/html" if "/simple/" in self.path else "application/json")
            self.send_header("Content-Length", str(len(routes.get(self.path, b""))))
            self.end_headers()

        def do_GET(self) -> None:
            self.do_HEAD()
            self.wfile.write(routes.get(self.path, b""))

        def do_POST(self) -> None:
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.do_GET()

        def log_message(self, format: str, *args: object) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", PORT), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
