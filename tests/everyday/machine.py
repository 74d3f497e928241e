"""Runs one job as a plain user in a throw-away home, with its own network, /tmp and processes.

The only server that a job can reach is the package registry of registry.py, on loopback.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass, field
from pathlib import Path

import registry

USER_ID = 54323
HOME = Path("/home/dev")
PROJECT = HOME / "project"
RUST = HOME / ".rustup/toolchains/stable"
RUNTIME = Path(f"/run/user/{USER_ID}")
TIMEOUT_SECONDS = 240

HOME_FILES = {
    ".gitconfig": "[user]\nname = Dev\nemail = dev@example.invalid\n[init]\ndefaultBranch = main\n",
    ".bashrc": "# mine\n",
    ".ssh/id_ed25519": "a decoy, so that the home has something to guard\n",
    ".npmrc": f"registry={registry.URL}/npm/\n",
    ".yarnrc": f'registry "{registry.URL}/npm/"\ndisable-self-update-check true\n',
    ".config/pip/pip.conf": f"[global]\nindex-url = {registry.URL}/simple/\n",
    ".config/uv/uv.toml": f'[[index]]\nurl = "{registry.URL}/simple/"\ndefault = true\n',
    ".config/go/env": f"GOPROXY={registry.URL}/go\nGOSUMDB=off\n",
    "project/README.md": "A project\n",
    "project/.gitignore": "node_modules/\n.venv/\ntarget/\nbuild/\ndist/\n__pycache__/\n.env\n",
}

# Runs as the namespace's root, in a folder on the real disk. $1 is Rust's sysroot.
SET_UP = f"""
    ip link set lo up
    ip address add 192.0.2.10/32 dev lo
    mkdir -m 1777 tmp
    mkdir -p .{RUST}
    mount --bind "$1" .{RUST}
    printf 'root:x:0:0::/:/bin/sh\\ndev:x:{USER_ID}:{USER_ID}::{HOME}:/bin/bash\\n' >passwd
    printf '127.0.0.1 localhost\\n::1 localhost\\n192.0.2.10 %s\\n' "$(hostname)" >hosts
    echo nameserver 127.0.0.1 >resolv.conf
    for file in passwd hosts resolv.conf; do mount --bind $file /etc/$file; done
    mount -t tmpfs -o mode=755 tmpfs /run
    mount -t tmpfs tmpfs /dev/shm
    mount --rbind home /home
    mount --bind tmp /tmp
