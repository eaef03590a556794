/*
 * Step 3. The leaders fetch rank 0's contact and come to a rendezvous before they enter the fence.
 * A fence cannot say whom it waits for. Worse, when it reaches a node whose tasks have all ended,
 * Slurm's PMIx server blocks for half a minute, and takes no abort in that time.
 * Where the contact cannot be fetched directly, the fence comes first, and carries that too.
 */
#include <stdlib.h>

#include "proto/diagnostics.h"
#include "startup/start.h"

#define LATE_ADVICE                                                                                \
    "look for errors from there above, or raise --start-timeout if the tasks are only slow"
#define FENCE_ADVICE "look for errors above, and in slurmd's log on the job's nodes"

enum { HEAD_START = SECOND / 5 };

/* A wait for PMIx. */
struct pending {
    int (*result)(struct job *job, struct error *err);
    const char *awaited;
    const char *advice;
    bool speaks; /* this rank gives the notices, and is the first to give up */
};

static int await(struct start *start, const struct pending *pending, struct error *err)
{
    struct deadline *deadline = &start->deadline;
    enum slack slack = pending->speaks           ? SLACK_JOB
                       : start->node_group.leads ? SLACK_BYSTANDER
                                                 : SLACK_FOLLOWER;
    int64_t give_up = deadline_begin(deadline, slack);
    int outcome;

    while ((outcome = pending->result(&start->job, err)) == 0 && clock_now() < give_up) {
        if (pending->speaks && deadline_notice_due(deadline))
            deadline_notice(deadline, pending->awaited);
        int64_t until = pending->speaks ? earlier(give_up, deadline->next_notice) : give_up;
        if (rendezvous_wait(start, start->job.news, until, err) < 0)
            return -1;
    }
    if (outcome > 0)
        return 0;
    if (start->rank_info.node_rank > 0 || !pending->speaks)
        rendezvous_take_turn(start);
    if (outcome == 0)
        return deadline_give_up(deadline, pending->awaited, pending->advice, err);
    return fail_with(err, err->status, "while waiting for %s, %s", pending->awaited, err->text);
}

static int put(struct start *start, enum record key, const json_t *record, struct error *err)
{
    char *text = record ? json_dumps(record, JSON_COMPACT) : NULL;

    if (record && !text)
        return fail_no_memory(err);
    deadline_block(&start->deadline, "the PMIx server to take this rank's record", PMIX_ADVICE);
    int result = job_put(&start->job, key, text ? text : "{}", err);
    free(text);
    return result;
}

static int fence(struct start *start, bool collect, const struct pending *pending,
                 struct error *err)
{
    bool has_record = collect && start->job.rank == 0;
    json_t *record = has_record ? schema_pack(job_info_fields, &start->job_info) : NULL;
    /* Every rank puts something: Slurm picks its algorithm by whether a node has data. */
    int result = collect ? put(start, RECORD_FENCED, record, err) : 0;

    json_decref(record);
    if (result < 0 || job_fence_start(&start->job, collect, err) < 0)
        return -1;
    return await(start, pending, err);
}

/* Adds "node n1 (ranks 0-3)": either that node alone, or all but it. Only a leader can. */
static void name_nodes(const struct start *start, int node, bool all_but, struct text *text)
{
    json_t *nodes = json_array();

    for (int i = 0; i < start->layout.nodes; i++)
        text->failed |= (i == node) != all_but && json_array_append_new(nodes, json_integer(i)) < 0;
    text_add(text, "%s ", json_array_size(nodes) > 1 ? "one or more of the nodes" : "node");
    layout_describe(&start->layout, nodes, text);
    json_decref(nodes);
}

/* Nobody knows who is missing from this fence, so two nodes speak in case one of them is. */
static int fence_first(struct start *start, struct error *err)
{
    struct text awaited = {0};
    int result = 0;

    if (start->node_group.leads)
        name_nodes(start, start->rank_info.node_rank, true, &awaited);
    else
        text_add(&awaited, "the other nodes");
    const struct pending pending = {job_fence_result, text_view(&awaited), LATE_ADVICE,
                                    start->node_group.leads && start->rank_info.node_rank < 2};
    /*
     * On two nodes of a larger allocation, if both enter the step's first collecting fence at the
     * same moment, Slurm loses the messages of the next one, and the engine's MPI_Init hangs (in a
     * third of the runs on 22.05). Its servers seem each to wait for the other to connect, as they
     * compare a job's node number with a step's. So the nodes line up, and node 0 goes first.
     */
    if (start->rank_info.nodes == 2 && start->launch->launcher == LAUNCHER_SRUN) {
        result = fence(start, false, &pending, err);
        sleep_until(clock_now() + (start->rank_info.node_rank ? HEAD_START : 0));
    }
    if (result == 0)
        result = fence(start, true, &pending, err);
    text_free(&awaited);
    return result;
}

static int fence_after_rendezvous(struct start *start, struct error *err)
{
    const struct pending pending = {job_fence_result, "the PMIx fence", FENCE_ADVICE,
                                    start->node_group.leads && start->rank_info.node_rank == 0};

    return fence(start, true, &pending, err);
}

