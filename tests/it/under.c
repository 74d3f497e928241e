/* under LACK COMMAND...: runs a command as if on a machine that lacks something. */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)

/* Gives `action` to calls `first` to `last`, if argument `index` has one of `bits` or there are none. */
static int filter(unsigned first, unsigned last, int index, unsigned bits, unsigned action) {
    struct sock_filter code[] = {
        LOAD(nr),
        BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, first, 0, 4),
        BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, last, 3, 0),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args) + 8 * index),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, bits, 0, bits != 0),
        RETURN(action),
        RETURN(SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof code / sizeof *code, code};
    int flags = action == SECCOMP_RET_USER_NOTIF ? SECCOMP_FILTER_FLAG_NEW_LISTENER : 0;
    int result = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
    if (result < 0) _exit(99);
    return result;
}

/* Lets every call through that it is told of, so a tracer never hears of those. */
static void listen_until_parent_ends(int listener) {
    prctl(PR_SET_PDEATHSIG, 9);
    for (;;) {
        struct seccomp_notif call = {0};
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) != 0) continue;
        struct seccomp_notif_resp reply = {.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
        ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &reply);
    }
}

int main(int count, char **words) {
    if (count < 3 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) return 99;
    if (!strcmp(words[1], "listener")) {
        int listener = filter(SYS_openat, SYS_unlinkat, 0, 0, SECCOMP_RET_USER_NOTIF);
        if (fork() == 0) listen_until_parent_ends(listener);
    } else if (!strcmp(words[1], "getfd")) {
        filter(SYS_pidfd_getfd, SYS_pidfd_getfd, 0, 0, SECCOMP_RET_ERRNO | EPERM);
    } else if (!strcmp(words[1], "landlock")) {
        filter(SYS_landlock_create_ruleset, SYS_landlock_restrict_self, 0, 0, SECCOMP_RET_ERRNO | ENOSYS);
    } else if (!strcmp(words[1], "namespaces")) {
        filter(SYS_unshare, SYS_unshare, 0, CLONE_NEWUSER, SECCOMP_RET_ERRNO | EPERM);
    } else if (!strcmp(words[1], "all-since-4.8")) {
        filter(SYS_pkey_mprotect, 1023, 0, 0, SECCOMP_RET_ERRNO | ENOSYS);
        filter(SYS_seccomp, SYS_seccomp, 1, ~1u, SECCOMP_RET_ERRNO | EINVAL);
    } else {
        return 99;
    }
    execvp(words[2], words + 2);
    return 99;
}
