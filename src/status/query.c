#include "status/query.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "bootstrap/node_list.h"
#include "keeper/proof.h"
#include "keeper/slurm.h"
#include "net/channel.h"
#include "net/local.h"
#include "net/port.h"
#include "proc/process.h"
#include "proto/status.h"
#include "util/file.h"
#include "util/json.h"
#include "util/memory.h"
#include "util/number.h"
#include "util/thread.h"

enum {
    QUERIES_MAX = 512,
    QUERY_TIMEOUT = 17 * SECOND / 10,
    /* For a head to greet, once another on its node has answered. */
    GREETING_TIMEOUT = SECOND / 10,
    /* Rank 0 is on a step's first node, unless the tasks were laid out by hand. */
    NODES_TRIED_MAX = 64,
    /* Unless there are local jobs to show. */
    SQUEUE_TIMEOUT = 20 * SECOND,
    THREAD_STACK = 1 << 20,
};

/* Of a local keeper, or of a step. */
struct query {
    struct thread thread;
    struct channel local;
    char *step;
    struct strlist nodes;
    int64_t deadline;
    json_t *reports;
    struct error problem;
};

static struct prover prover;

struct call {
    struct channel channel;
    int port;
    bool is_greeted;
    char nonce[NONCE_SIZE];
};

static void ask_local(void *argument)
{
    struct query *query = argument;
    json_t *message = NULL;

    if (channel_await(&query->local, &message, query->deadline, &query->problem) > 0)
        (void)json_array_append(query->reports, json_object_get(message, "report"));
    json_decref(message);
}

static int send_proof(struct call *call, const char *name, const char *nonce, int64_t deadline,
                      struct error *err)
{
    char proof[PROOF_MAX];

    if (prover.kind != PROOF_MUNGE)
        return fail(err, "MUNGE does not work here (%s); run rankup-status on rank 0's node",
                    prover.why_not.text);
    call->is_greeted = true;
    call->channel.limit = MESSAGE_MAX;
    if (random_hex(call->nonce, sizeof(call->nonce), err) < 0 ||
        proof_make(&prover, &(struct claim){false, name, nonce, call->port}, proof, err) < 0)
        return -1;
    const struct status_message request = {call->nonce, .proof = proof};
    return channel_send(&call->channel, schema_pack(status_message_fields, &request), deadline,
                        err);
}

/* Gives whether the call goes on. Whatever else has one of the ports is left alone. */
static bool advance(struct query *query, struct call *call, const char *address)
{
    const struct status_name name = status_name_at(query->step, address);
    struct status_message message = {0};
    struct error why;
    json_t *json;
    int got = channel_read(&call->channel, &json, &why);

    if (got > 0)
        (void)schema_parse(status_message_fields, json, &message, &why);
    if (!call->is_greeted && message.nonce)
        got = send_proof(call, name.text, message.nonce, query->deadline, &query->problem);
    else if (call->is_greeted && message.problem)
        error_set(&query->problem, STATUS_FAILED, "it does not answer, since %s", message.problem);
    else if (call->is_greeted && message.report &&
             proof_check(&prover, &(struct claim){true, name.text, call->nonce, call->port},
                         message.proof, &query->problem) == 0)
        (void)json_array_append(query->reports, message.report);
    json_decref(json);
    return got == 0;
}

/* Gives whether some port has neither answered nor refused. */
static bool ask_node(struct query *query, const char *address)
{
    struct call calls[NAMED_PORTS];
    struct pollfd fds[NAMED_PORTS];
    int ports[NAMED_PORTS], open, greeted;
    struct error ignored;

    port_list_named(status_name_at(query->step, NULL).text, ports);
    for (int i = 0; i < NAMED_PORTS; i++) {
        calls[i] =
            (struct call){channel_on(port_connect(address, ports[i], &ignored)), .port = ports[i]};
        calls[i].channel.limit = PROOF_MAX;
    }
    do {
        open = greeted = 0;
        for (int i = 0; i < NAMED_PORTS; i++) {
            if (calls[i].channel.fd >= 0 && !advance(query, &calls[i], address))
                channel_close(&calls[i].channel);
            fds[i] = (struct pollfd){.fd = calls[i].channel.fd, .events = POLLIN};
            open += fds[i].fd >= 0;
            greeted += fds[i].fd >= 0 && calls[i].is_greeted;
        }
    } while (open && clock_now() < query->deadline &&
             poll_until(fds, NAMED_PORTS,
                        !greeted && json_array_size(query->reports)
                            ? earlier(query->deadline, clock_now() + GREETING_TIMEOUT)
                            : query->deadline,
                        &ignored) > 0);
    for (int i = 0; i < NAMED_PORTS; i++)
        channel_close(&calls[i].channel);
    return open;
}

static void ask_step(void *argument)
{
    struct query *query = argument;

    for (size_t i = 0; i < query->nodes.count && i < NODES_TRIED_MAX &&
                       !json_array_size(query->reports) && !query->problem.status;
         i++) {
        const char *node = query->nodes.items[i];
        struct strlist addresses = {0};
        char known[HOST_MAX];
        struct error unknown;
        if (address_resolve(node, &addresses, &unknown) < 0 &&
            (!slurm_ask_address(node, known) || address_resolve(known, &addresses, &unknown) < 0))
            query->problem = unknown;
        else if (ask_node(query, addresses.items[0]) && !query->problem.status)
            error_set(&query->problem, STATUS_DEADLINE,
                      "%s does not answer; it may be down, suspended, or behind a firewall", node);
        strlist_free(&addresses);
    }
}

