#include "lib/identity.h"

#include <limits.h>
#include <stdlib.h>

#include "util/number.h"
#include "util/text.h"

/* A variable that is not set leaves *value as it is. */
static int read_number(const struct strlist *env, const char *name, int min, int max, int *value,
                       struct error *err)
{
    const char *string = env_get(env, name);
    long number;

    if (!string)
        return 0;
    if (!parse_number(string, min, max, &number))
        return fail(err, "%s is '%s', and must be a number from %d to %d; leave it to rankup", name,
                    string, min, max);
    *value = (int)number;
    return 0;
}

static int refuse_unlinked_tasks(const struct strlist *env, struct error *err)
{
    static const char *const names[] = {"SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE",
                                        "WORLD_SIZE"};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (env_number(env, names[i]) > 1)
            return fail(err,
                        "%s is %s but RANK is not set, so each task would run alone; put rankup "
                        "before the program",
                        names[i], env_get(env, names[i]));
    }
    return 0;
}

static int read_ranks(struct rankup_job *job, const struct strlist *env, struct error *err)
{
    if (!env_get(env, "WORLD_SIZE"))
        return fail(err, "RANK is set but WORLD_SIZE is not; start the program with rankup");
    if (read_number(env, "WORLD_SIZE", 1, INT_MAX, &job->world_size, err) < 0 ||
        read_number(env, "RANK", 0, job->world_size - 1, &job->rank, err) < 0 ||
        read_number(env, "LOCAL_WORLD_SIZE", 1, job->world_size, &job->local_world_size, err) < 0 ||
        read_number(env, "LOCAL_RANK", 0, job->world_size - 1, &job->local_rank, err) < 0 ||
        read_number(env, "GROUP_WORLD_SIZE", 1, job->world_size, &job->nodes, err) < 0)
        return -1;
    return read_number(env, "GROUP_RANK", 0, job->nodes - 1, &job->node_rank, err);
}

static int read_devices(struct identity *identity, const struct strlist *env, struct error *err)
{
    struct strlist indexes = {0}, addresses = {0};
    int result = -1;

    strlist_add_split(&indexes, env_get(env, "RANKUP_DEVICES"), ',');
    strlist_add_split(&addresses, env_get(env, "RANKUP_GPUS"), ',');
    if (strlist_check(&indexes, err) < 0 || strlist_check(&addresses, err) < 0)
        goto out;
    for (size_t i = 0; i < indexes.count; i++) {
        long index;
        if (i >= RANK_GPUS_MAX || !parse_number(indexes.items[i], 0, INT_MAX, &index)) {
            error_set(err, STATUS_FAILED,
                      "RANKUP_DEVICES is '%s', and must list up to %d indexes; leave it to rankup",
                      env_get(env, "RANKUP_DEVICES"), RANK_GPUS_MAX);
            goto out;
        }
        identity->devices[i] = (int)index;
        if (i < addresses.count)
            (void)format_into(identity->pci[i], PCI_TEXT_MAX, "%s", addresses.items[i]);
    }
    identity->job.device_count = (int)indexes.count;
    if (indexes.count)
        identity->first_device = identity->devices[0];
    result = 0;
out:
    strlist_free(&indexes);
    strlist_free(&addresses);
    return result;
}

int identity_read(struct identity *identity, const struct strlist *env, struct error *err)
{
    struct rankup_job *job = &identity->job;
    const char *keeper = env_get(env, "RANKUP_KEEPER");

    *identity = (struct identity){.job = {.world_size = 1, .local_world_size = 1, .nodes = 1}};
    job->devices = identity->devices;
    if (!env_get(env, "RANK"))
        return refuse_unlinked_tasks(env, err);
    if (read_ranks(job, env, err) < 0)
        return -1;
    identity->first_device = job->local_rank;
    (void)format_into(identity->keeper, sizeof(identity->keeper), "%s", keeper ? keeper : "");
    /*
     * --visible-gpus own makes LOCAL_RANK 0. Any other difference means that a launcher below
     * rankup started this worker, and that the plan is the launcher's.
     */
    long planned = env_number(env, "RANKUP_LOCAL_RANK");
    if (planned < 0 || planned >= job->local_world_size ||
        (job->local_rank != 0 && job->local_rank != planned))
        return 0;
    job->local_rank = (int)planned;
    return read_devices(identity, env, err);
}
