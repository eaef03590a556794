#include "keeper/nccl_root.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "gpu/nccl_id.h"
#include "util/clock.h"
#include "util/file.h"

static void stop(struct nccl_root *nccl_root)
{
    /* One that is stuck in a file system is reaped another time, or by init. */
    if (nccl_root->pid > 0)
        (void)kill(nccl_root->pid, SIGKILL);
    while (waitpid(-1, NULL, WNOHANG) > 0)
        continue;
    nccl_root->pid = 0;
    channel_close(&nccl_root->channel);
    json_decref(nccl_root->answer);
    nccl_root->answer = NULL;
}

static void become_nccl_root(struct nccl_root *nccl_root, pid_t keeper, int to_keeper)
{
    struct channel channel = channel_on(to_keeper);
    struct error gone;

    environ = nccl_root->env.items;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == keeper &&
        prctl(PR_SET_NAME, "rankup-nccl") == 0 && fd_close_others(&to_keeper, 1) == 0 &&
        channel_send(&channel, nccl_make_id(nccl_root->libraries.items), NEVER, &gone) == 0)
        sleep_until(NEVER);
}

int nccl_root_start(struct nccl_root *nccl_root, const struct address *address, struct error *err)
{
    pid_t keeper = getpid();
    int pair[2] = {-1, -1};

    stop(nccl_root);
    if (!nccl_root->libraries.count || address->hidden_from_nccl)
        return allocated(nccl_root->answer = json_object(), err) ? 0 : -1;
    env_set(&nccl_root->env, "NCCL_SOCKET_FAMILY",
            address_is_ipv6(address->number) ? "AF_INET6" : "AF_INET");
    env_set(&nccl_root->env, "NCCL_SOCKET_IFNAME", NULL);
    strlist_add(&nccl_root->env, "NCCL_SOCKET_IFNAME==%s", address->interface);
    /*
     * NCCL starts CUDA for each line that it logs, and empties the log file when it opens it. These
     * are set, since nccl.conf would fill in any that is not.
     */
    env_set(&nccl_root->env, "NCCL_DEBUG", "VERSION");
    env_set(&nccl_root->env, "NCCL_DEBUG_LEVELS", "VERSION");
    env_set(&nccl_root->env, "NCCL_DEBUG_FILE", "");
    if (strlist_check(&nccl_root->env, err) < 0)
        return -1;
    nccl_root->pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0 ? -1 : fork();
    if (nccl_root->pid == 0) {
        become_nccl_root(nccl_root, keeper, pair[1]);
        _exit(STATUS_FAILED);
    }
    if (nccl_root->pid < 0)
        error_set(err, STATUS_FAILED, "cannot start NCCL's root: %s; check ulimit -n and -u",
                  strerror(errno));
    nccl_root->channel = channel_on(pair[0]);
    fd_close(&pair[1]);
    return nccl_root->pid < 0 ? -1 : 0;
}

int nccl_root_serve(struct nccl_root *nccl_root, struct error *err)
{
    int got = channel_read(&nccl_root->channel, &nccl_root->answer, err);

    if (got < 0)
        nccl_root->answer = json_pack("{ss}", "problem", "the process that loaded libnccl died");
    if (got != 0)
        channel_close(&nccl_root->channel);
    return got != 0 && !nccl_root->answer ? fail_no_memory(err) : 0;
}

void nccl_root_close(struct nccl_root *nccl_root)
{
    stop(nccl_root);
    strlist_free(&nccl_root->libraries);
    strlist_free(&nccl_root->env);
}
