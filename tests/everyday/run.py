"""Runs everyday jobs with and without reins. Each must give the same result, with no question.

Start it through scripts/test-everyday, which installs the tools. jobs/README.md gives the format.
"""

from __future__ import annotations

import argparse
import difflib
import enum
import fnmatch
import json
import shlex
import shutil
import sys
import tempfile
import tomllib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from machine import Outcome, Task, run_on_fresh_machine

JOBS = Path(__file__).with_name("jobs")


class Grade(enum.Enum):
    CLEAN = "clean"
    ASKED = "asked"  # reins asked about or denied something.
    BROKEN = "broken"  # The result differs, though reins stopped nothing.
    INVALID = "invalid"  # The job fails even without reins.


@dataclass(frozen=True)
class Job:
    name: str
    run: str
    before: str = ""
    after: str = ""
    folder: str = "."
    quick: bool = False
    not_under: tuple[str, ...] = ()


def load_jobs() -> list[Job]:
    jobs = []
    for file in sorted(JOBS.glob("*.toml")):
        for name, fields in tomllib.loads(file.read_text()).items():
            jobs.append(Job(name=f"{file.stem}.{name}", **fields))
    return jobs


def compare(plain: Outcome, supervised: Outcome) -> tuple[Grade, str]:
    """Returns the grade, and the details that explain it."""
    if plain.status != 0:
        return Grade.INVALID, f"exit status {plain.status}\n{plain.stdout}{plain.stderr}"
    if supervised.stopped:
        return Grade.ASKED, "\n".join(dict.fromkeys(supervised.stopped))
    if supervised.status != 0:
        return Grade.BROKEN, f"exit status {supervised.status}\n{supervised.stdout}{supervised.stderr}"
    expected = plain.stdout.splitlines() + plain.files
    found = supervised.stdout.splitlines() + supervised.files
    if expected != found:
        changes = difflib.unified_diff(expected, found, "without reins", "with reins", lineterm="")
        return Grade.BROKEN, "\n".join(changes)
    return Grade.CLEAN, ""


def grade_job(job: Job, options: argparse.Namespace) -> Grade:
    def run(flags: list[str] | None) -> Outcome:
        task = Task(options.reins, options.tools, job.before, job.run, job.after, job.folder, flags)
        return run_on_fresh_machine(task)

    grade, details = compare(run(None), run(shlex.split(options.flags)))
    # Escaped, since it is the text of the jobs' programs.
    lines = [f"    {json.dumps(line[:200])[1:-1]}" for line in details.splitlines()[-12:]]
    print("\n".join([f"{grade.value:8}{job.name}", *lines]), flush=True)
    return grade


def is_selected(job: Job, options: argparse.Namespace) -> bool:
    if options.quick and not job.quick:
        return False
    if any(flag in options.flags for flag in job.not_under):
        return False
    return any(fnmatch.fnmatch(job.name, f"*{pattern}*") for pattern in options.patterns or [""])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", help="run only the jobs whose names hold one of these")
    parser.add_argument("--reins", required=True, help="the binary to try")
    parser.add_argument("--tools", required=True, help="where the tools were installed")
    parser.add_argument("--flags", default="", help="flags for reins exec, as in --flags=--isolate")
    parser.add_argument("--quick", action="store_true", help="run only the jobs marked quick")
    parser.add_argument("--parallel", type=int, default=2, help="how many jobs to run at once")
    options = parser.parse_args()

    jobs = [job for job in load_jobs() if is_selected(job, options)]
    if not jobs:
        parser.error("no job matches")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder, ThreadPoolExecutor(options.parallel) as pool:
        options.reins = shutil.copy(options.reins, folder)
        grades = Counter(pool.map(lambda job: grade_job(job, options), jobs))
    print(f"{len(jobs)} jobs:", ", ".join(f"{grades[grade]} {grade.value}" for grade in Grade))
    return 0 if grades[Grade.CLEAN] == len(jobs) else 1


if __name__ == "__main__":
    sys.exit(main())
