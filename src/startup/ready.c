#include "startup/ready.h"

#include "proto/diagnostics.h"
#include "startup/rank_settings.h"
#include "startup/rendezvous_client.h"
#include "startup/summary.h"

bool ready_can_watch(const struct start *start, const struct node_plan *plan,
                     const struct job_info *info)
{
    return options_watch(start->options) && info->watched && plan->keeper_name &&
           *plan->keeper_name;
}

static int configure_relay(struct peers *peers, const struct node_plan *plan,
                           const struct job_info *info, struct error *err)
{
    const struct keeper_job job = {.info = *info, .node = plan->node, .processes = plan->processes};
    struct keeper_answer answer;

    return peers_ask_keeper(peers, &job, "this node's keeper to link up",
                            "check the network to rank 0's node", &answer, err);
}

int ready_prepare(struct start *start, struct peers *peers, const struct identity *identity,
                  const struct node_plan *plan, const struct job_info *info,
                  struct rank_setup *setup, struct error *err)
{
    if (rank_setup_describe(start, identity, plan, info, setup, err) < 0 ||
        rank_setup_engine(start, setup, err) < 0)
        return -1;
    rank_settings_describe(start, setup);
    summary_add_row(start, plan, setup);
    /* The comparison of the options will name a rank that disagrees. */
    if ((options_watch(start->options) || info->watched) && !ready_can_watch(start, plan, info))
        return 0;
    if (plan->node > 0 && plan->processes && configure_relay(peers, plan, info, err) < 0)
        return -1;
    channel_close(&peers->keeper.channel);
    return 0;
}

/* Gives the job's diagnostics on node 0, and empty ones elsewhere. */
static json_t *report_ready(struct start *start, struct peers *peers, const json_t *messages,
                            struct error *err)
{
    struct rendezvous_message report = {RENDEZVOUS_REPORT,
                                        .diagnostics = diagnostics_merge_all(messages, err)},
                              answer;
    int result = report.diagnostics ? rendezvous_round(peers, &report, &answer, err) : -1;

    json_decref(report.diagnostics);
    if (result == 0)
        start->faulty_host = diagnostics_faulty_host(answer.diagnostics, peers->layout.ranks);
    if (result < 0 || diagnostics_check(answer.diagnostics, err) < 0 ||
        (peers->layout.own_node == 0 && summary_explain(start, answer.diagnostics, err) < 0))
        return NULL;
    channel_close(&peers->head);
    (void)json_object_del(answer.diagnostics, "rows");
    return answer.diagnostics ? json_incref(answer.diagnostics) : json_object();
}

int ready_await_all(struct start *start, struct peers *peers, const struct identity *identity,
                    const struct node_plan *plan, const struct rank_setup *setup, struct error *err)
{
    struct node_group *group = &peers->group;

    if (start->fault.status)
        diagnostics_add_fault(start->diagnostics, identity->host, identity->rank, &start->fault);
    json_t *messages = node_group_gather(
        group, json_incref(start->diagnostics),
        start->launch->has_pmix ? "to come out of the PMIx fence" : "to get ready", err);
    json_t *of_job = messages && group->leads ? report_ready(start, peers, messages, err) : NULL;
    if (!messages || (group->leads && !of_job) ||
        !(of_job = node_group_broadcast(group, of_job, err)))
        return -1;
    summary_log(start, identity, plan, &setup->info, of_job);
    json_decref(messages);
    json_decref(of_job);
    return 0;
}
