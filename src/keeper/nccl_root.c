#include "keeper/nccl_root.h"

#include <sys/prctl.h>
#include <unistd.h>

#include "gpu/nccl_id.h"
#include "util/clock.h"

static void stop(struct nccl_root *nccl_root)
{
    task_cancel(&nccl_root->task);
    json_decref(nccl_root->answer);
    nccl_root->answer = NULL;
}

/* The child stays, as its thread is what the id names. */
static int become_root(void *argument, int output_fd)
{
    const struct nccl_root *nccl_root = argument;

    environ = nccl_root->env.items;
    if (prctl(PR_SET_NAME, "rankup-nccl") == 0 &&
        json_dumpfd(nccl_make_id(nccl_root->libraries.items), output_fd, JSON_COMPACT) == 0 &&
        close(output_fd) == 0)
        sleep_until(NEVER);
    return STATUS_FAILED;
}

int nccl_root_start(struct nccl_root *nccl_root, const struct address *address, struct error *err)
{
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
    if (task_start(&nccl_root->task, become_root, nccl_root, err) < 0)
        return fail(err, "cannot start NCCL's root: %s", err->text);
    return 0;
}

void nccl_root_serve(struct nccl_root *nccl_root)
{
    if (!task_read(&nccl_root->task))
        return;
    nccl_root->answer = json_loads(text_view(&nccl_root->task.output), 0, NULL);
    if (!nccl_root->answer)
        nccl_root->answer = json_pack("{ss}", "problem", "the process that loaded libnccl died");
}

void nccl_root_close(struct nccl_root *nccl_root)
{
    stop(nccl_root);
    strlist_free(&nccl_root->libraries);
    strlist_free(&nccl_root->env);
}
