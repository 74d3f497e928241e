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

USER = 54324
PREPARE = "ip link set lo up && mount -t tmpfs none /tmp && mount -t tmpfs none /dev/shm"
# Some tests wait for ever if a public port is refused. Their network is private.
LISTENING = ["--allow", "listen:0.0.0.0", "--allow", "listen:[::]"]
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
# Runs a command in the suite's world, and gives its output.
Runner = Callable[[list[str]], str]


def cpython(name: str, run: Runner) -> Results:
    # Its report in XML loses the whole of test_socket to one error in a class's set-up.
    output = run(["python3", "-m", "test", "-v", "--timeout=600", "--tempdir=work", name])
    results = dict.fromkeys(re.findall(r"^\w+ \((test\.[\w.]+)\)", output, re.M), "ok")
    if not results or not re.search(r"^Ran \d+ tests", output, re.M):
        sys.exit(f"{name} did not finish: {output[-2000:]}")
    skips = re.findall(r"\((test\.[\w.]+)\)(?:\n(?!\w+ \(test\.).*)? \.\.\. skipped (.*)", output)
    failures = re.findall(r"^(FAIL|ERROR): \w+ \(([\w.]+)\)", output, re.M)
    return results | {test: f"skipped: {why}" for test, why in skips} | {test: how for how, test in failures}


def stress_ng(name: str, run: Runner) -> Results:
    # A count ends most of them before the timeout, whose SIGALRM can interrupt a trapped call.
    output = run(["stress-ng", f"--{name}=2", f"--{name}-ops=200", "--timeout=10", "--verify"])
    trouble = re.search(r"(fail|error): .*", output) or re.search(r"skipp.*", output)
    if trouble:
        return {f"stress-ng.{name}": f"{'skipped' if 'skipp' in trouble[0] else 'failure'}: {trouble[0]}"}
    return {f"stress-ng.{name}": "ok" if " successful run completed" in output else f"crashed: {output}"}


def runner(root: Path, wrapper: list[str]) -> Runner:
    def run(command: list[str]) -> str:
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
        return finished.stdout.decode(errors="replace")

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
    runners = [runner(root, []), runner(root, [binary, "exec", "--backend", backend, *LISTENING, "--"])]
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
