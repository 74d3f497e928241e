//! The calls that never leave the kernel.

use linux_raw_sys::general::*;

#[rustfmt::skip]
pub const CALLS: &[u32] = &[
    // Descriptors that are already open
    __NR_read, __NR_readv, __NR_pread64, __NR_preadv, __NR_preadv2, __NR_lseek, __NR_close,
    __NR_close_range, __NR_dup, __NR_dup3, __NR_pipe2, __NR_tee, __NR_vmsplice, __NR_flock,
    __NR_fsync, __NR_fdatasync, __NR_sync, __NR_syncfs, __NR_sync_file_range,
    __NR_fadvise64, __NR_readahead, __NR_cachestat, __NR_memfd_create, __NR_memfd_secret,
    // Looking, without reading content
    __NR_fstat, __NR_newfstatat, __NR_statx, __NR_statfs, __NR_fstatfs, __NR_getdents64,
    __NR_readlinkat, __NR_faccessat, __NR_faccessat2, __NR_getxattr, __NR_lgetxattr, __NR_fgetxattr,
    __NR_listxattr, __NR_llistxattr, __NR_flistxattr, __NR_getcwd, __NR_chdir, __NR_fchdir,
    __NR_inotify_init1, __NR_inotify_add_watch, __NR_inotify_rm_watch,
    // Waiting
    __NR_ppoll, __NR_pselect6, __NR_epoll_create1, __NR_epoll_ctl, __NR_epoll_pwait,
    __NR_epoll_pwait2, __NR_eventfd2, __NR_signalfd4, __NR_futex, __NR_futex_waitv, __NR_futex_wake,
    __NR_futex_wait, __NR_futex_requeue, __NR_set_robust_list, __NR_get_robust_list,
    __NR_restart_syscall, __NR_io_destroy, __NR_io_submit, __NR_io_cancel, __NR_io_getevents,
    __NR_io_pgetevents,
    // Memory
    __NR_brk, __NR_mmap, __NR_munmap, __NR_mremap, __NR_mprotect, __NR_madvise, __NR_msync,
    __NR_mincore, __NR_mlock, __NR_mlock2, __NR_munlock, __NR_mlockall, __NR_munlockall, __NR_mseal,
    __NR_membarrier, __NR_mbind, __NR_get_mempolicy, __NR_set_mempolicy,
    __NR_set_mempolicy_home_node, __NR_pkey_alloc, __NR_pkey_free, __NR_pkey_mprotect,
    __NR_remap_file_pages, __NR_map_shadow_stack, __NR_shmdt,
    // Time
    __NR_clock_gettime, __NR_clock_getres, __NR_clock_nanosleep, __NR_nanosleep, __NR_gettimeofday,
    __NR_times, __NR_getitimer, __NR_setitimer, __NR_timer_create, __NR_timer_settime,
    __NR_timer_gettime, __NR_timer_getoverrun, __NR_timer_delete, __NR_timerfd_create,
    __NR_timerfd_settime, __NR_timerfd_gettime,
    // The caller itself, and facts about others
    __NR_exit, __NR_exit_group, __NR_wait4, __NR_waitid, __NR_getpid, __NR_getppid, __NR_gettid,
    __NR_getuid, __NR_geteuid, __NR_getgid, __NR_getegid, __NR_getresuid, __NR_getresgid,
    __NR_getgroups, __NR_getpgid, __NR_setpgid, __NR_getsid, __NR_setsid, __NR_capget,
    __NR_getrlimit, __NR_getrusage, __NR_getpriority, __NR_ioprio_get, __NR_getcpu,
    __NR_uname, __NR_sysinfo, __NR_getrandom, __NR_personality, __NR_rseq, __NR_set_tid_address,
    __NR_pidfd_open, __NR_sched_yield, __NR_sched_getaffinity, __NR_sched_getparam,
    __NR_sched_getscheduler, __NR_sched_getattr, __NR_sched_get_priority_max,
    __NR_sched_get_priority_min, __NR_sched_rr_get_interval, __NR_rt_sigprocmask, __NR_rt_sigreturn,
    __NR_rt_sigpending, __NR_rt_sigsuspend, __NR_rt_sigtimedwait, __NR_sigaltstack,
    // Sockets and queues that are already open
    __NR_accept, __NR_accept4, __NR_getsockopt,
    __NR_recvmmsg, __NR_shutdown, __NR_mq_unlink, __NR_mq_timedsend,
    __NR_mq_timedreceive, __NR_mq_notify, __NR_mq_getsetattr,
];

#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
pub const LEGACY: &[u32] = &[
    __NR_access, __NR_alarm, __NR_arch_prctl, __NR_dup2, __NR_epoll_create, __NR_epoll_wait,
    __NR_eventfd, __NR_fork, __NR_vfork, __NR_get_thread_area, __NR_set_thread_area, __NR_getdents,
    __NR_getpgrp, __NR_inotify_init, __NR_lstat, __NR_stat, __NR_pause, __NR_pipe, __NR_poll,
    __NR_readlink, __NR_select, __NR_signalfd, __NR_time, __NR_uretprobe,
];
#[cfg(not(target_arch = "x86_64"))]
pub const LEGACY: &[u32] = &[];
