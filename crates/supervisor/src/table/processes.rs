//! The calls that start, signal, inspect or reconfigure processes.

use linux_raw_sys::general::*;
use reins_model::Intrusion::{Adjust, Inspect, Signal};
use reins_sys::ipc::Kind::{Memory, Queue, Semaphores};

use super::disposition::Disposition::{self, Fail, Pass, Trap};
use super::disposition::{Test, first, is, lacks, only_if};
use crate::calls::exec::exec;
use crate::calls::process::{self, check_target, note_identity_change, set_priority};
use crate::calls::{ipc, unsupported};
use crate::state::Traps;

const NEW_LISTENER: u32 = 1 << 3;
const IOPRIO_WHO_PROCESS: i32 = 1;

pub fn dispositions(traps: Traps) -> Vec<(u32, Disposition)> {
    let adjusting = || first([(is(0, 0), Pass)], Trap(|c| check_target(c, c.int(0), Adjust)));
    // Where Landlock does these two jobs, it does them without a trap.
    let signalling = |disposition| only_if(!traps.landlock_scopes_signals(), disposition);
    let inspecting =
        || only_if(traps.landlock_abi == 0, Trap(|c| check_target(c, c.int(0), Inspect)));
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

    #[rustfmt::skip]
    let mut dispositions = vec![
        (__NR_execve, Trap(|c| exec(c, &c.path(0)?, c.args[1], 0))),
        (__NR_execveat, Trap(|c| exec(c, &c.path_at(0)?, c.args[2], c.bits(4)))),
        // `clone3` is left unknown: its flags are in memory, and every caller falls back to `clone`.
        (__NR_clone, cloning),
        (__NR_unshare, entering_namespaces()),
        (__NR_chroot, Trap(process::note_root)),

        (__NR_kill, first([(is(1, 0), Pass)], Trap(process::kill))),
        (__NR_pidfd_send_signal, signalling(Trap(process::signal_by_descriptor))),
        (__NR_fcntl, signalling(first([(is(1, F_SETOWN), Trap(process::set_owner)), (is(1, F_SETOWN_EX), Fail(libc::EPERM))], Pass))),
        (__NR_rt_sigaction, only_if(traps.channel.is_none(), first([(Test::IsNull(1), Pass), (is(0, SIGCHLD), Trap(process::restart_after_sigchld))], Pass))),

        (__NR_ptrace, first([(is(0, libc::PTRACE_ATTACH), attaching()), (is(0, libc::PTRACE_SEIZE), attaching())], Pass)),
        (__NR_process_vm_readv, inspecting()),
        (__NR_process_vm_writev, inspecting()),
        (__NR_kcmp, inspecting()),
        (__NR_pidfd_getfd, only_if(traps.landlock_abi == 0, Fail(libc::EPERM))),

        (__NR_prlimit64, first([(Test::IsNull(2), Pass)], adjusting())),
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
    add(
        &[__NR_tkill, __NR_tgkill, __NR_rt_sigqueueinfo, __NR_rt_tgsigqueueinfo],
        signalling(Trap(|c| check_target(c, c.int(0), Signal))),
    );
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
