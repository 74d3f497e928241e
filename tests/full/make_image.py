"""Writes small container images for the tests of `--image`.

usage: make_image.py FORM OUTPUT LAYER...

FORM is `docker`, `oci`, `oci-zstd` or `oci-folder`. The first layer has busybox. Each LAYER adds one, and lists
its entries with commas between them: `NAME/`, `NAME=CONTENT`, `NAME->SYMLINK` or `NAME=>HARDLINK`.
"""

import gzip
import hashlib
import io
import json
import platform
import subprocess
import sys
import tarfile
from pathlib import Path

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
TOOLS = ["sh", "cat", "echo", "env", "id", "ls", "rm", "sleep", "stat", "touch"]
Member = tuple[tarfile.TarInfo, bytes]


def file(name: str, content: bytes) -> Member:
    info = tarfile.TarInfo(name)
    info.size, info.mode = len(content), 0o755
    return info, content


def member(text: str) -> Member:
    for mark, kind in [("->", tarfile.SYMTYPE), ("=>", tarfile.LNKTYPE)]:
        if mark in text:
            info = tarfile.TarInfo()
            info.name, info.linkname = text.split(mark)
            info.type = kind
            return info, b""
    if text.endswith("/"):
        info = tarfile.TarInfo(text)
        info.type, info.mode = tarfile.DIRTYPE, 0o555
        return info, b""
    name, _, content = text.partition("=")
    return file(name, content.encode())


def tar(members: list[Member]) -> bytes:
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for info, content in members:
            archive.addfile(info, io.BytesIO(content))
    return out.getvalue()


def digest(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def zstd_in_frames(content: bytes) -> bytes:
    """Two frames, with one to skip between them, as `zstd:chunked` has."""
    halves = [content[:1000], content[1000:]]
    frames = [subprocess.check_output(["zstd", "-1c"], input=half) for half in halves]
    return b"\x50\x2a\x4d\x18\x02\x00\x00\x00xx".join(frames)


def oci_files(config: bytes, layers: list[bytes]) -> dict[str, bytes]:
    files = {"oci-layout": b'{"imageLayoutVersion": "1.0.0"}'}

    def blob(content: bytes) -> dict[str, object]:
        files["blobs/" + digest(content).replace(":", "/")] = content
        return {"digest": digest(content), "size": len(content)}

    manifest = blob(json.dumps({"config": blob(config), "layers": [blob(layer) for layer in layers]}).encode())
    platforms = [
        {"digest": digest(b"not saved"), "platform": {"os": "linux", "architecture": "s390x"}},
        {**manifest, "platform": {"os": "linux", "architecture": ARCHITECTURE}},
    ]
    files["index.json"] = json.dumps({"manifests": [blob(json.dumps({"manifests": platforms}).encode())]}).encode()
    return files


def docker_files(config: bytes, layers: list[bytes]) -> dict[str, bytes]:
    files = {f"{number}/layer.tar": layer for number, layer in enumerate(layers)}
    manifest = [{"Config": "config.json", "Layers": list(files)}]
    return {**files, "config.json": config, "manifest.json": json.dumps(manifest).encode()}


def main(form: str, output: str, *added: str) -> None:
    base = [file("bin/busybox", Path("/bin/busybox").read_bytes()), *(member(f"bin/{name}->busybox") for name in TOOLS)]
    layers = [tar(base), *(tar([member(text) for text in layer.split(",")]) for layer in added)]
    settings = {
        "os": "linux",
        "architecture": ARCHITECTURE,
        "config": {"Env": ["PATH=/bin", "GREETING=from the image", "HOME=/nowhere"]},
        "rootfs": {"diff_ids": [digest(layer) for layer in layers]},
    }
    config = json.dumps(settings).encode()
    if form == "docker":
        files = docker_files(config, layers)
    elif form == "oci-zstd":
        files = oci_files(config, [zstd_in_frames(layer) for layer in layers])
    else:
        files = oci_files(config, [gzip.compress(layer, 1) for layer in layers])
    if form != "oci-folder":
        Path(output).write_bytes(tar([file(name, content) for name, content in files.items()]))
        return
    for name, content in files.items():
        Path(output, name).parent.mkdir(parents=True, exist_ok=True)
        Path(output, name).write_bytes(content)


if __name__ == "__main__":
    main(*sys.argv[1:])
