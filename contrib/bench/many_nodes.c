/*
 * Drives one real keeper through a start, a failure, a restart and a good end, with simulated nodes
 * of eight ranks on loopback. Prints the keeper's work for each number of nodes given.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "keeper/keeper.h"
#include "net/port.h"
#include "proc/process.h"
#include "proto/consistency.h"
#include "proto/rendezvous.h"
#include "proto/watch.h"
#include "util/json.h"
#include "util/log.h"
#include "util/number.h"

enum { PER_NODE = 8, NODES_MAX = 100000, TIMEOUT = 2 * MINUTE };

struct job {
    struct keeper keeper;
    int nodes;
    int attempt;
    struct channel *rendezvous;
    struct channel *links;
    long bytes; /* sent to the keeper */
    struct error err;
};

static int send_message(struct job *job, struct channel *channel, json_t *message)
{
    job->bytes += 4 + (long)json_dumpb(message, NULL, 0, JSON_COMPACT);
    return channel_send(channel, message, clock_now() + TIMEOUT, &job->err);
}

/* Reads on until a message has the key, and gives its number there. */
static long await(struct job *job, struct channel *channel, const char *key)
{
    for (json_t *message; channel_await(channel, &message, clock_now() + TIMEOUT, &job->err) > 0;) {
        long number = json_object_get(message, key) ? (long)number_in(message, key) : -1;
        json_decref(message);
        if (number >= 0)
            return number;
    }
    return -1;
}

static int await_all(struct job *job, struct channel *channels, const char *key, long wanted)
{
    for (int node = 0; node < job->nodes; node++) {
        if (await(job, &channels[node], key) != wanted)
            return fail(&job->err, "node %d got no %s of %ld: %s", node, key, wanted,
                        job->err.text);
    }
    return 0;
}

static int connect_all(struct job *job, struct channel *channels, const char *role)
{
    for (int node = 0; node < job->nodes; node++) {
        channels[node] = channel_on(port_connect("127.0.0.1", job->keeper.control_port, &job->err));
        if (channels[node].fd < 0 ||
            send_message(job, &channels[node], handshake_greeting(job->keeper.secret, role, node)) <
                0)
            return -1;
    }
    return await_all(job, channels, "secret", 0);
}

static json_t *diagnostics_of(int node)
{
    json_t *rows = json_array(), *diagnostics = json_pack("{so}", "rows", rows);
    char host[16];

    (void)format_into(host, sizeof(host), "node%05d", node);
    for (int local = 0; diagnostics && local < PER_NODE; local++) {
        (void)json_array_append_new(
            rows, json_pack("{sisisisss{sss[i]s[{sssi}]s[s]}}", "rank", node * PER_NODE + local,
                            "local_rank", local, "node_rank", node, "host", host, "placement",
                            "cpus", "16-31,144-159", "mems", 1, "gpus", "pci", "0000:07:00.0",
                            "index", local, "nics", "mlx5_0"));
    }
    for (int topic = 0; topic < TOPICS; topic++)
        consistency_add(diagnostics, topic, json_pack("{ss}", "a", "a 1"), host, node * PER_NODE);
    return diagnostics;
}

static int rendezvous_all(struct job *job, bool ready)
{
    for (int node = 0; node < job->nodes; node++) {
        const struct rendezvous_message report = {
            RENDEZVOUS_REPORT, ready ? diagnostics_of(node) : NULL, .report.node = node};
        int sent = send_message(job, &job->rendezvous[node], rendezvous_pack(&report));
        json_decref(report.diagnostics);
        if (sent < 0)
            return -1;
    }
    for (int node = 0; node < job->nodes; node++) {
        struct rendezvous_message answer;
        json_t *json;
        bool answered =
            channel_await(&job->rendezvous[node], &json, clock_now() + TIMEOUT, &job->err) > 0 &&
            rendezvous_parse(json, &answer, &job->err) == 0 &&
            answer.type == (ready ? RENDEZVOUS_RELEASE : RENDEZVOUS_SETTLED);
        json_decref(json);
        if (!answered)
            return fail(&job->err, "node %d got no answer to its report: %s", node, job->err.text);
    }
    return 0;
}

static int await_order(struct job *job, int node, enum message_type type, struct message *order)
{
    for (json_t *json;
         channel_await(&job->links[node], &json, clock_now() + TIMEOUT, &job->err) > 0;) {
        int parsed = message_parse(json, order, &job->err);
        json_decref(json);
        if (parsed < 0 || order->type == type)
            return parsed;
    }
    return fail(&job->err, "node %d got no order of type %d: %s", node, type, job->err.text);
}

static int await_orders(struct job *job, enum message_type type)
{
    struct message order;

    for (int node = 0; node < job->nodes; node++) {
        if (await_order(job, node, type, &order) < 0)
            return -1;
        if (type == MESSAGE_DONE && order.done.status != 0)
            return fail(&job->err, "the job has ended with %d", order.done.status);
        job->attempt = order.attempt;
    }
    return 0;
}

static int send_for_ranks(struct job *job, int from, int to, struct message message)
{
    int result = 0;

    message.attempt = job->attempt;
    for (message.rank = from; result == 0 && message.rank < to; message.rank++)
        result = send_message(job, &job->links[message.rank / PER_NODE], message_pack(&message));
    return result;
}

static struct message exit_of(enum blame blame, int code)
{
    return (struct message){MESSAGE_EXITED, .exit = {blame, code, .what = "was simulated to fail"}};
}