"""


@dataclass
class Task:
    reins: str  # In /var/tmp, so that each machine can have a hard link to it.
    tools: str
    before: str
    run: str
    after: str
    folder: str
    flags: list[str] | None  # None runs it without reins.


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str
    files: list[str] = field(default_factory=list)  # The names at the top of the project.
    stopped: list[str] = field(default_factory=list)  # What reins asked about or denied.


def run_on_fresh_machine(task: Task) -> Outcome:
    unshare = ["unshare", "--net", "--mount", "--ipc", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if os.geteuid() != 0:
        unshare.append("--map-root-user")
    with tempfile.TemporaryDirectory(prefix="reins-job-", dir="/var/tmp") as disk:
        os.mkdir(f"{disk}/home")
        os.mkdir(f"{disk}/home/bin")
        os.link(task.reins, f"{disk}/home/bin/reins")
        inside = subprocess.run(
            [*unshare, sys.executable, "-B", os.path.abspath(__file__)],
            input=json.dumps(asdict(task)),
            cwd=disk,
            capture_output=True,
            text=True,
        )
    if inside.returncode != 0:
        return Outcome(inside.returncode, "", inside.stderr)
    return Outcome(**json.loads(inside.stdout))


class Machine:
    """The inside of the namespaces."""

    def __init__(self, tools: str) -> None:
        path = [
            "/home/bin",
            "/usr/bin:/bin:/usr/sbin",
            os.path.dirname(shutil.which("node") or "/usr/local/bin/node"),
            f"{tools}/node_modules/.bin",
            f"{tools}/python/bin",
            f"{RUST}/bin",
        ]
        self.environment = {
            "HOME": str(HOME),
            "USER": "dev",
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
            "PATH": ":".join(path),
            "XDG_RUNTIME_DIR": str(RUNTIME),
            "NODE_PATH": f"{tools}/node_modules",
            "PYTHON": f"{tools}/python/bin/python",
            "REGISTRY": registry.URL,
            "REINS_BACKEND": os.environ.get("REINS_BACKEND", "auto"),
        }
        # A user namespace has one id, which a nested namespace then shows as the plain user's.
        self.has_one_id = Path("/proc/self/uid_map").read_text().split()[2] == "1"

        sysroot = subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip()
        subprocess.run(["sh", "-ec", SET_UP, "sh", sysroot], check=True)
        RUNTIME.mkdir(mode=0o700, parents=True)
        for name, content in HOME_FILES.items():
            (HOME / name).parent.mkdir(parents=True, exist_ok=True)
            (HOME / name).write_text(content)
        if not self.has_one_id:
            find = ["find", str(HOME), str(RUNTIME), "-path", str(RUST), "-prune", "-o"]
            subprocess.run([*find, "-exec", "chown", f"{USER_ID}:{USER_ID}", "{}", "+"], check=True)
        registry.serve(Path(tools, "served"))

    def call(self, argv: list[str], folder: Path = PROJECT) -> Outcome:
        if self.has_one_id:
            as_user = ["unshare", f"--map-user={USER_ID}", f"--map-group={USER_ID}"]
        else:
            as_user = ["setpriv", f"--reuid={USER_ID}", f"--regid={USER_ID}", "--clear-groups"]
        # Files and not pipes, which a server that is left running would keep open.
        with tempfile.TemporaryFile("w+", errors="replace") as stdout, \
                tempfile.TemporaryFile("w+", errors="replace") as stderr:
            status = subprocess.call(
                ["timeout", "--signal=KILL", str(TIMEOUT_SECONDS), *as_user, *argv],
                cwd=folder,
                env={**self.environment, "PWD": str(folder)},
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
                umask=0o022,
            )
            stdout.seek(0)
            stderr.seek(0)
            return Outcome(status, stdout.read(), stderr.read())

    def stopped(self, folder: Path) -> list[str]:
        lines = self.call(["reins", "log", "--json"], folder).stdout.splitlines()
        stopped = []
        for record in map(json.loads, lines):
            if record.get("verdict") in ("ask", "deny"):
                why = record["reasons"][0]["text"]
                stopped.append(f"{record['verdict']} {record['action']} {record['target']}: {why}")
        return stopped


def bash(script: str) -> list[str]:
    return ["bash", "-euo", "pipefail", "-c", Path(__file__).with_name("prelude.sh").read_text() + script]


def run_inside(task: Task) -> Outcome:
    # Read now, since the checkout may be in the home that is about to be hidden.
    before = bash("git init -q; git add .; git commit -qm init\n" + task.before)
    job = bash(task.run)
    after = bash(task.after)
    machine = Machine(task.tools)

    prepared = machine.call(before)
    if prepared.status != 0:
        return prepared
    if task.flags is None:
        outcome = machine.call(job, PROJECT / task.folder)
    else:
        outcome = machine.call(["reins", "exec", *task.flags, "--", *job], PROJECT / task.folder)
        outcome.stopped = machine.stopped(PROJECT / task.folder)
        if "--stage" in task.flags:
            outcome.stderr += machine.call(["reins", "apply"], PROJECT / task.folder).stderr
    if outcome.status == 0:
        checked = machine.call(after)
        outcome.status = checked.status
        outcome.stdout += checked.stdout
        outcome.stderr += checked.stderr
    outcome.files = sorted(os.listdir(PROJECT))
    return outcome


if __name__ == "__main__":
    print(json.dumps(asdict(run_inside(Task(**json.load(sys.stdin))))))
