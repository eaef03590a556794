#include "options/torchrun_values.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "util/clock.h"
#include "util/compare.h"
#include "util/log.h"
#include "util/number.h"

enum { C10D_PORT = 29400, STATIC_PORT = 29500, LAST_CALL = 30 * SECOND, NODES_MAX = 1 << 17 };
enum { SECONDS_MAX = 1000 * 3600 };

static const char *value_or(const struct torchrun *torchrun, enum torchrun_option option,
                            const char *fallback)
{
    return torchrun->values[option] ? torchrun->values[option] : fallback;
}

/* Whether it is one of "a|b|c", with any spaces around it and in any case. */
static bool is_one_of(const char *value, const char *choices)
{
    return choice_position(choices, value) >= 0;
}

static bool has_static_backend(const struct torchrun *torchrun)
{
    return is_one_of(value_or(torchrun, TORCHRUN_BACKEND, "static"), "static");
}

long torchrun_number(const struct torchrun *torchrun, enum torchrun_option option, long fallback)
{
    long number;

    return parse_number(torchrun->values[option], 0, LONG_MAX, &number) ? number : fallback;
}

int torchrun_streams_of(const char *value, int local_rank)
{
    struct strlist pairs = {0};
    long streams = 0, rank, of_rank;

    if (!value || parse_number(value, 0, 3, &streams))
        return (int)streams;
    strlist_add_split(&pairs, value, ',');
    streams = 0;
    for (size_t i = 0; streams >= 0 && i < pairs.count; i++) {
        char *colon = strchr(pairs.items[i], ':');
        if (colon)
            *colon = '\0';
        if (!colon || !parse_number(pairs.items[i], 0, INT_MAX, &rank) ||
            !parse_number(colon + 1, 0, 3, &of_rank))
            streams = -1;
        else if (rank == local_rank)
            streams = of_rank;
    }
    strlist_free(&pairs);
    return (int)streams;
}

static int check_choices(const struct torchrun *torchrun, struct error *err)
{
    static const struct {
        enum torchrun_option option;
        const char *name, *choices, *refusal;
    } rules[] = {
        {TORCHRUN_BACKEND, "rdzv-backend", "static|c10d",
         "rankup has no other; c10d needs no server"},
        {TORCHRUN_START_METHOD, "start-method", "spawn|fork|forkserver", "torchrun has no other"},
        {TORCHRUN_NUMA_BINDING, "numa-binding", "node|socket|exclusive|core-complex",
         "torchrun has no other"},
        {TORCHRUN_LOGS_SPECS, "logs-specs", "default",
         "rankup runs no Python plug-in; leave it out"},
        {TORCHRUN_EVENT_HANDLER, "event-log-handler", "null",
         "rankup has no such events; RANKUP_OPTIONS='--report FILE' records the job"},
        {TORCHRUN_COMPLETION, "print-completion", "bash", "rankup has none for other shells"},
    };

    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        const char *value = torchrun->values[rules[i].option];
        if (value && !is_one_of(value, rules[i].choices))
            return fail(err, "--%s takes %s, not '%s': %s", rules[i].name, rules[i].choices, value,
                        rules[i].refusal);
    }
    return 0;
}

static int check_numbers(const struct torchrun *torchrun, struct error *err)
{
    static const struct {
        enum torchrun_option option;
        const char *name;
        long most; /* 0 for any number of seconds */
    } rules[] = {
        {TORCHRUN_NODE_RANK, "node-rank", NODES_MAX},
        {TORCHRUN_MASTER_PORT, "master-port", UINT16_MAX},
        {TORCHRUN_MAX_RESTARTS, "max-restarts", LONG_MAX},
        {TORCHRUN_SHUTDOWN_TIMEOUT, "shutdown-timeout", SECONDS_MAX},
        {TORCHRUN_MONITOR_INTERVAL, "monitor-interval", 0},
        {TORCHRUN_EXIT_BARRIER_TIMEOUT, "exit-barrier-timeout", 0},
    };

    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        const char *value = torchrun->values[rules[i].option];
        long number;
        char *end;
        if (value && rules[i].most && !parse_number(value, 0, rules[i].most, &number))
            return fail(err, "--%s takes a number from 0 to %ld, not '%s'", rules[i].name,
                        rules[i].most, value);
        if (value && !rules[i].most &&
            (strtod(value, &end) < 0 || end == value || end[strspn(end, " \t\r")]))
            return fail(err, "--%s takes a number of seconds, not '%s'", rules[i].name, value);
    }
    return 0;
}

static int check_output(const struct torchrun *torchrun, struct error *err)
{
    const char *shown = value_or(torchrun, TORCHRUN_RANKS_FILTER, "");

    for (int option = TORCHRUN_REDIRECTS; option <= TORCHRUN_TEE; option++) {
        if (torchrun_streams_of(torchrun->values[option], 0) < 0)
            return fail(
                err,
                "--%s takes 0, 1 (stdout), 2 (stderr) or 3 (both), or such as 0:1,1:3 by local "
                "rank, not '%s'",
                option == TORCHRUN_TEE ? "tee" : "redirects", torchrun->values[option]);
    }
    if (shown[0] && list_has_number(shown, 0) < 0)
        return fail(err, "--local-ranks-filter takes a list such as 0,2, not '%s'", shown);
    return 0;
}