/* Whether wanted is that step, its job, or its job's array. */
static bool is_wanted(const char *wanted, const char *step)
{
    return !wanted || (starts_with(step, wanted) && strchr("._", step[strlen(wanted)]));
}

static bool is_wanted_report(const char *wanted, const json_t *report)
{
    struct run_ids ids = {string_in(report, "job"), string_in(report, "step"),
                          .array_task = string_in(report, "array_task")};

    if (!ids.job || !ids.step)
        return false;
    bool by_own_id = is_wanted(wanted, status_name_of_step(&ids).text);
    ids.array_job = ids.array_task ? string_in(report, "array_job") : NULL;
    return by_own_id || is_wanted(wanted, status_name_of_step(&ids).text);
}

static void start(struct query *query, void (*ask)(void *))
{
    query->deadline = clock_now() + QUERY_TIMEOUT;
    query->reports = json_array();
    (void)thread_start_with_stack(&query->thread, THREAD_STACK, ask, query, &query->problem);
}

static int start_local(struct query *queries)
{
    int count = 0, started = 0;
    struct process *all = process_list(&count);
    struct error refused;

    for (int i = 0; i < count && started < QUERIES_MAX; i++) {
        int fd = strcmp(all[i].name, KEEPER_PROCESS_NAME) == 0
                     ? local_connect(status_name_of_keeper(all[i].pid).text, &refused)
                     : -1;
        if (fd >= 0) {
            queries[started].local = channel_on(fd);
            start(&queries[started++], ask_local);
        }
    }
    free(all);
    return started;
}

/* line is "STEP NODES". rankup calls any step that has no number "batch". */
static bool read_step(char *line, const char *wanted, struct query *query)
{
    char *nodes = strchr(line, ' '), *dot = strchr(line, '.');
    struct text step = {0};

    if (!nodes || !dot || dot > nodes || starts_with(dot, ".extern"))
        return false;
    *nodes++ = *dot++ = '\0';
    const char *number = isdigit((unsigned char)*dot) ? dot : "batch";
    if ((wanted && strchr(wanted, '.') && strcmp(strchr(wanted, '.') + 1, number) != 0) ||
        !node_list_expand(nodes, &query->nodes))
        return false;
    /* Without a name to go by, an unwatched step of many nodes is not worth a search. */
    query->nodes.count = wanted ? query->nodes.count : 1;
    text_add(&step, "%s.%s", line, number);
    query->step = text_take(&step);
    return true;
}

static int start_remote(const char *wanted, struct query *queries, int count, struct error *err)
{
    struct strlist lines = {0};
    char job[JOB_NAME_MAX];

    (void)format_into(job, sizeof(job), "%.*s", wanted ? (int)strcspn(wanted, ".") : 0,
                      wanted ? wanted : "");
    if (slurm_list_steps(wanted ? job : NULL, count ? QUERY_TIMEOUT : SQUEUE_TIMEOUT, &lines,
                         err) == 0 &&
        lines.count)
        (void)prover_open(&prover, AUTH_AUTO, err);
    for (size_t i = 0; i < lines.count; i++) {
        if (count == QUERIES_MAX)
            error_set(err, STATUS_FAILED, "only %d steps were asked; name a job", QUERIES_MAX);
        else if (read_step(lines.items[i], wanted, &queries[count]))
            start(&queries[count++], ask_step);
    }
    strlist_free(&lines);
    return count;
}

static void collect(struct query *query, const char *wanted, json_t *by_run,
                    struct strlist *problems)
{
    struct error ignored;
    bool has_ended =
        query->thread.done < 0 ||
        poll_one(query->thread.done, POLLIN, query->deadline + GREETING_TIMEOUT, &ignored) > 0;
    size_t count = has_ended ? json_array_size(query->reports) : 0;

    for (size_t i = 0; i < count; i++) {
        json_t *report = json_array_get(query->reports, i);
        if (string_in(report, "run_id") && (query->step || is_wanted_report(wanted, report)))
            (void)json_object_set(by_run, string_in(report, "run_id"), report);
    }
    if (!count && (!has_ended || query->problem.status))
        strlist_add(problems, "%s%s: %s", query->step ? "job " : "a job on this machine",
                    query->step ? query->step : "", has_ended ? query->problem.text : "no answer");
}

void query_jobs(const char *wanted, json_t *reports, struct strlist *problems)
{
    /* Static, since a thread that is given up on uses its own to the end. */
    static struct query *queries;
    json_t *by_run = json_object(), *report;
    struct error of_slurm = {0};
    const char *run;

    queries = allocate(QUERIES_MAX, sizeof(*queries));
    (void)fd_raise_limit(0, &of_slurm);
    int count = start_remote(wanted, queries, start_local(queries), &of_slurm);
    for (int i = 0; i < count; i++)
        collect(&queries[i], wanted, by_run, problems);
    json_object_foreach(by_run, run, report)
    {
        (void)json_array_append(reports, report);
    }
    /* A machine may have Slurm's commands, and no cluster. */
    bool may_hide_jobs = count == QUERIES_MAX || (!wanted && of_slurm.status == STATUS_DEADLINE);
    if (of_slurm.status && of_slurm.status != STATUS_NOT_FOUND &&
        (may_hide_jobs || !json_array_size(reports)))
        strlist_add(problems, "%s", of_slurm.text);
    json_decref(by_run);
}
