"""Makes random file calls under the current directory, and prints how each ended.

usage: random_calls.py SEED COUNT
"""

import ctypes
import errno
import mmap
import os
import random
import sys

NAMES = [b"a", b"b", b"c", b"odd \n\xff"]
libc = ctypes.CDLL(None, use_errno=True)
chance = random.Random(int(sys.argv[1]))


def path():
    parts = [chance.choice(NAMES) for _ in range(chance.choice([1, 1, 1, 2, 2, 3]))]
    return b"/".join(parts) + chance.choice([b""] * 20 + [b"/", b"/."])


def write(name, extra):
    descriptor = os.open(name, os.O_WRONLY | extra, 0o666)
    try:
        os.write(descriptor, chance.randbytes(chance.choice([0, 9, 9, 200_000])))
    finally:
        os.close(descriptor)


def write_mapped(name, _):
    with open(name, "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[0] ^= 1


def read(name, _):
    os.close(os.open(name, chance.choice([os.O_RDONLY, os.O_NOFOLLOW])))


def rename_with(name, other, flags):
    if libc.renameat2(-100, name, -100, other, flags):
        raise OSError(ctypes.get_errno(), "")


CALLS = {
    "create": lambda a, _: write(a, os.O_CREAT | chance.choice([0, os.O_EXCL, os.O_TRUNC])),
    "append": lambda a, _: write(a, os.O_CREAT | os.O_APPEND),
    "mmap": write_mapped,
    "read": read,
    "truncate": lambda a, _: os.truncate(a, chance.randrange(20)),
    "mkdir": lambda a, _: os.mkdir(a),
    "mkdir again": lambda a, _: os.mkdir(a, 0o750),
    "rmdir": lambda a, _: os.rmdir(a),
    "unlink": lambda a, _: os.unlink(a),
    "rename": os.rename,
    "exchange": lambda a, b: rename_with(a, b, 2),
    "noreplace": lambda a, b: rename_with(a, b, 1),
    "link": lambda a, b: os.link(a, b, follow_symlinks=False),
    "symlink": lambda a, b: os.symlink(b, a),
    "chmod": lambda a, _: os.chmod(a, chance.choice([0o700, 0o755, 0o777, 0o555])),
    "utime": lambda a, _: os.utime(a, (5, chance.randrange(999)), follow_symlinks=False),
    "xattr": lambda a, _: os.setxattr(a, "user.note", chance.randbytes(3)),
}

for _ in range(int(sys.argv[2])):
    call, first, second = chance.choice(list(CALLS)), path(), path()
    try:
        CALLS[call](first, second)
        outcome = "ok"
    except OSError as error:
        outcome = errno.errorcode[error.errno]
    except ValueError:
        outcome = "empty"
    print(call, first, second, outcome)