static int read_sizes(struct torchrun *torchrun, struct error *err)
{
    struct torchrun_meeting *meeting = &torchrun->meeting;
    const char *nnodes = meeting->nnodes = value_or(torchrun, TORCHRUN_NNODES, "1");
    const char *nproc = meeting->nproc = value_or(torchrun, TORCHRUN_NPROC, "1");
    int word = choice_position("gpu|cpu|auto", nproc);
    long least = 0, most = 0, count = NPROC_GPU - word;
    char first[32];

    if (!format_into(first, sizeof(first), "%.*s", (int)strcspn(nnodes, ":"), nnodes) ||
        !parse_number(first, 1, NODES_MAX, &least) ||
        !parse_number(strchr(nnodes, ':') ? strchr(nnodes, ':') + 1 : first, least, NODES_MAX,
                      &most))
        return fail(err, "--nnodes takes N or MIN:MAX, from 1 to %d, not '%s'", NODES_MAX, nnodes);
    if (word < 0 && !parse_number(nproc, 1, LOCAL_RANKS_MAX, &count))
        return fail(
            err,
            "--nproc-per-node takes a number from 1 to %d, gpu, cpu or auto, not '%s'; rankup "
            "cannot count other devices",
            LOCAL_RANKS_MAX, nproc);
    meeting->min_nodes = (int)least;
    meeting->max_nodes = (int)most;
    torchrun->nproc = (int)count;
    return 0;
}

static int read_setting(struct torchrun *torchrun, const char *key, const char *value,
                        struct error *err)
{
    /* Each backend has its own name for it, and ignores the other's. */
    const char *join_key = has_static_backend(torchrun) ? "timeout" : "join_timeout";
    int64_t *time = is_one_of(key, join_key)              ? &torchrun->join_timeout
                    : is_one_of(key, "last_call_timeout") ? &torchrun->meeting.last_call
                                                          : NULL;
    long seconds;

    if (time && !parse_number(value, time == &torchrun->join_timeout, SECONDS_MAX, &seconds))
        return fail(err, "--rdzv-conf %s takes whole seconds, up to %d, not '%s'", key, SECONDS_MAX,
                    value);
    if (time) {
        *time = seconds * SECOND;
    } else if (is_one_of(key, "is_host")) {
        torchrun->meeting.is_host = is_one_of(value, "1|true|t|yes|y");
        if (!torchrun->meeting.is_host && !is_one_of(value, "0|false|f|no|n"))
            return fail(err, "--rdzv-conf is_host takes 0 or 1, not '%s'", value);
    } else if (is_one_of(key, "store_type") && !is_one_of(value, "tcp")) {
        return fail(err, "--rdzv-conf store_type=%s cannot be honoured: nodes meet only by tcp",
                    value);
    } else if (is_one_of(key, "timeout|join_timeout")) {
        strlist_add(&torchrun->notes,
                    NOTE_PREFIX "--rdzv-conf %s means nothing to this backend, in torchrun either; "
                                "its time-out is %s",
                    key, join_key);
    } else if (!is_one_of(key,
                          "store_type|read_timeout|close_timeout|heartbeat_timeout|use_libuv|rank|"
                          "keep_alive_interval|keep_alive_max_attempt|cas_backoff_max_seconds")) {
        strlist_add(&torchrun->notes,
                    NOTE_PREFIX "--rdzv-conf %s means nothing, to torchrun either", key);
    }
    return 0;
}

static int read_conf(struct torchrun *torchrun, struct error *err)
{
    const char *conf = value_or(torchrun, TORCHRUN_CONF, "");
    struct strlist pairs = {0};
    int result = 0;

    torchrun->meeting.is_host = -1;
    torchrun->meeting.last_call = LAST_CALL;
    strlist_add_split(&pairs, conf[strspn(conf, " \t\r")] ? conf : NULL, ',');
    for (size_t i = 0; result == 0 && i < pairs.count; i++) {
        char *equals = strchr(pairs.items[i], '=');
        if (equals)
            *equals = '\0';
        result = equals && equals > pairs.items[i] && equals[1]
                     ? read_setting(torchrun, pairs.items[i], equals + 1, err)
                     : fail(err, "--rdzv-conf takes KEY=VALUE,..., not '%s'", conf);
    }
    strlist_free(&pairs);
    return result;
}

/* HOST, HOST:PORT or [IPv6]:PORT. With may_have_port false, also a bare IPv6 address. */
static int read_host(struct torchrun_meeting *meeting, const char *given, bool may_have_port,
                     struct error *err)
{
    const char *start = given + strspn(given, " \t");
    size_t length = strcspn(start, " \t\r");
    const char *colon =
        may_have_port && length && start[length - 1] != ']' ? memrchr(start, ':', length) : NULL;
    long port = meeting->port;

