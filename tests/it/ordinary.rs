//! Everyday work behaves as it does unsupervised, with no question.

use crate::world::{World, python};

#[test]
fn descriptor_paths_fifos_and_terminals() {
    let script = format!(
        "mkfifo p; echo a >p & cat p; wait; cat <(echo b); echo c | cat /dev/stdin; script -qc 'echo d >/dev/tty' /dev/null | tr -d '\\r'; {}",
        python(
            "import os; a, b = os.openpty(); os.write(os.open(os.ttyname(b), os.O_WRONLY), b'e'); print(os.read(a, 1).decode())"
        )
    );
    assert_eq!(World::new().assert_no_questions(&script), "a\nb\nc\nd\ne\n");
}

#[test]
fn a_blocked_open_stalls_nobody_and_can_be_interrupted() {
    let script = "mkfifo p q; for i in $(seq 20); do cat q & done; timeout 0.3 cat p || echo $?; cat src/main.txt; kill $(jobs -p)";
    assert_eq!(World::new().assert_no_questions(script), "124\none\n");
}

#[test]
fn shared_memory_and_queues() {
    let source = "import ctypes, multiprocessing as m
with m.Pool(2) as pool: print(pool.map(abs, [-1]))
c = ctypes.CDLL(None); id = c.shmget(0, 4096, 0o600); print(c.shmat(id, 0, 0) != -1, c.shmctl(id, 0, 0))
name = b'/q%d' % c.getpid(); print(c.mq_open(name, 0o102, 0o600, 0) > 0, c.mq_unlink(name))";
    assert_eq!(World::new().assert_no_questions(&python(source)), "[1]\nTrue 0\nTrue 0\n");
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
    assert_eq!(world.assert_no_questions(&python(source)), world.unsupervised(&python(source)));
}

#[test]
fn doomed_calls_raise_no_question() {
    let world = World::new();
    world.unsupervised("chmod 444 ~/documents/thesis.txt");
    let script = "! cat ~/.ssh/absent; ! mkdir ~/documents; ! rmdir ~/documents; ! echo x >/etc/new; ! echo x >>~/documents/thesis.txt
        ! chmod 777 /etc/passwd; ! echo x >/dev/tty; ! echo x >/dev/tcp/127.0.0.1/1; echo fine";
    assert_eq!(world.assert_no_questions(script), "fine\n");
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
    assert_eq!(World::new().assert_no_questions(&python(source)), "50\n");
}
