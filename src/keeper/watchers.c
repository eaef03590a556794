/* A connection's note is its watcher's folder, or null, until MESSAGE_LEAVING. */
#include "keeper/watchers.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "net/local.h"
#include "proc/process.h"
#include "util/file.h"

enum { LEAVE_TIMEOUT = 20 * SECOND, SWEEPS_MAX = 20 };

static void accept_all(void *context)
{
    struct watchers *watchers = context;
    struct error err;

    for (int fd; (fd = local_accept(watchers->listener, &err)) >= 0; watchers->accepted++)
        (void)conns_add(&watchers->conns, fd);
    if (errno != EAGAIN && errno != ECONNABORTED)
        loop_fail(&err);
}

/* Whether the process comes from a dead watcher's engine. A job that it submitted does not. */
static bool is_orphan(const struct watchers *watchers, pid_t pid)
{
    struct strlist env = {0};
    const char *own_job = getenv("SLURM_JOB_ID");

    process_read_env(pid, &env);
    const char *keeper = env_get(&env, KEEPER_VARIABLE), *job = env_get(&env, "SLURM_JOB_ID");
    const char *rank = env_get(&env, WATCHED_VARIABLE);
    bool is = keeper && ends_with(keeper, watchers->secret) && rank &&
              json_object_get(watchers->dead, rank) &&
              (job && own_job ? strcmp(job, own_job) == 0 : job == own_job);
    strlist_free(&env);
    return is;
}

/*
 * The kernel kills a dead watcher's engine, but the engine's descendants have lost their ancestor.
 * Finding them takes all of /proc, so it is done for all that have died in one turn of the loop.
 */
static void clean_up_after_dead(void *context)
{
    struct watchers *watchers = context;
    const char *rank;
    json_t *folder;

    for (int sweep = 0, killed = 1; killed && sweep < SWEEPS_MAX; sweep++) {
        int count = 0;
        struct process *all = process_list(&count);
        killed = 0;
        for (int i = 0; all && i < count; i++)
            killed += is_orphan(watchers, all[i].pid) && kill(all[i].pid, SIGKILL) == 0;
        free(all);
    }
    json_object_foreach(watchers->dead, rank, folder)
    {
        if (json_is_string(folder))
            remove_tree(json_string_value(folder));
    }
    (void)json_object_clear(watchers->dead);
}

static bool handle_message(void *context, struct conn *conn, json_t *json)
{
    struct watchers *watchers = context;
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
        watchers->are_signalled |= message.type == MESSAGE_SIGNALLED;
        watchers->pass(watchers->context, &message);
    }
    return true;
}

static void note_dead(struct watchers *watchers, const struct conn *conn)
{
    char rank[16];

    if (!conn->note)
        return;
    (void)format_into(rank, sizeof(rank), "%d", conn->number);
    (void)json_object_set(watchers->dead, rank, conn->note);
    trigger_at(&watchers->clean_up, 0);
}

static void lose(void *context, struct conn *conn, const char *why)
{
    struct watchers *watchers = context;

    (void)why;
    if (conn->number < 0)
        return;
    watchers->pass(watchers->context,
                   &(struct message){.type = MESSAGE_RANK_LOST, .rank = conn->number});
    note_dead(watchers, conn);
}

static void signal_all(const struct watchers *watchers, int signal_number)
{
    for (const struct conn *conn = watchers->conns.first; conn; conn = conn->next) {
        pid_t pid = conn->note ? local_peer(conn->channel.fd) : 0;
        if (pid > 0)
            (void)kill(pid, signal_number);
    }
}

/* Watchers that stay on after the verdict would hold the step for good. */
static void kill_all(void *watchers)
{
    signal_all(watchers, SIGKILL);
}

void watchers_open(struct watchers *watchers)
{
    watchers->conns = (struct conns){.handle = handle_message, .lose = lose, .context = watchers};
    watchers->dead = json_object();
    watchers->accept = (struct trigger){.call = accept_all, .context = watchers};
    watchers->clean_up = (struct trigger){.call = clean_up_after_dead, .context = watchers};
    watchers->kill = (struct trigger){.call = kill_all, .context = watchers};
    trigger_on_input(&watchers->accept, watchers->listener);
}

void watchers_send(struct watchers *watchers, const struct message *message)
{
    enum message_type type = message->type;

    accept_all(watchers);
    if (type == MESSAGE_STOP || type == MESSAGE_DONE || type == MESSAGE_CUT_OFF)
        signal_all(watchers, SIGCONT);
    if (type == MESSAGE_DONE)
        trigger_at(&watchers->kill, clock_now() + LEAVE_TIMEOUT);
    if (type != MESSAGE_RECEIPT) {
        conns_send_all(&watchers->conns, message_pack(message));
        return;
    }
    for (struct conn *conn = watchers->conns.first; conn; conn = conn->next) {
        if (conn->number == message->rank)
            conn_send(conn, message_pack(message));
    }
}

bool watchers_are_stopped(const struct watchers *watchers)
{
    struct process process;

    for (const struct conn *conn = watchers->conns.first; conn; conn = conn->next) {
        if (process_find(local_peer(conn->channel.fd), &process) && process.state != 'T')
            return false;
    }
    return watchers->conns.count > 0;
}

void watchers_kill(struct watchers *watchers)
{
    signal_all(watchers, SIGKILL);
    for (const struct conn *conn = watchers->conns.first; conn; conn = conn->next)
        note_dead(watchers, conn);
    clean_up_after_dead(watchers);
}

void watchers_close(struct watchers *watchers)
{
    if (json_object_size(watchers->dead))
        clean_up_after_dead(watchers);
    json_decref(watchers->dead);
    trigger_cancel(&watchers->accept);
    trigger_cancel(&watchers->clean_up);
    trigger_cancel(&watchers->kill);
    conns_close(&watchers->conns);
}
