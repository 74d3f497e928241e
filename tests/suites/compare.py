"""Runs other people's test suites with and without reins, and compares each result.

usage: compare.py BINARY [SUITE...]

Start it as root. Each suite gets a throw-away home, a plain user, and a private network.
"""

from __future__ import annotations

import fnmatch
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

USER = 54324
PREPARE = "ip link set lo up && mount -t tmpfs none /tmp && mount -t tmpfs none /dev/shm"
CPYTHON = "os posix shutil tempfile subprocess socket signal asyncio".split()
STRESSORS = """
    access chdir chmod chown copy-file dentry dir dirdeep dirmany dup fallocate fcntl fifo filename
    flock fpunch fstat getdent hdd inotify lease link locka lockf lockofd mknod open rename sendfile
    splice symlink sync-file touch utime xattr
    clone daemon exec fork kill mq msg pipe pthread pty sem-sysv session shm shm-sysv sigchld signal
    sock sockpair spawn vfork wait zombie
""".split()

# A test's name, and how it went.
Results = dict[str, str]
# Runs a command in the suite's world, and gives its output and its folder.
Runner = Callable[[list[str]], tuple[str, Path]]


def cpython(name: str, run: Runner) -> Results:
    flags = ["-v", "--timeout=600", "--tempdir=work", "--junit-xml=results.xml"]
    output, folder = run(["python3", "-m", "test", *flags, name])
    if not (folder / "results.xml").exists():
        return {name: f"crashed: {output[-2000:]}"}
    results = {}
    for case in ElementTree.parse(folder / "results.xml").iter("testcase"):
        marks = [mark for mark in case if mark.tag in ("error", "failure", "skipped")]
        why = (marks[0].text or "").strip().rpartition("\n")[2] if marks else ""
        results[case.get("name", name)] = f"{marks[0].tag}: {why}" if marks else "ok"
    return results


def stress_ng(name: str, run: Runner) -> Results:
    output, _ = run(["stress-ng", f"--{name}=2", "--timeout=2", "--verify"])
    trouble = re.search(r"(fail|error): .*", output) or re.search(r"skipp.*", output)
    if trouble:
        return {f"stress-ng.{name}": f"{'skipped' if 'skipp' in trouble[0] else 'failure'}: {trouble[0]}"}
    return {f"stress-ng.{name}": "ok" if " successful run completed" in output else f"crashed: {output}"}


def runner(root: Path, wrapper: list[str]) -> Runner:
    def run(command: list[str]) -> tuple[str, Path]:
        home = Path(tempfile.mkdtemp(dir=root))
        work = home / "project"
        work.mkdir()
        for folder in (home, work):
            os.chown(folder, USER, USER)
        private = "unshare --net --ipc --pid --fork --kill-child --mount-proc".split()
        plain = f"setpriv --reuid={USER} --regid={USER} --clear-groups timeout -k 5 900"
        finished = subprocess.run(
            [*private, "sh", "-c", f'{PREPARE} && {plain} "$@"; exit', "-", *wrapper, *command],
            cwd=work,
            env={"HOME": str(home), "PATH": "/usr/bin:/usr/sbin", "LANG": "C.UTF-8"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        return finished.stdout.decode(errors="replace"), work

    return run


def main() -> int:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    lines = Path(__file__).with_name("deliberate.txt").read_text().splitlines()
    deliberate = [line for line in lines if line and not line.startswith("#")]
    suites = {f"test_{name}": cpython for name in CPYTHON} | dict.fromkeys(STRESSORS, stress_ng)
    root = Path(tempfile.mkdtemp(prefix="reins-suites-", dir="/var/tmp"))
    root.chmod(0o755)
    binary, backend = str(shutil.copy(sys.argv[1], root)), os.environ.get("REINS_BACKEND", "auto")
    runners = [runner(root, []), runner(root, [binary, "exec", "--backend", backend, "--"])]
    same = excused = differing = 0
    with ThreadPoolExecutor(4) as pool:
        pairs = [
            [pool.submit(suites[name], name, run) for run in runners]
            for name in sys.argv[2:] or suites
        ]
        for pair in pairs:
            without, under = (future.result() for future in pair)
            for test in sorted(without.keys() | under.keys()):
                before, after = without.get(test, "absent"), under.get(test, "absent")
                if before.partition(":")[0] == after.partition(":")[0]:
                    same += 1
                elif any(fnmatch.fnmatch(test, pattern) for pattern in deliberate):
                    excused += 1
                else:
                    differing += 1
                    print(f"{test}\n    without: {before}\n    under:   {after}", flush=True)
    subprocess.run(["rm", "-rf", root])
    print(f"{same} results are the same, {excused} differ by design, and {differing} differ otherwise")
    return int(differing > 0)


sys.exit(main())
