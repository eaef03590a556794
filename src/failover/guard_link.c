#include "failover/guard_link.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "failover/guard.h"
#include "failover/slurm_job.h"
#include "util/clock.h"
#include "util/log.h"
#include "util/signals.h"

enum { FAILURES_MAX = 5, LAUNCH_TIMEOUT = 20 * SECOND };

static bool handle_message(void *context, struct conn *conn, json_t *json)
{
    struct guard_link *guard = context;
    struct failover_message message;
    struct error malformed;

    if (failover_parse(json, &message, &malformed) < 0)
        return false;
    if (message.type == FAILOVER_SIGNAL && signals_have(UINT_MAX, message.number))
        guard->signals |= SIGNAL_BIT(message.number);
    guard->was_heard = true;
    conn_send(conn, failover_pack((struct failover_message){.type = FAILOVER_PONG}));
    return true;
}

static void lose(void *context, struct conn *conn, const char *why)
{
    (void)conn;
    (void)why;
    ((struct guard_link *)context)->is_lost = true;
}

bool guard_link_admit(struct guard_link *guard, struct conn *conn, int number)
{
    if (number != guard->number || !guard->is_wanted || guard->link.count) {
        conn_send(conn, failover_pack((struct failover_message){.type = FAILOVER_DISMISS}));
        return false;
    }
    guard->link = (struct conns){.handle = handle_message, .lose = lose, .context = guard};
    conns_adopt(&guard->link, conn);
    guard->failures = 0;
    guard->was_heard = true;
    if (guard->briefing)
        conn_send(conn, json_incref(guard->briefing));
    return true;
}

static int start(struct guard_link *guard, int node, struct error *err)
{
    const struct pool *pool = guard->pool;
    struct failover_contact contact = *guard->contact;
    char program[PATH_MAX] = "";
    char *const command[] = {program, GUARD_OPTION, pool->names.items[pool->own], NULL};
    struct srun_line line;

    if (readlink("/proc/self/exe", program, sizeof(program) - 1) < 0)
        return fail(err, "cannot tell where rankup-failover is installed: %s", strerror(errno));
    srun_line_for_helper(guard->request, GUARD_NAME, pool->names.items[node], command,
                         &guard->inherited->env, &line);
    contact.number = guard->number;
    failover_write_contact(&contact, &line.env);
    return srun_start(&guard->srun, &line, true, guard->inherited, err);
}

static void send_dismissal(struct guard_link *guard)
{
    conns_send_all(&guard->link,
                   failover_pack((struct failover_message){.type = FAILOVER_DISMISS}));
}

void guard_link_advance(struct guard_link *guard, int64_t link_timeout, int64_t now)
{
    int64_t timeout = guard->link.count ? link_timeout : LAUNCH_TIMEOUT;
    struct error ignored;

    guard->heard_at = guard->was_heard ? now : guard->heard_at;
    guard->was_heard = false;
    if (!guard->is_wanted ||
        (srun_is_running(&guard->srun) && !guard->is_lost && now < guard->heard_at + timeout))
        return;
    int node = pool_pick_for_guard(guard->pool, guard->number++);
    send_dismissal(guard);
    conns_close(&guard->link);
    srun_kill(&guard->srun);
    guard->is_lost = false;
    guard->heard_at = now;
    guard->is_wanted = node >= 0 && guard->failures++ < FAILURES_MAX;
    if (guard->is_wanted)
        (void)start(guard, node, &ignored);
    else if (node >= 0)
        log_message("warning: no guard can be started on another node, so the job will sit idle if "
                    "this one dies; see that rankup-failover has the same path on all nodes");
}

void guard_link_brief(struct guard_link *guard, json_t *briefing)
{
    if (!json_equal(briefing, guard->briefing))
        conns_send_all(&guard->link, json_incref(briefing));
    json_decref(guard->briefing);
    guard->briefing = briefing;
}

void guard_link_dismiss(struct guard_link *guard)
{
    guard->is_wanted = false;
    send_dismissal(guard);
}

void guard_link_close(struct guard_link *guard)
{
    conns_close(&guard->link);
    srun_kill(&guard->srun);
    json_decref(guard->briefing);
    guard->briefing = NULL;
}
