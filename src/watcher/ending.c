#include "watcher/ending.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/watch.h"
#include "util/text.h"

enum {
    KILL_INTERVAL = SECOND / 10,
    LOOK_INTERVAL = SECOND / 50,
    STOP_TIMEOUT = SECOND / 10,
    LATE_DELAY = 10 * SECOND
};

/* In place of the parent of a process that is owed a signal. */
enum { DIED_OF_SIGNAL = -1 };

void ending_reset(struct ending *ending)
{
    for (int i = 0; i < OWED_MAX; i++)
        free(ending->owed[i].processes);
    *ending = (struct ending){.signals = ending->signals,
                              .saves = ending->saves,
                              .engine_status = -1,
                              .save_by = NEVER,
                              .term_at = NEVER,
                              .kill_at = NEVER,
                              .look_at = NEVER,
                              .killed_at = NEVER};
    sigemptyset(&ending->delivered);
}

void ending_note_outside(struct ending *ending, int number, int64_t time, int64_t save_time)
{
    ending->outside_by = earlier(ending->outside ? ending->outside_by : NEVER, clock_now() + time);
    ending->outside = number;
    ending->save_by = earlier(ending->save_by, clock_now() + save_time);
}

static bool died_of(int wait_status, int number)
{
    return wait_status > 0 && WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == number;
}

static void owe(struct ending *ending, int number, struct signal_reach reach)
{
    struct owed_signal *owed = ending->owed;

    while (owed < ending->owed + OWED_MAX && owed->number)
        owed++;
    if (owed == ending->owed + OWED_MAX)
        return;
    owed->number = number;
    owed->late_at = clock_now() + earlier((ending->outside_by - clock_now()) / 2, LATE_DELAY);
    owed->processes = signal_relay_list_descendants(ending->signals, &owed->count);
    for (struct process *one = owed->processes; one < owed->processes + owed->count; one++) {
        one->pid = signal_reach_includes(reach, one->pid) ? 0 : one->pid;
        if (one->parent == getpid() && died_of(ending->engine_status, number))
            one->parent = DIED_OF_SIGNAL;
    }
}

void ending_pass_on(struct ending *ending, int number, struct signal_reach reach)
{
    if (sigismember(&ending->delivered, number))
        return;
    sigaddset(&ending->delivered, number);
    owe(ending, number, reach);
}

void ending_begin(struct ending *ending, int64_t delay, int64_t grace, int64_t save_time)
{
    ending->is_asked = true;
    ending->grace = grace;
    ending->term_at = clock_now() + delay;
    ending->save_by = earlier(ending->save_by, clock_now() + save_time);
}

void ending_kill_in(struct ending *ending, int64_t time)
{
    ending->kill_at = earlier(ending->kill_at, clock_now() + time);
    ending->save_by = time ? ending->save_by : 0;
}

void ending_note_exit(struct ending *ending, pid_t pid, bool is_engine, int wait_status)
{
    if (is_engine)
        ending->engine_status = wait_status;
    for (struct owed_signal *owed = ending->owed; owed < ending->owed + OWED_MAX; owed++) {
        for (int i = 0; died_of(wait_status, owed->number) && i < owed->count; i++) {
            if (owed->processes[i].parent == pid)
                owed->processes[i].parent = DIED_OF_SIGNAL;
        }
    }
}

bool ending_has_handler(const struct ending *ending, int number)
{
    int count = 0;
    struct process *all = signal_relay_list_descendants(ending->signals, &count);
    bool has = false;

    for (int i = 0; i < count && !has; i++)
        has = process_handles_signal(all[i].pid, number);
    free(all);
    return has;
}

/* The processes that were stopped for a last look, and go on once they have their signal. */
struct pause {
    struct process *processes;
    int count;
};

static void pause_all(struct pause *pause)
{
    int64_t give_up = clock_now() + STOP_TIMEOUT;
    struct process now;

    for (int i = 0; i < pause->count; i++)
        (void)kill(pause->processes[i].pid, SIGSTOP);
    for (int i = 0; i < pause->count; i++) {
        while (process_find(pause->processes[i].pid, &now) && now.state != 'T' &&
               clock_now() < give_up)
            sleep_until(clock_now() + 1);
    }
}

static void resume_all(struct pause *pause)
{
    for (int i = 0; i < pause->count; i++)
        (void)kill(pause->processes[i].pid, SIGCONT);
    free(pause->processes);
    *pause = (struct pause){0};
}

/*
 * Whether a signal must wait for a save. A writer that has a handler for a signal from outside
 * decides for itself, but for INT, which every Python has one for. The last look is at stopped
 * processes, or one could open its checkpoint, and so empty it, between the look and the signal.
 * Call resume_all afterwards.
 */
static bool must_wait(struct ending *ending, int number, bool is_outside, struct pause *pause)
{
    struct saves *saves = ending->saves;
    bool trusts_handler = is_outside && number != SIGINT;
    bool is_saving = false;

    if (!saves->pattern)
        return false;
    /* Before the order to stop, the controller has looked for a save that has no file open. */
    bool searches =
        is_outside ? !trusts_handler || !ending_has_handler(ending, number) : number == SIGKILL;
    for (int look = 0; look < 2 && !is_saving; look++) {
        struct pause all = {0};
        all.processes = signal_relay_list_descendants(ending->signals, &all.count);
        if (look == 1)
            pause_all(&all);
        is_saving = saves_go_on(saves, all.processes, all.count, searches && look == 0);
        if (look == 1)
            *pause = all;
        else
            free(all.processes);
    }
    if (!is_saving || (trusts_handler && process_handles_signal(saves->writer, number)))
        return false;
    ending->is_saving = clock_now() < ending->save_by;
    if (!ending->is_saving && ending->save_by)
        (void)format_into(ending->cut_save, sizeof(ending->cut_save), "%s", saves->current.name);
    return ending->is_saving;
}