/* Without rank 0 nobody knows who else is there, so a few nodes speak: 1, 8, 64 and so on. */
static bool speaks_without_rank_0(int node)
{
    while (node % 8 == 0)
        node /= 8;
    return node == 1;
}

static int fetch_contact(struct start *start, struct error *err)
{
    struct text first = {0};

    name_nodes(start, 0, false, &first);
    const struct pending pending = {job_contact_result, text_view(&first), LATE_ADVICE,
                                    speaks_without_rank_0(start->rank_info.node_rank)};
    int result = job_contact_start(&start->job, err) < 0 ? -1 : await(start, &pending, err);
    /* network_settle complains of a contact that does not parse. */
    start->contact = result == 0 ? json_loads(start->job.contact, 0, NULL) : NULL;
    text_free(&first);
    return result;
}

/* Sets settled, in every rank. */
static int check_in(struct start *start, struct error *err)
{
    bool leads = start->node_group.leads;

    if (leads && ((start->rank_info.node_rank != 0 && fetch_contact(start, err) < 0) ||
                  network_settle(start, err) < 0))
        return -1;
    struct rendezvous_message message = {RENDEZVOUS_SETTLED, .settled = start->settled};
    if (leads) {
        json_t *news = rendezvous_pack(&message);
        int result = node_group_announce(&start->node_group, news, err);
        json_decref(news);
        return result;
    }
    if (!(start->settled_storage = node_group_receive(&start->node_group, err)) ||
        rendezvous_parse(start->settled_storage, &message, err) < 0)
        return -1;
    start->settled = message.settled;
    return 0;
}

static int read_job_info(struct start *start, struct error *err)
{
    if (start->job.rank != 0) {
        deadline_block(&start->deadline, "the PMIx server to give rank 0's record", PMIX_ADVICE);
        char *record = job_get(&start->job, 0, RECORD_FENCED, err);
        start->job_info_storage = record ? json_loads(record, 0, NULL) : NULL;
        free(record);
    }
    if (start->job.rank != 0 && !start->job_info_storage)
        return fail_with(
            err, STATUS_DEADLINE,
            "the PMIx fence ended without rank 0's record; look for its error above. If it lives, "
            "Slurm has lost the record, as 22.05 does with PMIxDirectConn=false; tell the admin");
    if (start->job.rank != 0 &&
        schema_parse(job_info_fields, start->job_info_storage, &start->job_info, err) < 0)
        return -1;
    return job_info_amend(start, err);
}

static int get_ready(struct start *start, struct error *err)
{
    if (read_job_info(start, err) < 0 || rank_settings_describe(start, err) < 0 ||
        summary_add_row(start, err) < 0 || watched_connect(start, err) < 0)
        return -1;
    start->is_connected = start->to_watch.fd >= 0;
    return 0;
}

static json_t *report_ready(const json_t *messages, void *context, struct error *err)
{
    struct start *start = context;
    json_t *node = diagnostics_merge_all(messages, err);
    struct rendezvous_message answer;
    json_t *storage = node ? rendezvous_round(start,
                                              (struct rendezvous_message){.type = RENDEZVOUS_REPORT,
                                                                          .diagnostics = node},
                                              &answer, err)
                           : NULL;
    json_t *verdict = !storage             ? NULL
                      : answer.diagnostics ? json_incref(answer.diagnostics)
                                           : json_object();

    json_decref(node);
    json_decref(storage);
    if (verdict &&
        (diagnostics_check(verdict, err) < 0 || summary_explain(start, verdict, err) < 0)) {
        json_decref(verdict);
        return NULL;
    }
    channel_close(&start->to_keeper);
    (void)json_object_del(verdict, "rows");
    return verdict;
}

int exchange_run(struct start *start, struct error *err)
{
    bool first = start->job.rank == 0;
    struct error fault;

    if (first && start->rank_info.nodes > 1 && put(start, RECORD_CONTACT, start->contact, err) < 0)
        return -1;
    if (first && (job_info_make(start, err) < 0 || start_check_rank_0(start, err) < 0))
        return -1;
    /* A server that has an earlier run's records does not wait for a new one to be committed. */
    bool direct = start->rank_info.nodes == 1 ||
                  (start->launch->direct_get_works && !start->job.earlier_runs);
    if ((!direct && fence_first(start, err) < 0) || check_in(start, err) < 0 ||
        (direct && fence_after_rendezvous(start, err) < 0))
        return -1;
    if (!start->fault.status && get_ready(start, &fault) < 0)
        start_fault(start, &fault);
    if (start->fault.status && diagnostics_add_fault(start->diagnostics, start->job.host,
                                                     start->job.rank, &start->fault, err) < 0)
        return -1;
    json_t *verdict = node_group_round(&start->node_group, json_incref(start->diagnostics),
                                       "to come out of the PMIx fence", report_ready, start, err);
    if (!verdict)
        return -1;
    summary_log(start, verdict);
    json_decref(verdict);
    return 0;
}