    length = colon ? (size_t)(colon - start) : length;
    int bracket = length > 1 && start[0] == '[' && start[length - 1] == ']';
    bool is_sound = format_into(meeting->host, sizeof(meeting->host), "%.*s",
                                (int)length - 2 * bracket, start + bracket) &&
                    meeting->host[0] &&
                    (colon ? parse_number(colon + 1, 0, UINT16_MAX, &port)
                           : !start[length + strspn(start + length, " \t\r")]);
    for (const char *at = meeting->host; *at; at++)
        is_sound &= isalnum((unsigned char)*at) || strchr("_.:-", *at);
    meeting->port = (int)port;
    return is_sound ? 0
                    : fail(err, "%s takes %s, not '%s'. Is a shell variable empty there?",
                           meeting->option, may_have_port ? "HOST or HOST:PORT" : "a host", given);
}

static int read_endpoint(struct torchrun *torchrun, struct error *err)
{
    struct torchrun_meeting *meeting = &torchrun->meeting;
    const char *endpoint = value_or(torchrun, TORCHRUN_ENDPOINT, "");
    const char *master = torchrun->values[TORCHRUN_MASTER_ADDR];
    bool has_endpoint = endpoint[strspn(endpoint, " \t\r")];
    bool has_port = torchrun->values[TORCHRUN_MASTER_PORT] != NULL;

    meeting->option = meeting->is_static && !has_endpoint ? "--master-addr" : "--rdzv-endpoint";
    if (meeting->is_static && !has_endpoint) {
        meeting->port = (int)torchrun_number(torchrun, TORCHRUN_MASTER_PORT, STATIC_PORT);
        meeting->is_findable = (master || has_port) && meeting->port;
        return read_host(meeting, master ? master : "127.0.0.1", false, err);
    }
    meeting->port = meeting->is_static ? -1 : C10D_PORT;
    if (read_host(meeting, has_endpoint ? endpoint : "localhost", true, err) < 0)
        return -1;
    meeting->is_findable = has_endpoint && meeting->port;
    return meeting->port < 0
               ? fail(
                     err,
                     "--rdzv-endpoint %s needs a port; write HOST:PORT, or add --rdzv-backend c10d",
                     endpoint)
               : 0;
}

static int read_meeting(struct torchrun *torchrun, struct error *err)
{
    struct torchrun_meeting *meeting = &torchrun->meeting;
    const char *const *values = torchrun->values;
    bool is_static = has_static_backend(torchrun);
    bool has_place = value_or(torchrun, TORCHRUN_ENDPOINT, "")[0] || values[TORCHRUN_MASTER_PORT];

    meeting->is_standalone = values[TORCHRUN_STANDALONE] != NULL;
    meeting->id = value_or(torchrun, TORCHRUN_ID, "none");
    meeting->node_rank = -1;
    if (meeting->is_standalone && meeting->min_nodes > 1)
        return fail(err, "--standalone is for one node, and --nnodes is %s; leave one of them out",
                    meeting->nnodes);
    if (meeting->is_standalone || (is_static && !has_place && meeting->max_nodes == 1)) {
        meeting->max_nodes = 1;
        torchrun->has_own_id = true;
        if (!meeting->is_standalone && torchrun_number(torchrun, TORCHRUN_NODE_RANK, 0) > 0)
            strlist_add(&torchrun->notes,
                        "--node-rank is %s, but without a larger --nnodes this node trains alone, "
                        "as rank 0; give all nodes the same --nnodes",
                        values[TORCHRUN_NODE_RANK]);
        return 0;
    }
    torchrun->has_own_id = !meeting->id[0];
    meeting->is_static = is_static;
    meeting->node_rank = is_static ? (int)torchrun_number(torchrun, TORCHRUN_NODE_RANK, 0) : -1;
    if (meeting->node_rank >= meeting->max_nodes)
        return fail(err, "--node-rank is %d, but --nnodes %s has only 0 to %d", meeting->node_rank,
                    meeting->nnodes, meeting->max_nodes - 1);
    return read_endpoint(torchrun, err);
}

int torchrun_interpret(struct torchrun *torchrun, struct error *err)
{
    const char *const *values = torchrun->values;

    if (values[TORCHRUN_MODULE] && values[TORCHRUN_NO_PYTHON] && !values[TORCHRUN_RUN_PATH])
        return fail(err,
                    "--module needs Python, and --no-python forbids it; leave one of them out");
    bool is_sound = check_choices(torchrun, err) == 0 && check_numbers(torchrun, err) == 0 &&
                    check_output(torchrun, err) == 0 && read_sizes(torchrun, err) == 0 &&
                    read_conf(torchrun, err) == 0 && read_meeting(torchrun, err) == 0;
    return is_sound ? 0 : -1;
}