enum turn { NOT_YET, NOW, NOW_IN_DOUBT };

/*
 * The engine alone, so that a save on the way out still has its loader workers; after it, each
 * process that has lost its parent. But a parent that has handled the signal may have passed it on,
 * or saved, and a fork with the same handler would then save an old state over that. INT goes to
 * all, as from a terminal, since a shell that gets it waits for its child to die of it.
 */
static enum turn turn_of(const struct process *one, const struct owed_signal *owed, pid_t engine)
{
    struct process now;

    if (!one->pid || !process_find(one->pid, &now) || now.born != one->born)
        return NOT_YET;
    if (owed->number == SIGINT || now.pid == engine)
        return NOW;
    if (engine || now.parent != getpid())
        return NOT_YET;
    if (one->parent == DIED_OF_SIGNAL || !process_handles_signal(now.pid, owed->number))
        return NOW;
    return !now.is_fork && clock_now() >= owed->late_at ? NOW_IN_DOUBT : NOT_YET;
}

static void deliver(struct ending *ending, struct owed_signal *owed, pid_t engine)
{
    struct pause pause = {0};
    bool has_looked = false;

    for (struct process *one = owed->processes; one < owed->processes + owed->count; one++) {
        enum turn turn = turn_of(one, owed, engine);
        if (turn == NOT_YET)
            continue;
        if (!has_looked && must_wait(ending, owed->number, turn == NOW, &pause))
            break;
        has_looked = true;
        (void)kill(one->pid, owed->number);
        one->pid = 0;
    }
    resume_all(&pause);
}

/*
 * Whether what a wrapper has left behind may still be answering the signal. A shell has its
 * background jobs ignore INT and QUIT, nohup does so for HUP, and URG is ignored by default.
 */
static bool orphans_have_time(const struct ending *ending)
{
    int number = ending->outside;
    bool is_often_ignored =
        number == SIGINT || number == SIGQUIT || number == SIGHUP || number == SIGURG;

    return number && clock_now() < ending->outside_by &&
           ((!is_often_ignored && ending->engine_status != 0) ||
            ending_has_handler(ending, number));
}

/* Gives whether it has sent TERM. */
static bool terminate(struct ending *ending, pid_t engine)
{
    struct pause pause = {0};
    bool waits =
        (!engine && orphans_have_time(ending)) || must_wait(ending, SIGTERM, false, &pause);

    if (!waits && engine) {
        if (!sigismember(&ending->delivered, SIGTERM))
            (void)kill(engine, SIGTERM);
        sigaddset(&ending->delivered, SIGTERM);
        (void)kill(engine, SIGCONT);
    } else if (!waits) {
        ending->has_told_orphans = true;
        if (ending->outside != SIGTERM)
            signal_relay_signal_descendants(ending->signals, SIGTERM);
        signal_relay_signal_descendants(ending->signals, SIGCONT);
    }
    resume_all(&pause);
    return !waits;
}

static bool kill_all(struct ending *ending, pid_t engine)
{
    struct pause pause = {0};
    bool waits =
        ending->killed_at == NEVER && ending->save_by && must_wait(ending, SIGKILL, false, &pause);
    int64_t now = clock_now();

    if (!waits) {
        ending->had_to_kill |= engine != 0;
        ending->killed_at = earlier(ending->killed_at, now);
        ending->kill_at = now - ending->killed_at < SIGKILL_TIMEOUT ? now + KILL_INTERVAL : NEVER;
        signal_relay_signal_descendants(ending->signals, SIGKILL);
    }
    resume_all(&pause);
    return !waits;
}

void ending_advance(struct ending *ending, pid_t engine, bool has_children)
{
    bool waits = false;

    ending->is_saving = false;
    if (!has_children)
        return;
    for (int i = 0; i < OWED_MAX && ending->owed[i].number; i++)
        deliver(ending, &ending->owed[i], engine);
    if (ending->is_asked && !engine && !ending->has_told_orphans)
        ending->term_at = 0;
    if (clock_now() >= ending->term_at) {
        waits = !terminate(ending, engine);
        ending->term_at = waits ? ending->term_at : NEVER;
        if (!waits)
            ending->kill_at = earlier(ending->kill_at, clock_now() + ending->grace);
    }
    if (clock_now() >= ending->kill_at)
        waits |= !kill_all(ending, engine);
    ending->look_at = waits || ending->is_saving ? clock_now() + LOOK_INTERVAL : NEVER;
}

int64_t ending_next_step(const struct ending *ending)
{
    /* Only a wait that has a deadline notices a suspension. */
    int64_t next = ending->save_by > clock_now() ? ending->save_by : NEVER;

    if (ending->look_at != NEVER)
        return ending->look_at;
    for (int i = 0; i < OWED_MAX; i++) {
        if (ending->owed[i].late_at > clock_now())
            next = earlier(next, ending->owed[i].late_at);
    }
    return earlier(next, earlier(ending->term_at, ending->kill_at));
}
