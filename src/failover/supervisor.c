#include "failover/supervisor.h"

#include <stdlib.h>

#include "keeper/log_queue.h"
#include "net/port.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/json.h"
#include "util/memory.h"
#include "util/number.h"
#include "util/signals.h"

enum { CALL_TIMEOUT = 45 * SECOND };

int64_t supervisor_now(struct supervisor *supervisor)
{
    return job_clock_read(&supervisor->clock, clock_now());
}

bool supervisor_is_warned(const struct supervisor *supervisor)
{
    return (supervisor->warnings | supervisor->guard.signals) & supervisor->step.requeue_signals;
}

void supervisor_tell_nodes(struct supervisor *supervisor, struct failover_message message)
{
    for (struct conn *conn = supervisor->links.first; conn; conn = conn->next) {
        if (conn->number >= 0)
            conn_send(conn, failover_pack(message));
    }
}

void supervisor_write_report(struct supervisor *supervisor, bool is_over)
{
    if (supervisor->history.last)
        writer_write(&supervisor->writer, history_report(&supervisor->history, is_over), NULL);
}

/* The first step names the report and the run for all. */
static void take_report(struct supervisor *supervisor, struct conn *conn,
                        const struct failover_message *message)
{
    struct failover_contact *contact = &supervisor->contact;
    const char *run_id = string_in(message->report, "run_id");
    const json_t *ranks = json_object_get(message->report, "ranks");

    if (!supervisor->writer.path)
        replace_string(&supervisor->writer.path, message->path);
    if (run_id && !contact->run_id[0])
        (void)format_into(contact->run_id, sizeof(contact->run_id), "%s", run_id);
    if (string_in(json_array_get(ranks, 0), "started"))
        history_note_resumption(&supervisor->history, clock_wall());
    history_note_report(&supervisor->history, step_report(&supervisor->step));
    writer_write(&supervisor->writer, history_report(&supervisor->history, false), conn);
}

static bool handle_message(void *context, struct conn *conn, json_t *json)
{
    struct supervisor *supervisor = context;
    struct failover_message message;
    struct error malformed;

    if (failover_parse(json, &message, &malformed) < 0 ||
        (message.type == FAILOVER_REPORT &&
         (!message.path || !json_is_object(message.report) || conn->number >= 0)))
        return false;
    if (message.type == FAILOVER_HELLO &&
        (conn->number = pool_find(supervisor->pool, message.host)) < 0)
        return false;
    step_hear(&supervisor->step, conn->number, &message, supervisor_now(supervisor));
    if (message.type == FAILOVER_REPORT)
        take_report(supervisor, conn, &message);
    else if (message.type == FAILOVER_SUSPECT)
        conn_send(conn, failover_pack((struct failover_message){.type = FAILOVER_RECEIPT}));
    else if (message.type == FAILOVER_PING && conn->number >= 0)
        conn_send(conn, failover_pack((struct failover_message){
                            .type = supervisor->step.nodes[conn->number].link == LINK_OPEN
                                        ? FAILOVER_PONG
                                        : FAILOVER_DISMISS}));
    return true;
}

static void lose(void *context, struct conn *conn, const char *why)
{
    struct supervisor *supervisor = context;

    (void)why;
    if (conn->number < 0)
        return;
    /* A second rankup in the step may have taken its place. */
    for (const struct conn *other = supervisor->links.first; other; other = other->next) {
        if (other != conn && other->number == conn->number)
            return;
    }
    step_note_close(&supervisor->step, conn->number, supervisor_now(supervisor));
}

static bool admit(void *context, struct conn *conn, const json_t *greeting)
{
    struct supervisor *supervisor = context;

    if (is_string_in(greeting, "role", ROLE_GUARD))
        return guard_link_admit(&supervisor->guard, conn, int_in(greeting, "number"));
    if (int_in(greeting, "number") != supervisor->contact.number || !supervisor->step.count) {
        conn_send(conn, failover_pack((struct failover_message){.type = FAILOVER_DISMISS}));
        return false;
    }
    conns_adopt(&supervisor->links, conn);
    return true;
}