static int start(struct job *job, pid_t task)
{
    struct process process;

    if (!process_find(task, &process))
        return fail(&job->err, "cannot find the stand-in for a task");
    const struct keeper_job keeper_job = {
        .info = {"node00000", "127.0.0.1", .secret = "",
                 .ids = {.job = "", .step = "", .run_id = ""}},
        .nodes = job->nodes,
        .ranks = job->nodes * PER_NODE,
        .processes = json_pack("[[iI]]", task, (json_int_t)process.born),
        .routes = {{{.interface = "lo", .number = "127.0.0.1"}}, 1},
    };
    int configured = keeper_configure(&job->keeper, &keeper_job, clock_now() + TIMEOUT, &job->err);
    json_decref(keeper_job.processes);
    if (configured < 0 || connect_all(job, job->rendezvous, ROLE_RENDEZVOUS) < 0 ||
        rendezvous_all(job, false) < 0 || connect_all(job, job->links, ROLE_LINK) < 0 ||
        rendezvous_all(job, true) < 0)
        return -1;
    return send_for_ranks(job, 0, job->nodes * PER_NODE,
                          (struct message){MESSAGE_STARTED, .pid = 1});
}

/* times gets when the failure was sent, when all nodes knew, and when all were told to restart. */
static int fail_and_restart(struct job *job, int64_t times[3])
{
    int last = job->nodes * PER_NODE - 1;
    struct message receipt;

    /* The receipt shows that the keeper has caught up with that node. */
    for (int node = 0; node < job->nodes; node++) {
        if (send_for_ranks(job, node * PER_NODE, node * PER_NODE + 1, exit_of(BLAME_NONE, 0)) < 0 ||
            await_order(job, node, MESSAGE_RECEIPT, &receipt) < 0)
            return -1;
    }
    times[0] = clock_now();
    if (send_for_ranks(job, last, last + 1, exit_of(BLAME_OWN, 1)) < 0 ||
        await_orders(job, MESSAGE_STOP) < 0)
        return -1;
    times[1] = clock_now();
    if (send_for_ranks(job, 0, last, exit_of(BLAME_TOLD, 143)) < 0 ||
        send_for_ranks(job, 0, last + 1, (struct message){.type = MESSAGE_CLEARED}) < 0 ||
        await_orders(job, MESSAGE_RESTART) < 0)
        return -1;
    times[2] = clock_now();
    return 0;
}

static int finish(struct job *job)
{
    int ranks = job->nodes * PER_NODE;

    if (send_for_ranks(job, 0, ranks, (struct message){MESSAGE_STARTED, .pid = 1}) < 0 ||
        send_for_ranks(job, 0, ranks, exit_of(BLAME_NONE, 0)) < 0 ||
        await_orders(job, MESSAGE_STOP) < 0 ||
        send_for_ranks(job, 0, ranks, (struct message){.type = MESSAGE_CLEARED}) < 0)
        return -1;
    return await_orders(job, MESSAGE_DONE);
}

static int drive(struct job *job, pid_t task)
{
    int64_t begun = clock_now(), times[3];
    struct rusage keeper;

    if (start(job, task) < 0)
        return -1;
    int64_t started = clock_now();
    long start_bytes = job->bytes;
    if (fail_and_restart(job, times) < 0 || finish(job) < 0)
        return -1;
    /* The keeper ends with its task, and is this process's orphan. */
    if (kill(task, SIGKILL) < 0 || waitpid(task, NULL, 0) < 0 || wait4(-1, NULL, 0, &keeper) < 0)
        return fail(&job->err, "cannot wait for the keeper");
    long cpu = (keeper.ru_utime.tv_sec + keeper.ru_stime.tv_sec) * SECOND +
               (keeper.ru_utime.tv_usec + keeper.ru_stime.tv_usec) / 1000;
    return printf("%6d %7d %9ld %9ld %10ld %8ld %8ld %9ld\n", job->nodes, job->nodes * PER_NODE,
                  (long)(started - begun), (long)(times[1] - times[0]), (long)(times[2] - times[1]),
                  cpu, keeper.ru_maxrss / 1024, start_bytes / job->nodes) < 0 ||
                   fflush(stdout) != 0
               ? fail(&job->err, "cannot write")
               : 0;
}

static int simulate(struct job *job)
{
    const struct watch_options watch = {.on = true, .restarts = 1};
    const struct keeper_settings settings = {.head = true, .watch = &watch, .grace = TIMEOUT};
    pid_t task = fork();
    int result = -1;

    if (task == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0)
        sleep_until(NEVER);
    if (task <= 0)
        return fail(&job->err, "cannot fork");
    if (keeper_start(&job->keeper, &settings, &job->err) < 0 ||
        !(job->rendezvous =
              allocated(calloc(2 * (size_t)job->nodes, sizeof(*job->rendezvous)), &job->err)))
        return -1;
    job->links = job->rendezvous + job->nodes;
    for (int i = 0; i < 2 * job->nodes; i++)
        job->rendezvous[i] = channel_on(-1);
    result = drive(job, task);
    for (int i = 0; i < 2 * job->nodes; i++)
        channel_close(&job->rendezvous[i]);
    channel_close(&job->keeper.channel);
    free(job->rendezvous);
    return result;
}

int main(int argc, char **argv)
{
    struct rlimit files;

    if (getrlimit(RLIMIT_NOFILE, &files) < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        return 1;
    files.rlim_cur = files.rlim_max;
    if (setrlimit(RLIMIT_NOFILE, &files) < 0 ||
        puts(" nodes   ranks  start ms    end ms restart ms   CPU ms  RSS MiB  B a node") < 0 ||
        fflush(stdout) != 0)
        return 1;
    for (int i = 1; i < argc; i++) {
        struct job job = {0};
        long nodes;
        bool valid = parse_number(argv[i], 1, NODES_MAX, &nodes);
        job.nodes = (int)nodes;
        if (!valid || simulate(&job) < 0) {
            log_message("%s", valid ? job.err.text : "give numbers of nodes");
            return 1;
        }
    }
    return 0;
}
