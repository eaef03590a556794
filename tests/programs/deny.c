/* deny SYSCALL COMMAND...: runs COMMAND as on a kernel, or in a sandbox, that lacks SYSCALL. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static int number_of(const char *name)
{
    if (strcmp(name, "pidfd_open") == 0)
        return SYS_pidfd_open;
    if (strcmp(name, "set_mempolicy") == 0)
        return SYS_set_mempolicy;
    return strcmp(name, "sched_setaffinity") == 0 ? SYS_sched_setaffinity : -1;
}

int main(int argc, char **argv)
{
    int number = argc > 2 ? number_of(argv[1]) : -1;
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (unsigned)number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {.len = sizeof(rules) / sizeof(rules[0]), .filter = rules};

    if (number >= 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0)
        execvp(argv[2], argv + 2);
    perror("deny");
    return 2;
}
