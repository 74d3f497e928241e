"""Makes file calls with bad arguments and prints each result, to be compared with and without reins."""

import ctypes
import os
import resource
import struct

SYS_OPENAT2 = 437
AT_FDCWD = -100
RESOLVE_NO_SYMLINKS, RESOLVE_BENEATH, RESOLVE_IN_ROOT = 4, 8, 16
CREATE = os.O_CREAT | os.O_WRONLY
UNMAPPED = ctypes.c_void_p(8)

c = ctypes.CDLL(None, use_errno=True)


def show(name, result):
    print(name, os.strerror(ctypes.get_errno()) if result < 0 else "ok")


os.symlink("loop", "loop")
os.symlink("/", "out")
paths = {
    "unmapped": UNMAPPED,
    "the last address": ctypes.c_void_p(2**64 - 1),
    "null": None,
    "empty": b"",
    "a long path": b"a" * 5000,
    "a long name": b"a" * 300,
    "a loop": b"loop",
    "a file with a slash": b"src/main.txt/",
    "beneath a file": b"src/main.txt/x",
    "the root": b"/",
    "a dot": b"src/.",
}
for name, path in paths.items():
    show(f"open {name}", c.open(path, os.O_RDONLY))
    show(f"create {name}", c.open(path, CREATE, 0o600))
    show(f"mkdir {name}", c.mkdir(path, 0o700))
    show(f"rename {name}", c.rename(path, b"x"))
    show(f"rmdir {name}", c.rmdir(path))

show("a closed directory", c.openat(999, b"x", 0))
show("unmapped arguments", c.execve(b"/bin/true", UNMAPPED, None))
show("a closed socket", c.connect(999, None, 16))

for path, resolve in [
    (b"out/etc/passwd", RESOLVE_BENEATH),
    (b"out/etc/passwd", RESOLVE_NO_SYMLINKS),
    (b"../project", RESOLVE_BENEATH),
    (b"/src/main.txt", RESOLVE_IN_ROOT),
    (b"src", 1 << 20),
]:
    how = struct.pack("QQQ", 0, 0, resolve)
    show(f"openat2 {path} {resolve}", c.syscall(SYS_OPENAT2, AT_FDCWD, path, how, ctypes.c_size_t(len(how))))

os.unlink("x")
os.unlink("out")
resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
show("no descriptor left", c.open(b"many", CREATE, 0o600))
print("left behind:", os.path.exists("many"))
