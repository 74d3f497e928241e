//! What judging a container engine's API costs. It starts an engine, and so needs root.

#![allow(clippy::unwrap_used)]

#[path = "../tests/support/mod.rs"]
mod support;

use support::world::World;

/// `timed SCRIPT` prints milliseconds, and `row NAME SCRIPT` compares five alternating rounds.
const FUNCTIONS: &str = r#"
timed() { local began=${EPOCHREALTIME/./}; bash -ec "$1" >/dev/null; echo $(( (${EPOCHREALTIME/./} - began) / 1000 )); }
export -f timed
median() { sort -n | sed -n 3p; }
row() {
    : >~/plain; : >~/judged
    for _ in 1 2 3 4 5; do timed "$2" >>~/plain; reins exec -q -- bash -c 'timed "$0"' "$2" >>~/judged; done
    printf '%-52s%9d ms, against %d\n' "$1" $(median <~/judged) $(median <~/plain)
}
peak() { reins exec -q -- bash -c "$2"' >/dev/null; grep VmHWM /proc/$(cut -d" " -f4 /proc/$PPID/stat)/status' |
    awk -v name="$1" '{ printf "%-52s%9d MB at most\n", name, $2 / 1024 }'; }
"#;

const PARTS: [&str; 3] = [
    r#"row "docker run --rm" "docker run --rm tiny true"
    row "The same with a name, on the run's network" "docker run --rm --name a1 tiny true""#,
    r#"peak "1 GB of output" "docker run --rm --log-driver none tiny head -c 1000000000 /dev/zero"
    truncate -s 500M big; printf 'FROM tiny\nENV A=1\n' >Dockerfile
    peak "A build context of 500 MB" "docker build -q .""#,
    r#"python3 -c 'import os
for number in range(100_000):
    os.makedirs(f"tree/{number // 100}", exist_ok=True)
    open(f"tree/{number // 100}/{number}.txt", "w").write(f"line {number}\n" * 100)'
    git -c core.bigFileThreshold=1 add .; git -c gc.auto=0 commit -qm files
    bind='docker run --rm -v "$PWD:/w" tiny sh -c "echo >>/w/tree/0/0.txt"'
    printf '%-52s%9d ms\n' "A bind of 100,000 files, without reins" $(timed "$bind")
    reins exec -q -- bash -c 'for which in first next; do printf "%-52s%9d ms\n" "Under reins, the $which time" $(timed "$0"); done' "$bind""#,
];

fn main() {
    for part in PARTS {
        print!("{}", World::new().with_engine(&format!("{FUNCTIONS}\n{part}")));
    }
}
