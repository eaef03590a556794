/*
 * A fence does not say whom it waits for. But a node's lowest rank commits its record only once
 * the whole node has met, so asking for those records shows which nodes are there.
 */
#include <stdlib.h>

#include "shim/start.h"

enum { PROBE_PATIENCE = 700, NEIGHBOURS_ASKED = 3 };

#define FENCE_ADVICE                                                                               \
    "look for errors from there above, or raise --start-timeout if the tasks are only slow"

static bool fence_succeeded(struct start *start)
{
    struct error ignored;

    return job_exchange_result(&start->job, &ignored) > 0;
}

/* Clears the marks of the nodes that answer. Gives how many stay marked, or -1. */
static int probe(struct start *start, bool *silent, struct error *err)
{
    int64_t until = clock_now() + PROBE_PATIENCE;

    for (int ready = 1;;) {
        int count = 0;
        if (fence_succeeded(start))
            return 0;
        for (int node = 0; node < start->layout.nodes; node++) {
            silent[node] = silent[node] && !job_probe(&start->job, start->layout.first_rank[node]);
            count += silent[node];
        }
        if (count == 0 || ready == 0)
            return count;
        if ((ready = meeting_wait(&start->meeting, start->job.news, POLLIN, until, err)) < 0)
            return -1;
    }
}

/* 1 if no lower node is known to be there. Asking a few keeps the work linear in the nodes. */
static int is_speaker(struct start *start, bool *silent, struct error *err)
{
    int own = start->facts.node_rank;
    int asked = 0;

    for (int node = 0; node < start->layout.nodes; node++) {
        silent[node] = node < own && (node == 0 || node >= own - NEIGHBOURS_ASKED);
        asked += silent[node];
    }
    int unanswered = probe(start, silent, err);
    return unanswered < 0 ? -1 : unanswered == asked;
}

/* Gives 1 with the awaited nodes named, 0 if it is for another node to speak, or -1. */
static int name_awaited(struct start *start, bool must_speak, struct text *awaited,
                        struct error *err)
{
    bool *silent = allocated(calloc((size_t)start->layout.nodes, sizeof(*silent)), err);
    int speaks = !silent ? -1 : must_speak ? 1 : is_speaker(start, silent, err);

    if (speaks > 0) {
        for (int node = 0; node < start->layout.nodes; node++)
            silent[node] = node != start->facts.node_rank;
        int count = probe(start, silent, err);
        text_add(awaited, "%s",
                 count == 0   ? "the PMIx fence, which every node has reached"
                 : count == 1 ? "node "
                              : "nodes ");
        if (count > 0)
            layout_describe(&start->layout, silent, awaited);
        speaks = count < 0 ? -1 : !fence_succeeded(start);
    }
    free(silent);
    return speaks;
}

static int await_as_leader(struct start *start, struct text *awaited, struct error *err)
{
    struct patience *patience = &start->patience;
    int64_t give_up = patience_begin(patience, SLACK_JOB);
    struct error failure;
    bool must_speak = false;
    bool failed = false;

    for (int outcome; (outcome = job_exchange_result(&start->job, &failure)) <= 0;) {
        if (outcome < 0 && !failed)
            give_up = clock_now();
        failed = outcome < 0;
        bool expired = clock_now() >= give_up;
        if (!expired && !patience_notice_due(patience)) {
            if (meeting_wait(&start->meeting, start->job.news, POLLIN,
                             earlier(give_up, patience->next_notice), err) < 0)
                return -1;
            continue;
        }
        text_free(awaited);
        int speaks = name_awaited(start, expired && must_speak, awaited, err);
        if (speaks < 0)
            return -1;
        if (speaks && failed)
            return fail_with(err, STATUS_DEADLINE, "%s while waiting for %s; look for errors above",
                             failure.text, text_view(awaited));
        if (speaks && expired)
            return patience_give_up(patience, text_view(awaited), FENCE_ADVICE, err);
        if (speaks)
            patience_notice(patience, text_view(awaited));
        if (expired) {
            must_speak = true;
            give_up += SLACK_BYSTANDER - SLACK_JOB;
        }
    }
    return 0;
}

static int await_as_follower(struct start *start, struct error *err)
{
    int64_t give_up = patience_begin(&start->patience, SLACK_FOLLOWER);
    int outcome;

    while ((outcome = job_exchange_result(&start->job, err)) == 0) {
        int ready = meeting_wait(&start->meeting, start->job.news, POLLIN, give_up, err);
        if (ready <= 0)
            return ready ? -1
                         : patience_give_up(&start->patience, "the PMIx fence", FENCE_ADVICE, err);
    }
    /* The leader has the same failure, and can tell more about it. */
    if (outcome < 0)
        start_fault(start, err);
    return 0;
}

int fence_await(struct start *start, struct error *err)
{
    struct text awaited = {0};
    int result = start->meeting.leads ? await_as_leader(start, &awaited, err)
                                      : await_as_follower(start, err);

    text_free(&awaited);
    return result;
}
