#include "keeper/nccl_root.h"

#include <sys/prctl.h>
#include <unistd.h>

#include "gpu/nccl_id.h"
#include "util/clock.h"

void nccl_root_close(struct nccl_root *nccl_root)
{
    trigger_cancel(&nccl_root->trigger);
    task_cancel(&nccl_root->task);
    json_decref(nccl_root->storage);
    nccl_root->storage = NULL;
    nccl_root->has_answer = false;
    nccl_root->answer = (struct nccl_answer){0};
}

static json_t *make_id(char *const *libraries)
{
    struct nccl_id id;
    struct error err;

    if (nccl_make_id(libraries, &id, &err) < 0)
        return schema_pack(nccl_answer_fields, &(struct nccl_answer){.problem = err.text});
    const struct nccl_text stamp = nccl_stamp(id.file);
    const struct nccl_answer answer = {
        id.library ? id.hex : NULL, id.version, id.library, id.file, stamp.text, NULL};
    return schema_pack(nccl_answer_fields, &answer);
}

/* The child stays, as its thread is what the id names. */
static int become_root(void *argument, int output_fd)
{
    const struct nccl_root *nccl_root = argument;

    environ = nccl_root->job->nccl_env.items;
    if (prctl(PR_SET_NAME, "rankup-nccl") == 0 &&
        json_dumpfd(make_id(nccl_root->job->nccl_libraries.items), output_fd, JSON_COMPACT) == 0 &&
        close(output_fd) == 0)
        sleep_until(NEVER);
    return STATUS_FAILED;
}

static void read_answer(void *context)
{
    struct nccl_root *nccl_root = context;
    struct error cut_short;

    if (!trigger_read_task(&nccl_root->trigger, &nccl_root->task))
        return;
    nccl_root->has_answer = true;
    nccl_root->storage = json_loads(text_view(&nccl_root->task.output), 0, NULL);
    if (schema_parse(nccl_answer_fields, nccl_root->storage, &nccl_root->answer, &cut_short) < 0)
        nccl_root->answer = (struct nccl_answer){.problem = "the process that loaded libnccl died"};
}

int nccl_root_start(struct nccl_root *nccl_root, const struct address *address, struct error *err)
{
    struct strlist *env = &nccl_root->job->nccl_env;

    nccl_root_close(nccl_root);
    nccl_root->has_answer = !nccl_root->job->nccl_libraries.count || address->hidden_from_nccl;
    if (nccl_root->has_answer)
        return 0;
    env_set(env, "NCCL_SOCKET_FAMILY", address_is_ipv6(address->number) ? "AF_INET6" : "AF_INET");
    env_set(env, "NCCL_SOCKET_IFNAME", NULL);
    strlist_add(env, "NCCL_SOCKET_IFNAME==%s", address->interface);
    /*
     * NCCL starts CUDA for each line that it logs, and empties the log file when it opens it. These
     * are set, since nccl.conf would fill in any that is not.
     */
    env_set(env, "NCCL_DEBUG", "VERSION");
    env_set(env, "NCCL_DEBUG_LEVELS", "VERSION");
    env_set(env, "NCCL_DEBUG_FILE", "");
    if (task_start(&nccl_root->task, become_root, nccl_root, err) < 0)
        return fail(err, "cannot start NCCL's root: %s", err->text);
    nccl_root->trigger = (struct trigger){.call = read_answer, .context = nccl_root};
    trigger_on_input(&nccl_root->trigger, nccl_root->task.fd);
    return 0;
}
