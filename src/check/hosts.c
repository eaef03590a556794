#include "check/hosts.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "net/port.h"
#include "util/clock.h"
#include "util/file.h"

enum { CPUS_MAX = 1 << 16, PROBES_MAX = 64, PROBE_TIMEOUT = 10 * SECOND };

struct probe {
    const char *host;
    const char *address;
    int port;
    int fd;
    struct error failure;
};

/* Adds nothing if the process runs on the planned CPUs. */
static int describe_binding(const char *planned, struct text *complaint, struct error *err)
{
    static cpu_set_t mask[CPUS_MAX / CPU_SETSIZE];
    static int cpus[CPUS_MAX];
    struct text actual = {0};
    int count = 0;

    if (sched_getaffinity(0, sizeof(mask), mask) < 0)
        return fail(err, "cannot read the CPU mask: %s", strerror(errno));
    for (int cpu = 0; cpu < CPUS_MAX; cpu++) {
        if (CPU_ISSET_S(cpu, sizeof(mask), mask))
            cpus[count++] = cpu;
    }
    text_add_ranges(&actual, cpus, count);
    if (planned && strcmp(planned, text_view(&actual)) != 0)
        text_add(complaint, "on CPUs %s, and not on the planned %s; see rankup --explain",
                 text_view(&actual), planned);
    text_free(&actual);
    return 0;
}

static void read_model(struct check_run *run)
{
    struct text id = {0};
    struct error unknown;
    char path[96];

    if (run->identity.pci[0][0] &&
        format_into(path, sizeof(path), "/sys/bus/pci/devices/%s/device", run->identity.pci[0]) &&
        file_read(path, MODEL_MAX, &id, &unknown) == 0)
        (void)format_into(run->model, sizeof(run->model), "%.*s",
                          (int)strcspn(text_view(&id), "\n"), text_view(&id));
    text_free(&id);
}

/* Listens at this node's end of the route to the keeper. The kernel answers; nobody accepts. */
static int listen_for_probes(const struct check_run *run, json_t *report, struct error *err)
{
    union socket_address address;
    socklen_t size = sizeof(address);
    struct address own;

    if (address_toward(run->collective.kvs.address, &own, err) < 0)
        return -1;
    (void)address_parse(own.number, 0, &address);
    int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, &address.any, size) < 0 || listen(fd, PROBES_MAX) < 0 ||
        getsockname(fd, &address.any, &size) < 0) {
        error_set(err, STATUS_FAILED, "cannot listen at %s: %s", own.number, strerror(errno));
        fd_close(&fd);
        return -1;
    }
    (void)json_object_set_new(
        report, "listener",
        json_pack("[ssi]", run->collective.host, own.number, ntohs(address.v4.sin_port)));
    return fd;
}

static json_t *describe_self(struct check_run *run, struct error *problem)
{
    const struct rankup_job *job = &run->identity.job;
    struct text unbound = {0};

    read_model(run);
    (void)describe_binding(env_get(&run->env, "RANKUP_CPUS"), &unbound, problem);
    json_t *report =
        json_pack("{ssss*sisisisisisi}", "model", run->model, "unbound", unbound.data, "world_size",
                  job->world_size, "nodes", job->nodes, "node", job->node_rank, "local_rank",
                  job->local_rank, "local_size", job->local_world_size, "gpus", job->device_count);
    text_free(&unbound);
    return allocated(report, problem);
}

static json_t *list_listeners(const json_t *reports)
{
    json_t *listeners = json_array();

    for (size_t rank = 0; rank < json_array_size(reports); rank++) {
        json_t *listener = json_object_get(json_array_get(reports, rank), "listener");
        if (listener)
            (void)json_array_append(listeners, listener);
    }
    return listeners;
}

static json_t *evaluate_hosts(const struct collective *collective, const json_t *reports,
                              void *context, struct error *err)
{
    const struct check_run *run = context;
    struct text warnings = {0};
    struct shape shape;
    int result = evaluate_identities(collective->hosts, reports, &shape, &warnings, err);

    if (result == 0)
        result = check_run_warn(run, &warnings, err);
    text_free(&warnings);
    if (result < 0)
        return NULL;
    return json_pack("{sisbsbso}", "most_local_ranks", shape.most_local_ranks, "has_gpus",
                     shape.has_gpus, "alike", shape.alike, "listeners", list_listeners(reports));
}

/* Gives how many there are. */
static int begin_probes(const json_t *listeners, int node, struct probe *probes)
{
    int nodes = (int)json_array_size(listeners), count = 0;

    for (int distance = 1; distance < nodes; distance++) {
        if (!evaluate_probes_distance(distance))
            continue;
        struct probe *probe = &probes[count++];
        *probe = (struct probe){.host = "a node", .address = "?", .fd = -1};
        if (message_unpack(json_array_get(listeners, (size_t)((node + distance) % nodes)),
                           &probe->failure, "[ssi]", &probe->host, &probe->address,
                           &probe->port) == 0)
            probe->fd = port_connect(probe->address, probe->port, &probe->failure);
    }
    return count;
}

/* Nodes are numbered by their lowest rank, which need not be the one that listens. */
static int own_place(const json_t *listeners, const json_t *own)
{
    for (size_t i = 0; i < json_array_size(listeners); i++) {
        if (json_equal(json_array_get(listeners, i), own))
            return (int)i;
    }
    return 0;
}

static int probe_nodes(const struct check_run *run, const json_t *listeners, const json_t *own,
                       struct error *err)
{
    static struct probe probes[PROBES_MAX];
    int64_t deadline = earlier(clock_now() + PROBE_TIMEOUT, run->deadline);
    int count = begin_probes(listeners, own_place(listeners, own), probes);
    struct text lost = {0};

    for (int i = 0; i < count; i++) {
        struct probe *probe = &probes[i];
        if (probe->fd < 0 || port_await_connected(probe->fd, deadline, &probe->failure) < 0)
            text_add(&lost, "%s%s at %s (%s)", lost.length ? ", " : "", probe->host, probe->address,
                     probe->failure.text);
        fd_close(&probe->fd);
    }
    int result = lost.length
                     ? fail_with(err, STATUS_DEADLINE,
                                 "cannot reach %s; check routes and firewalls, or name another "
                                 "network with --interface",
                                 text_view(&lost))
                     : 0;
    text_free(&lost);
    return result;
}

int check_run_hosts(struct check_run *run, const struct error *mistake, struct error *err)
{
    const struct rankup_job *job = &run->identity.job;
    struct error problem = *mistake;
    struct round round = {
        .purpose = "to the check", .problem = &problem, .evaluate = evaluate_hosts};
    int listener = -1, has_gpus, alike, result = -1;
    json_t *listeners;

    round.report = describe_self(run, &problem);
    if (job->nodes > 1 && job->local_rank == 0 && !problem.status)
        listener = listen_for_probes(run, round.report, &problem);
    json_t *own = json_incref(json_object_get(round.report, "listener"));
    json_t *verdict = check_run_ask(run, round, err);
    if (!verdict ||
        message_unpack(verdict, err, "{sisbsbso}", "most_local_ranks", &run->shape.most_local_ranks,
                       "has_gpus", &has_gpus, "alike", &alike, "listeners", &listeners) < 0)
        goto out;
    run->shape.has_gpus = has_gpus;
    run->shape.alike = alike;
    if (own)
        (void)probe_nodes(run, listeners, own, &problem);
    round = (struct round){
        .purpose = "back from trying the network", .report = json_object(), .problem = &problem};
    result = check_run_agree(run, round, err);
out:
    fd_close(&listener);
    json_decref(own);
    json_decref(verdict);
    return result;
}
