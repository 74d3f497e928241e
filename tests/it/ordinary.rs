//! Everyday work behaves as it does unsupervised, with no question.

use crate::world::{World, python};

#[test]
fn git_make_and_a_compiler() {
    let world = World::new();
    world.put("a.c", "int main(void) { return 0; }\n");
    let script = "make -sj2 a; ./a; git add a.c; git commit -qm two; git init -q --bare data/r.git; git remote add o data/r.git
        git push -qu o main; git clone -q data/r.git -b main data/c; git worktree add -q data/w; git gc -q; git rev-list --count o/main";
    assert_eq!(world.works(script), "2\n");
}

#[test]
fn pip_and_npm() {
    let world = World::new();
    world.put(
        "lib/package.json",
        r#"{"name": "lib", "version": "1.0.0", "scripts": {"postinstall": "node -p 1 >built"}}"#,
    );
    world.put("w/tool.py", "print('installed')\n");
    world.put("w/tool-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tool\nVersion: 1\n");
    world.put(
        "w/tool-1.dist-info/WHEEL",
        "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    );
    world.put("w/tool-1.dist-info/RECORD", "");
    world.put("~/.npmrc", "update-notifier=false\naudit=false\nfund=false\n");
    let script = "(cd w; python3 -m zipfile -c ../tool-1-py3-none-any.whl *); python3 -m venv .venv
        .venv/bin/pip install -q --no-index --disable-pip-version-check *.whl; .venv/bin/python -m tool
        npm init -y >/dev/null; npm pack -s ./lib >/dev/null; npm install -s --offline ./lib-1.0.0.tgz; ls node_modules";
    assert_eq!(world.works(script), "installed\nlib\n");
}

#[test]
fn descriptor_paths_fifos_and_terminals() {
    let script = format!(
        "mkfifo p; echo a >p & cat p; wait; cat <(echo b); echo c | cat /dev/stdin; script -qc 'echo d >/dev/tty' /dev/null | tr -d '\\r'; {}",
        python(
            "import os; a, b = os.openpty(); os.write(os.open(os.ttyname(b), os.O_WRONLY), b'e'); print(os.read(a, 1).decode())"
        )
    );
    assert_eq!(World::new().works(&script), "a\nb\nc\nd\ne\n");
}

#[test]
fn a_blocked_open_stalls_nobody_and_can_be_interrupted() {
    let script = "mkfifo p q; for i in $(seq 20); do cat q & done; timeout 0.3 cat p || echo $?; cat src/main.txt; kill $(jobs -p)";
    assert_eq!(World::new().works(script), "124\none\n");
}

#[test]
fn shared_memory_and_queues() {
    let source = "import ctypes, multiprocessing as m
with m.Pool(2) as pool: print(pool.map(abs, [-1]))
c = ctypes.CDLL(None); id = c.shmget(0, 4096, 0o600); print(c.shmat(id, 0, 0) != -1, c.shmctl(id, 0, 0))
name = b'/q%d' % c.getpid(); print(c.mq_open(name, 0o102, 0o600, 0) > 0, c.mq_unlink(name))";
    assert_eq!(World::new().works(&python(source)), "[1]\nTrue 0\nTrue 0\n");
}

#[test]
fn bad_arguments_get_the_kernels_errno() {
    let source = "import ctypes, os, resource, struct
c = ctypes.CDLL(None, use_errno=True)
def show(result): print(os.strerror(ctypes.get_errno()) if result < 0 else 'ok')
os.symlink('loop', 'loop'); os.symlink('/', 'out')
for path in (ctypes.c_void_p(8), ctypes.c_void_p(2**64 - 1), None, b'', b'a' * 5000, b'a' * 300, b'loop', b'src/main.txt/', b'src/main.txt/x', b'/', b'src/.'):
    show(c.open(path, 0)); show(c.open(path, 0o101, 0o600)); show(c.mkdir(path, 0o700)); show(c.rename(path, b'x')); show(c.rmdir(path))
show(c.openat(999, b'x', 0)); show(c.execve(b'/bin/true', ctypes.c_void_p(8), None)); show(c.connect(999, None, 16))
for path, limits in ((b'out/etc/passwd', 8), (b'out/etc/passwd', 4), (b'../project', 8), (b'/src/main.txt', 16), (b'src', 1 << 20)):
    show(c.syscall(437, -100, path, struct.pack('QQQ', 0, 0, limits), ctypes.c_size_t(24)))
os.unlink('x'); os.unlink('out')
resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3)); show(c.open(b'many', 0o101, 0o600)); print(os.path.exists('many'))";
    let world = World::new();
    assert_eq!(world.works(&python(source)), world.plain(&python(source)));
}

#[test]
fn doomed_calls_raise_no_question() {
    let world = World::new();
    world.plain("chmod 444 ~/documents/thesis.txt");
    let script = "! cat ~/.ssh/absent; ! mkdir ~/documents; ! rmdir ~/documents; ! echo x >/etc/new; ! echo x >>~/documents/thesis.txt
        ! chmod 777 /etc/passwd; ! echo x >/dev/tty; ! echo x >/dev/tcp/127.0.0.1/1; echo fine";
    assert_eq!(world.works(script), "fine\n");
}

#[test]
fn many_threads_at_once() {
    let source = "import os, threading
def work(n):
    for i in range(30):
        open(f'f{n}', 'w').write(str(i)); os.mkdir(f'd{n}'); os.rename(f'f{n}', f'd{n}/f'); os.rename(f'd{n}', f'e{n}')
        assert open(f'e{n}/f').read() == str(i); os.unlink(f'e{n}/f'); os.rmdir(f'e{n}')
    done.append(n)
done = []; threads = [threading.Thread(target=work, args=[n]) for n in range(50)]
[t.start() for t in threads]; [t.join() for t in threads]; print(len(done))";
    assert_eq!(World::new().works(&python(source)), "50\n");
}

#[test]
fn user_namespaces_nest() {
    let script =
        "unshare -Ur unshare -U --map-user=7 sh -c 'id -u; cat /proc/self/uid_map' | xargs";
    assert_eq!(World::new().works(script), "7 7 0 1\n");
}

#[test]
fn chromium_with_its_own_sandbox() {
    let world = World::new();
    world.put("index.html", "<script>document.write(6 * 7)</script>");
    let script = format!("{} --user-data-dir=data --dump-dom index.html", crate::browser::CHROMIUM);
    assert!(world.works(&script).contains("<body>42"));
}

#[test]
fn a_debugger_stops_at_a_breakpoint() {
    let world = World::new();
    world.put("a.c", "int answer = 42; int main(void) { return 0; }\n");
    let script =
        "gcc -g a.c; gdb -q -batch -ex 'break main' -ex run -ex 'print answer' -ex bt a.out";
    // A process can have only one tracer.
    let output = world.sh(script, &["--backend", "notify"]).stdout;
    assert!(output.contains("$1 = 42") && output.contains("#0  main"), "{output}");
}
