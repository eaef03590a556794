/* A connection's note is its watcher's folder, or null, until the watcher says that it is leaving.
 */
#include "keeper/watchers.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "net/local.h"
#include "proc/process.h"
#include "util/file.h"

enum { LEAVE_TIMEOUT = 20 * SECOND, SWEEPS_MAX = 20 };

struct serving {
    const struct watchers *watchers;
    watchers_pass *pass;
    void *context;
};

int watchers_open(struct watchers *watchers, int listener, const char *secret, struct error *err)
{
    *watchers = WATCHERS_CLOSED;
    watchers->listener = listener;
    watchers->secret = secret;
    if ((watchers->events = events_open(err)) < 0 || conns_open(&watchers->conns, err) < 0 ||
        events_add(watchers->events, listener, NULL, err) < 0)
        return -1;
    return events_add(watchers->events, watchers->conns.events, NULL, err);
}

void watchers_close(struct watchers *watchers)
{
    conns_close(&watchers->conns);
    fd_close(&watchers->events);
    fd_close(&watchers->listener);
}

static int accept_all(struct watchers *watchers, struct error *err)
{
    for (int fd; (fd = local_accept(watchers->listener, err)) >= 0;) {
        if (!conns_add(&watchers->conns, fd, err))
            return -1;
    }
    return errno == EAGAIN || errno == ECONNABORTED ? 0 : -1;
}

/* Whether the process comes from that rank's engine. A job that it submitted does not. */
static bool is_of_rank(pid_t pid, const char *secret, int rank)
{
    struct strlist env = {0};
    const char *own_job = getenv("SLURM_JOB_ID");

    process_read_env(pid, &env);
    const char *keeper = env_get(&env, KEEPER_VARIABLE), *job = env_get(&env, "SLURM_JOB_ID");
    bool is = keeper && ends_with(keeper, secret) && env_number(&env, WATCHED_VARIABLE) == rank &&
              (job && own_job ? strcmp(job, own_job) == 0 : job == own_job);
    strlist_free(&env);
    return is;
}

/* The kernel kills a dead watcher's engine, but the engine's descendants have lost their ancestor.
 */
static void kill_orphans(const char *secret, int rank)
{

    for (int sweep = 0, killed = 1; killed && sweep < SWEEPS_MAX; sweep++) {
        int count = 0;
        struct process *all = process_list(&count);
        killed = 0;
        for (int i = 0; all && i < count; i++)
            killed += is_of_rank(all[i].pid, secret, rank) && kill(all[i].pid, SIGKILL) == 0;
        free(all);
    }
}

static bool handle_message(void *context, struct conn *conn, json_t *json)
{
    const struct serving *serving = context;
    struct message message;
    struct error malformed;

    if (message_parse(json, &message, &malformed) < 0 ||
        (conn->number < 0) != (message.type == MESSAGE_HELLO))
        return false;
    if (message.type == MESSAGE_HELLO) {
        conn->number = message.rank;
        conn->note = message.folder ? json_string_nocheck(message.folder) : json_null();
    } else if (message.type == MESSAGE_LEAVING) {
        json_decref(conn->note);
        conn->note = NULL;
    } else {
        message.rank = conn->number;
        serving->pass(serving->context, &message);
    }
    return true;
}

static void lose(void *context, struct conn *conn, const char *why)
{
    const struct serving *serving = context;

    (void)why;
    if (conn->number < 0)
        return;
    serving->pass(serving->context,
                  &(struct message){.type = MESSAGE_RANK_LOST, .rank = conn->number});
    if (conn->note)
        kill_orphans(serving->watchers->secret, conn->number);
    if (json_is_string(conn->note))
        remove_tree(json_string_value(conn->note));
}

int watchers_serve(struct watchers *watchers, watchers_pass *pass, void *context, struct error *err)
{
    struct serving serving = {watchers, pass, context};

    if (accept_all(watchers, err) < 0)
        return -1;
    return conns_serve(&watchers->conns, &(struct conns_listener){handle_message, lose, &serving},
                       err);
}

static void signal_all(const struct watchers *watchers, int signal_number)
{
    for (int fd = 0; fd < watchers->conns.capacity; fd++) {
        const struct conn *conn = conns_find(&watchers->conns, fd);
        pid_t pid = conn && conn->note ? local_peer(fd) : 0;
        if (pid > 0)
            (void)kill(pid, signal_number);
    }
}

static void send_one(const struct watchers *watchers, int rank, json_t *message)
{
    for (int fd = 0; fd < watchers->conns.capacity; fd++) {
        struct conn *conn = conns_find(&watchers->conns, fd);
        if (conn && conn->number == rank)
            conn_send(conn, json_incref(message));
    }
    json_decref(message);
}

void watchers_send(struct watchers *watchers, const struct message *message)
{
    enum message_type type = message->type;
    struct error told_later;

    (void)accept_all(watchers, &told_later);
    if (type == MESSAGE_STOP || type == MESSAGE_DONE || type == MESSAGE_CUT_OFF)
        signal_all(watchers, SIGCONT);
    if (type == MESSAGE_DONE)
        watchers->kill_at = clock_now() + LEAVE_TIMEOUT;
    if (type == MESSAGE_RECEIPT)
        send_one(watchers, message->rank, message_pack(message));
    else
        conns_send_all(&watchers->conns, message_pack(message));
}

bool watchers_are_stopped(const struct watchers *watchers)
{
    struct process process;

    for (int fd = 0; fd < watchers->conns.capacity; fd++) {
        if (conns_find(&watchers->conns, fd) && process_find(local_peer(fd), &process) &&
            process.state != 'T')
            return false;
    }
    return watchers->conns.count > 0;
}

void watchers_mind_the_time(struct watchers *watchers)
{
    if (clock_now() < watchers->kill_at)
        return;
    watchers->kill_at = NEVER;
    signal_all(watchers, SIGKILL);
}
