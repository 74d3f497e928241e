//! The calls that start, signal, inspect or reconfigure processes.

use linux_raw_sys::general::*;
use reins_model::Intrusion::{Adjust, Inspect, Signal};
use reins_sys::ipc::Kind::{Memory, Queue, Semaphores};

use super::disposition::Disposition::{self, Fail, Pass, Trap};
use super::disposition::{Test, first, is, lacks, only_if};
use crate::calls::exec::exec;
use crate::calls::process::{self, check_target, note_identity_change, set_priority};
use crate::calls::{ipc, signals, unsupported};
use crate::state::Traps;

const NEW_LISTENER: u32 = 1 << 3;
const IOPRIO_WHO_PROCESS: i32 = 1;

pub fn dispositions(traps: Traps) -> Vec<(u32, Disposition)> {
    let adjusting = || first([(is(0, 0), Pass)], Trap(|c| check_target(c, c.int(0), Adjust)));
    let inspecting = || Trap(|c| check_target(c, c.int(0), Inspect));
    // Go preempts its own threads with SIGURG all the time, and by default that does nothing.
    let signalling = |index| {
        first(
            [(is(index, 0), Pass), (is(index, SIGURG), Pass)],
            Trap(|c| check_target(c, c.int(0), Signal)),
        )
    };
    // The limit on locks is the mark of a role. A change to it only seems to succeed.
    let keeping_mark = |old_limit| first([(Test::IsNull(old_limit), Fail(0))], Fail(libc::EPERM));
    let changing_identity = || only_if(traps.privileged, Trap(note_identity_change));
    let entering_namespaces = || first([(lacks(0, CLONE_NEWUSER), Pass)], changing_identity());
    let attaching = || Trap(|c| check_target(c, c.int(1), Inspect));

    // `CLONE_UNTRACED` escapes a tracer, and means nothing to a listener.
    let cloning = match traps.channel {
        Some(_) => first(
            [(lacks(0, CLONE_UNTRACED), entering_namespaces())],
            Trap(unsupported::untraced_clone),
        ),
        None => entering_namespaces(),
    };

    let hides_outsiders = traps.landlock_scopes_signals() && !traps.isolated;
    #[rustfmt::skip]
    let mut dispositions = vec![
        (__NR_execve, Trap(|c| exec(c, &c.path(0)?, c.args[1], c.args[2], 0))),
        (__NR_execveat, Trap(|c| exec(c, &c.path_at(0)?, c.args[2], c.args[3], c.bits(4)))),
        // `clone3` is left unknown: its flags are in memory, and every caller falls back to `clone`.
        (__NR_clone, cloning),
        (__NR_unshare, entering_namespaces()),
        // No run has the capability to set the clock, so these can only read its status.
        (__NR_adjtimex, Pass),
        (__NR_clock_adjtime, first([(is(0, libc::CLOCK_REALTIME), Pass)], Fail(libc::EPERM))),
        (__NR_chroot, Trap(process::note_root)),

        (__NR_kill, first([(is(1, 0), only_if(hides_outsiders, Trap(signals::exists)))], Trap(signals::kill))),
        (__NR_pidfd_send_signal, first([(is(1, 0), Pass)], Trap(signals::signal_by_descriptor))),
        (__NR_fcntl, first([(is(1, F_SETOWN), Trap(signals::set_owner)), (is(1, F_SETOWN_EX), Trap(signals::set_owner_in_memory))], Pass)),
        (__NR_rt_sigaction, only_if(traps.channel.is_none(), first([(Test::IsNull(1), Pass), (is(0, SIGCHLD), Trap(process::restart_after_sigchld))], Pass))),

        (__NR_ptrace, first([(is(0, libc::PTRACE_ATTACH), attaching()), (is(0, libc::PTRACE_SEIZE), attaching())], Pass)),
        (__NR_process_vm_readv, inspecting()),
        (__NR_process_vm_writev, inspecting()),
        (__NR_kcmp, inspecting()),
        (__NR_pidfd_getfd, Trap(process::copy_descriptor)),

        (__NR_prlimit64, first([(Test::IsNull(2), Pass), (is(1, RLIMIT_LOCKS), keeping_mark(3))], adjusting())),
        (__NR_setrlimit, first([(is(0, RLIMIT_LOCKS), Fail(0))], Pass)),
        (__NR_setpriority, first([(lacks(1, -1), first([(is(0, PRIO_PROCESS), Pass)], Fail(libc::EPERM)))], Trap(|c| set_priority(c, c.bits(0) == PRIO_PROCESS)))),
        (__NR_ioprio_set, Trap(|c| set_priority(c, c.int(0) == IOPRIO_WHO_PROCESS))),
        // An undumpable process could not be read, so the call only seems to succeed.
        (__NR_prctl, first([(is(0, libc::PR_SET_DUMPABLE), first([(is(1, 0), Fail(0))], Pass))], Pass)),
        (__NR_seccomp, first([(lacks(1, NEW_LISTENER), Pass)], Fail(libc::EBUSY))),

        (__NR_shmget, Trap(|c| ipc::get(c, Memory, c.args[1], c.int(2)))),
        (__NR_semget, Trap(|c| ipc::get(c, Semaphores, c.args[1], c.int(2)))),
        (__NR_msgget, Trap(|c| ipc::get(c, Queue, 0, c.int(1)))),
        (__NR_mq_open, Trap(ipc::open_queue)),
    ];
    let mut add = |numbers: &[u32], disposition: Disposition| {
        dispositions.extend(numbers.iter().map(|&number| (number, disposition.clone())))
    };
    add(&[__NR_tkill, __NR_rt_sigqueueinfo], signalling(1));
    add(&[__NR_tgkill, __NR_rt_tgsigqueueinfo], signalling(2));
    add(
        &[__NR_sched_setaffinity, __NR_sched_setparam, __NR_sched_setscheduler, __NR_sched_setattr],
        adjusting(),
    );
    add(&[__NR_migrate_pages, __NR_move_pages], adjusting());
    add(
        &[__NR_setuid, __NR_setreuid, __NR_setresuid, __NR_setfsuid, __NR_capset],
        changing_identity(),
    );
    add(
        &[__NR_setgid, __NR_setregid, __NR_setresgid, __NR_setfsgid, __NR_setgroups],
        changing_identity(),
    );
    add(&[__NR_shmat, __NR_shmctl], Trap(|c| ipc::use_object(c, Memory)));
    add(&[__NR_semop, __NR_semtimedop, __NR_semctl], Trap(|c| ipc::use_object(c, Semaphores)));
    add(&[__NR_msgsnd, __NR_msgrcv, __NR_msgctl], Trap(|c| ipc::use_object(c, Queue)));
    add(&[__NR_mount, __NR_umount2, __NR_pivot_root], Trap(unsupported::mount));
    add(&[__NR_perf_event_open], Trap(unsupported::perf_events));
    // A plain user's programs expect these to exist and to be refused.
    add(&[__NR_setns, __NR_bpf, __NR_userfaultfd, __NR_syslog, __NR_reboot], Fail(libc::EPERM));
    add(
        &[__NR_sethostname, __NR_setdomainname, __NR_settimeofday, __NR_clock_settime],
        Fail(libc::EPERM),
    );
    add(
        &[__NR_init_module, __NR_finit_module, __NR_delete_module, __NR_swapon, __NR_swapoff],
        Fail(libc::EPERM),
    );
    dispositions
}
