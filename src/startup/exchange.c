#include "startup/exchange.h"

#include "startup/job_info.h"
#include "startup/network.h"
#include "startup/rendezvous_client.h"

static int wait_with_peers(void *peers, int fd, int64_t until, struct error *err)
{
    return rendezvous_wait(peers, fd, until, err);
}

/* The leaders settle it, and each tells its node's ranks. */
static int settle(struct start *start, struct peers *peers, json_t *contact,
                  struct settled *settled, struct error *err)
{
    struct rendezvous_message message;
    bool leads = peers->group.leads;

    if (leads && network_settle(start, peers, contact, &message, err) < 0)
        return -1;
    message.diagnostics = NULL;
    json_t *json =
        node_group_broadcast(&peers->group, leads ? rendezvous_pack(&message) : NULL, err);
    if (!json || rendezvous_parse(json, &message, err) < 0)
        return -1;
    *settled = message.settled;
    return 0;
}

static int fetch(const struct backend *backend, struct exchange *exchange, struct job_info *info,
                 struct error *err)
{
    if (backend->fetch(exchange, err) < 0)
        return -1;
    return schema_parse(job_info_fields, exchange->job_info, info, err);
}

int exchange_job_info(struct start *start, struct peers *peers, const struct identity *identity,
                      const struct node_plan *plan, struct job_info *info, struct error *err)
{
    const struct backend *backend = start->backend;
    struct exchange exchange = {
        .launch = start->launch,
        .identity = identity,
        .layout = peers->group.leads ? &peers->layout : NULL,
        .node = plan->node,
        .nodes = plan->nodes,
        .earlier_runs = plan->earlier_runs,
        .deadline = &start->deadline,
        .wait = wait_with_peers,
        .context = peers,
        .contact = plan->contact,
    };
    struct settled settled;
    struct error fault;

    if (identity->rank == 0) {
        if (backend->publish(&exchange, err) < 0 ||
            job_info_decide(start, peers, identity, plan, info, err) < 0 ||
            start_check_rank_0(start, identity, err) < 0)
            return -1;
        exchange.job_info = schema_pack(job_info_fields, info);
    }
    if (backend->look_up(&exchange, err) < 0 ||
        settle(start, peers, exchange.contact, &settled, err) < 0 ||
        backend->fence(&exchange, err) < 0)
        return -1;
    if (!start->fault.status &&
        ((identity->rank != 0 && fetch(backend, &exchange, info, &fault) < 0) ||
         job_info_amend(start, identity, plan, &settled, info, &fault) < 0))
        start_fault(start, &fault);
    return 0;
}
