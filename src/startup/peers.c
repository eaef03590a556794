#include "startup/peers.h"

#include "keeper/lease.h"
#include "proto/watch.h"

int peers_start_keeper(struct peers *peers, const struct start *start, struct error *err)
{
    const struct options *options = start->options;
    struct keeper_settings settings = {
        .head = start->launch->rank == 0,
        .port = options->port,
        .port_is_lent = options->torchrun && env_get(&start->inherited->env, KEEPER_VARIABLE) &&
                        env_number(&start->inherited->env, "MASTER_PORT") == options->port,
        /* A launcher opens a store of its own on the port. */
        .store = options->store == STORE_RANKUP && !start->per_node && !options->explain,
        .loopback = options->loopback && !options->explain,
        .strict = options->strict,
        .watch = options_watch(options) ? &options->watch : NULL,
        .grace = options->grace,
        .start_timeout = options->start_timeout,
        .resume_marker = options->resume_marker,
    };
    bool relays = start->launch->local_rank == 0 && (settings.loopback || settings.watch);
    const char *node = env_get(&start->inherited->env, "SLURMD_NODENAME");
    struct failover_contact supervisor;
    int lease = -1;

    if (!settings.head && !relays)
        return 0;
    if (settings.watch && node && failover_read_contact(&start->inherited->env, &supervisor)) {
        if ((lease = lease_connect(&supervisor, node, settings.watch, options->grace, err)) < 0)
            return -1;
        settings.lease = &lease;
    }
    if (keeper_start(&peers->keeper, &settings, err) == 0)
        return 0;
    if (options->torchrun && options->torchrun->meeting.is_static &&
        starts_with(err->text, "cannot reserve port"))
        error_set(err, STATUS_FAILED,
                  "port %d is busy on this node; end what uses it, or choose another --master-port",
                  options->port);
    return -1;
}

int peers_ask_keeper(struct peers *peers, const struct keeper_job *job, const char *awaited,
                     const char *advice, struct keeper_answer *answer, struct error *err)
{
    struct channel *channel = &peers->keeper.channel;
    struct deadline *deadline = peers->group.deadline;
    int64_t give_up = deadline_begin(deadline, SLACK_NODE);
    json_t *message;
    int got;

    if (keeper_configure(&peers->keeper, job, give_up, err) < 0)
        return -1;
    while ((got = channel_read(channel, &message, err)) == 0) {
        if (clock_now() >= give_up)
            return deadline_give_up(deadline, awaited, advice, err);
        if (deadline_notice_due(deadline))
            deadline_notice(deadline, awaited);
        if (node_group_wait(&peers->group, channel->fd, earlier(give_up, deadline->next_notice),
                            err) < 0)
            return -1;
    }
    channel_close(channel);
    if (got < 0)
        return fail(err, "the keeper died; look for its error above, or for an out-of-memory kill");
    if (schema_parse(keeper_answer_fields, message, answer, err) < 0)
        return -1;
    return answer->problem ? fail_with(err, answer->status, "%s", answer->problem) : 0;
}