/* One INT only makes srun show its tasks. */
static void take_signals(void *context)
{
    struct supervisor *supervisor = context;
    struct signalfd_siginfo info;

    while (signal_relay_read(&supervisor->signals, &info)) {
        int number = (int)info.ssi_signo;
        if (signals_have(UINT_MAX, number))
            supervisor->warnings |= SIGNAL_BIT(number);
        if (signal_relay_is_ending(&supervisor->signals, number) &&
            (number != SIGINT || !supervisor->srun.pid))
            supervisor->ended_by = number;
    }
}

static void pass_signals_on(struct supervisor *supervisor)
{
    struct signal_reach reach;

    for (int number; (number = signal_relay_take_due(&supervisor->signals, &reach));) {
        if (srun_is_running(&supervisor->srun) &&
            !signal_reach_includes(reach, supervisor->srun.pid))
            (void)kill(supervisor->srun.pid, number);
    }
}

static void attend_guard(struct supervisor *supervisor)
{
    const struct failover_message briefing = {
        FAILOVER_BRIEFING, .link_timeout = supervisor->step.link_timeout,
        .path = supervisor->writer.path, .text = supervisor->contact.run_id};

    if (supervisor->ended_by || !supervisor->step.link_timeout)
        return;
    guard_link_brief(&supervisor->guard, failover_pack(briefing));
    guard_link_advance(&supervisor->guard, briefing.link_timeout, supervisor_now(supervisor));
}

int supervisor_serve(struct supervisor *supervisor, int64_t deadline, struct error *err)
{
    int64_t latest = supervisor_now(supervisor) + SECOND;
    int64_t wake = job_clock_next_tick(&supervisor->clock, earlier(deadline, latest), clock_now());

    if (loop_turn(earlier(wake, log_queue_retry()), err) < 0)
        return -1;
    pass_signals_on(supervisor);
    attend_guard(supervisor);
    return 0;
}

static void wake_up(void *unused)
{
    (void)unused;
}

int supervisor_call(struct supervisor *supervisor, int (*run)(void *, int), struct text *output,
                    struct error *err)
{
    int64_t deadline = supervisor_now(supervisor) + CALL_TIMEOUT;
    struct trigger trigger = {.call = wake_up};
    struct task task = TASK_NONE;
    int result = task_start(&task, run, NULL, err);

    if (result == 0)
        trigger_on_input(&trigger, task.fd);
    while (result == 0 && !trigger_read_task(&trigger, &task) &&
           supervisor_now(supervisor) < deadline)
        result = supervisor_serve(supervisor, deadline, err);
    text_add(output, "%s", text_view(&task.output));
    trigger_cancel(&trigger);
    task_cancel(&task);
    return result;
}

int supervisor_open(struct supervisor *supervisor, struct error *err)
{
    struct failover_contact *contact = &supervisor->contact;
    int nodes = (int)supervisor->pool->names.count;
    char seed[9];

    supervisor->writer.task = TASK_NONE;
    supervisor->links =
        (struct conns){.handle = handle_message, .lose = lose, .context = supervisor};
    supervisor->signalled = (struct trigger){.call = take_signals, .context = supervisor};
    supervisor->guard = (struct guard_link){supervisor->request, supervisor->pool,
                                            supervisor->inherited, .contact = contact};
    supervisor->auth = (struct auth){-1, contact->secret, 2 * nodes, admit, .context = supervisor};
    if (signal_relay_open(&supervisor->signals, supervisor->inherited, err) < 0 ||
        fd_raise_limit(nodes + 256L, err) < 0 ||
        random_hex(contact->secret, sizeof(contact->secret), err) < 0 ||
        random_hex(seed, sizeof(seed), err) < 0 || loop_open(err) < 0 || log_queue_open(err) < 0 ||
        (supervisor->auth.listener = port_listen(&contact->port, err)) < 0)
        return -1;
    contact->seed = strtoll(seed, NULL, 16);
    trigger_on_input(&supervisor->signalled, supervisor->signals.fd);
    auth_open(&supervisor->auth);
    return 0;
}

void supervisor_close(struct supervisor *supervisor)
{
    srun_kill(&supervisor->srun);
    guard_link_close(&supervisor->guard);
    writer_close(&supervisor->writer);
    conns_close(&supervisor->links);
    auth_close(&supervisor->auth);
    fd_close(&supervisor->auth.listener);
    trigger_cancel(&supervisor->signalled);
    signal_relay_close(&supervisor->signals);
    history_free(&supervisor->history);
    step_free(&supervisor->step);
    log_queue_close();
}
