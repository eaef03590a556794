#include "watcher/watcher.h"

#include <string.h>

#include "net/local.h"
#include "util/log.h"
#include "util/number.h"
#include "watcher/attempt.h"
#include "watcher/preparation.h"

enum {
    /* How long a signal that other ranks have had may take to come here by itself. */
    OUTSIDE_TIMEOUT = SECOND,
    /* The summary should come after the ranks' output, but must not wait for a slow reader. */
    FLUSH_TIMEOUT = 2 * SECOND,
    PREPARE_SLICE = SECOND / 4,
    /* Beyond all that the controller may wait for. */
    VERDICT_TIMEOUT = 5 * MINUTE,
    PROBE_TIMEOUT_MIN = 10 * SECOND,
};

struct watcher {
    const struct watcher_setup *setup;
    struct watcher_end *end;
    struct signal_relay signals;
    struct output output;
    struct saves saves;
    struct probe_link probes;
    struct standby standby;
    bool has_standbys;
    struct attempt attempt;
    int attempt_number;
    bool cleared;
    bool was_saving, was_slow_to_die;
    bool gave_0; /* in this attempt */
    bool done;
    int own_status; /* of a failure that the controller may not have heard of */
    int64_t answer_by;
    int64_t probe_by; /* when --stall-timeout is said to be blind without one; or NEVER */

    int outside; /* the last warning or request to end, or 0 */
    int interrupts;
    int to_pass_on;
    int64_t pass_on_at;

    struct attempt_texts texts;
    struct preparation preparation;
};

int watcher_greet(struct channel *keeper, const char *keeper_name, int rank,
                  const struct runtime_dir *runtime_dir, struct error *err)
{
    const struct message hello = {.type = MESSAGE_HELLO,
                                  .rank = rank,
                                  .folder = runtime_dir->folder[0] ? runtime_dir->folder : NULL};

    *keeper = channel_on(local_connect(keeper_name, err));
    if (keeper->fd < 0 || channel_send(keeper, message_pack(&hello), clock_now() + SECOND, err) < 0)
        return fail_with(err, STATUS_DEADLINE, "the node's keeper is gone: %s", err->text);
    return 0;
}

/* Without the controller, all that is left is to end this rank. */
static void lose_control(struct watcher *watcher, const char *why)
{
    if (watcher->end->lost.status)
        return;
    error_set(&watcher->end->lost, watcher->own_status ? watcher->own_status : STATUS_DEADLINE,
              "%s", why);
    watcher->answer_by = NEVER;
    attempt_end(&watcher->attempt, watcher->setup->grace,
                watch_checkpoint_timeout(watcher->setup->options));
}

static void send_message(struct watcher *watcher, struct message message)
{
    int64_t deadline = clock_now() + watch_link_timeout(watcher->setup->options);
    struct error gone;

    message.attempt = watcher->attempt_number;
    if (!watcher->end->lost.status && !watcher->done &&
        channel_send(watcher->setup->keeper, message_pack(&message), deadline, &gone) < 0)
        lose_control(watcher, gone.text);
}

static void warn(struct watcher *watcher, const char *text)
{
    send_message(watcher, (struct message){.type = MESSAGE_WARNING, .text = text});
}

static void pass_on_warnings(struct watcher *watcher)
{
    struct strlist warnings;

    output_take_warnings(&watcher->output, &warnings);
    strlist_add_all(&warnings, watcher->probes.warnings.items);
    strlist_free(&watcher->probes.warnings);
    for (size_t i = 0; i < warnings.count; i++)
        warn(watcher, warnings.items[i]);
    strlist_free(&warnings);
}

static void send_exit(struct watcher *watcher, struct engine_exit exit)
{
    struct message last_wait = {.type = MESSAGE_LAST_WAIT, .liveness = {0}};

    if (exit.waited && attempt_last_wait(&watcher->attempt, &last_wait.liveness))
        send_message(watcher, last_wait);
    watcher->gave_0 = exit.blame == BLAME_NONE;
    if (exit.blame <= BLAME_OWN)
        watcher->own_status = exit.code;
    if (!watcher->end->lost.status)
        watcher->answer_by = clock_now() + watch_link_timeout(watcher->setup->options);
    send_message(watcher, (struct message){.type = MESSAGE_EXITED, .exit = exit});
}

static bool comes_from_outside(const struct watcher *watcher, int number)
{
    return watch_is_warning(watcher->setup->options, number) ||
           signal_relay_is_ending(&watcher->signals, number);
}

static void note_outside(struct watcher *watcher, int number)
{
    const struct watcher_setup *setup = watcher->setup;
    struct ending *ending = &watcher->attempt.ending;
    int64_t save_time = watch_checkpoint_timeout(setup->options);
    int64_t cancel_time = watch_cancel_timeout(setup->options, setup->grace);
    bool warns = watch_is_warning(setup->options, number);

    watcher->outside = number;
    watcher->attempt.told = true;
    ending_note_outside(ending, number, warns ? save_time : cancel_time, save_time);
    if (!warns)
        ending_kill_in(ending, later(cancel_time, 1));
}

static void take_signal(struct watcher *watcher, int number)
{
    if (number == SIGWINCH)
        output_resize(&watcher->output);
    /* The time for which a job was suspended is no hang. */
    if (number == SIGCONT)
        watcher->attempt.alive_at = clock_now();
    if (!comes_from_outside(watcher, number)) {
        if (signals_have(PURE_WARNINGS, number))
            send_message(watcher, (struct message){.type = MESSAGE_PASSED_ON, .signal = number});
        return;
    }
    if (number == SIGINT && watcher->interrupts++)
        ending_kill_in(&watcher->attempt.ending, 0);
    note_outside(watcher, number);
    send_message(watcher, (struct message){.type = MESSAGE_SIGNALLED, .signal = number});
}

/* Gives whether one of them was a warning or a request to end. */
static bool take_signals(struct watcher *watcher)
{
    struct signalfd_siginfo info;
    bool from_outside = false;

    while (signal_relay_read(&watcher->signals, &info)) {
        take_signal(watcher, (int)info.ssi_signo);
        from_outside |= comes_from_outside(watcher, (int)info.ssi_signo);
    }
    return from_outside;
}

/* Waits for whoever reads the output, but not for long after a signal from outside. */
static bool finish_output(struct watcher *watcher)
{
    int64_t deadline = clock_now() + (watcher->outside ? FLUSH_TIMEOUT : READER_TIMEOUT);

    while (!output_close(&watcher->output, deadline, watcher->signals.fd)) {
        if (clock_now() >= deadline) {
            output_abandon(&watcher->output);
            return false;
        }
        if (take_signals(watcher))
            deadline = earlier(deadline, clock_now() + FLUSH_TIMEOUT);
    }
    return true;
}

static int prepare(struct watcher *watcher, const struct message *restart, struct error *err)
{
    struct preparation *work = &watcher->preparation;
    int64_t timeout = watcher->setup->start_timeout, left = timeout;

    work->setup = watcher->setup;
    work->probe_socket = watcher->probes.listener < 0 ? NULL : watcher->probes.name.text;
    work->lists_imports = watcher->has_standbys;
    if (preparation_start(work, restart, err) < 0)
        return -1;
    /* In slices, so that a suspension counts as no more than one, and a signal is seen. */
    for (; poll_one(work->thread.done, POLLIN, clock_now() + PREPARE_SLICE, err) <= 0;
         left -= PREPARE_SLICE) {
        if (take_signals(watcher) || left <= 0)
            return fail_with(err, STATUS_DEADLINE,
                             "gave up after %s (--start-timeout) waiting for the file system to "
                             "give the command, the checkpoint or --log-dir; check its mounts",
                             format_duration(timeout).text);
    }
    return preparation_finish(work, err);
}

/* Gives whether the standby has become the engine. */
static bool start_warm(struct watcher *watcher)
{
    struct error why;

    if (attempt_start_from_standby(&watcher->attempt, &watcher->preparation.program,
                                   watcher->attempt_number, &why) == 0)
        return true;
    error_set(&why, why.status, "attempt %d starts cold, since the standby %s",
              watcher->attempt_number, why.text);
    warn(watcher, why.text);
    return false;
}

static int start_engine(struct watcher *watcher, const struct message *restart, struct error *err)
{
    const struct watcher_setup *setup = watcher->setup;
    const struct preparation *prepared = &watcher->preparation;

    if (!finish_output(watcher))
        return fail(err, "nothing reads the last attempt's output");
    if ((!restart && setup->check(setup->context, err) < 0) || prepare(watcher, restart, err) < 0)
        return -1;
    /* The signal probes have had a signal that came meanwhile, but a new engine would not. */
    (void)take_signals(watcher);
    if (!prepared->program.path || watcher->outside)
        return 0;
    if (output_open(&watcher->output, &prepared->plan, err) < 0)
        return -1;
    watcher->probes.log_folder = watcher->output.log_folder;
    if (setup->options->stall_timeout && !restart)
        watcher->probe_by =
            clock_now() + earlier(later(setup->options->stall_timeout, PROBE_TIMEOUT_MIN), MINUTE);
    if (setup->options->standby && !watcher->has_standbys && !restart)
        warn(watcher, "restarts are cold, since --standby needs a command that is Python itself, "
                      "with the probe; put wrappers before rankup");
    if (restart && watcher->has_standbys && start_warm(watcher))
        return 0;
    return attempt_start(&watcher->attempt, &prepared->program, setup->inherited, err);
}

static void send_unstarted(struct watcher *watcher, struct error *why)
{
    error_set(why, why->status, "cannot start: %s", why->text);
    send_exit(watcher, (struct engine_exit){
                           .blame = BLAME_UNSTARTED, .code = why->status, .what = why->text});
}

static void begin(struct watcher *watcher, const struct message *restart)
{
    struct error err;

    watcher->probes.log_folder = NULL;
    attempt_reset(&watcher->attempt);
    watcher->cleared = watcher->was_saving = watcher->was_slow_to_die = watcher->gave_0 = false;
    watcher->own_status = 0;
    watcher->attempt_number = restart ? restart->attempt : watcher->setup->options->first_attempt;
    /* The order to restart may have crossed the news of a signal. */
    bool failed = !watcher->outside && start_engine(watcher, restart, &err) < 0;
    if (failed)
        (void)take_signals(watcher);
    if (watcher->outside && !watcher->attempt.engine)
        send_exit(watcher, (struct engine_exit){.blame = BLAME_TOLD});
    else if (failed)
        send_unstarted(watcher, &err);
    else if (!watcher->attempt.engine)
        send_exit(watcher, (struct engine_exit){.blame = BLAME_NONE});
    else
        send_message(watcher,
                     (struct message){.type = MESSAGE_STARTED, .pid = watcher->attempt.engine});
}

static void forward_signals(struct watcher *watcher)
{
    struct attempt *attempt = &watcher->attempt;
    struct signal_reach reach;

    for (int number; (number = signal_relay_take_due(&watcher->signals, &reach));) {
        if (comes_from_outside(watcher, number))
            ending_pass_on(&attempt->ending, number, reach);
        else if (attempt->engine && !signal_reach_includes(reach, attempt->engine))
            (void)kill(attempt->engine, number);
    }
    if (clock_now() >= watcher->pass_on_at && watcher->signals.due[watcher->to_pass_on] == NEVER) {
        watcher->pass_on_at = NEVER;
        ending_pass_on(&attempt->ending, watcher->to_pass_on, (struct signal_reach){0});
    } else if (clock_now() >= watcher->pass_on_at) {
        watcher->pass_on_at = watcher->signals.due[watcher->to_pass_on];
    }
}

static void handle_message(struct watcher *watcher, const struct message *message)
{
    struct message answer = {.type = MESSAGE_LIVENESS};

    if (!watcher->cleared)
        watcher->answer_by = NEVER;
    switch (message->type) {
    case MESSAGE_INQUIRY:
        answer.liveness = attempt_liveness(&watcher->attempt, message->inquiry.examine,
                                           message->inquiry.is_glance);
        answer.liveness.serial = message->inquiry.serial;
        send_message(watcher, answer);
        break;
    case MESSAGE_FORWARD_SIGNAL:
        note_outside(watcher, message->signal);
        watcher->to_pass_on = message->signal;
        watcher->pass_on_at = clock_now() + OUTSIDE_TIMEOUT;
        break;
    case MESSAGE_STOP:
        attempt_end(&watcher->attempt, watcher->setup->grace, message->save_time);
        break;
    case MESSAGE_RESTART:
        watcher->answer_by = NEVER;
        if (watcher->cleared)
            begin(watcher, message);
        break;
    case MESSAGE_DONE:
        watcher->end->status = message->done.status;
        watcher->end->signal = message->done.signal;
        watcher->done = true;
        /* The controller may have given up on this rank. */
        attempt_end(&watcher->attempt, 0, 0);
        ending_kill_in(&watcher->attempt.ending, 0);
        break;
    case MESSAGE_CUT_OFF:
        watcher->end->cut_off = true;
        lose_control(watcher, message->text ? message->text : "");
        break;
    default:
        break;
    }
}

static void read_messages(struct watcher *watcher)
{
    struct message message;
    struct error gone;
    json_t *json;
    int got = 0;

    while (got >= 0 && !watcher->done && !watcher->end->lost.status &&
           (got = channel_read(watcher->setup->keeper, &json, &gone)) > 0) {
        if ((got = message_parse(json, &message, &gone)) == 0)
            handle_message(watcher, &message);
        json_decref(json);
    }
    if (got < 0)
        lose_control(watcher, gone.text);
}

static void clear(struct watcher *watcher)
{
    const struct watcher_setup *setup = watcher->setup;
    bool stuck = watcher->attempt.has_children;
    char text[PATH_MAX + 256];

    if (watcher->attempt.ending.cut_save[0] &&
        format_into(text, sizeof(text),
                    "%s was still being written after %s, and may be torn; raise "
                    "--checkpoint-timeout",
                    watcher->attempt.ending.cut_save,
                    format_duration(watch_checkpoint_timeout(setup->options)).text))
        warn(watcher, text);
    if (watcher->attempt.ending.had_to_kill && watcher->interrupts < 2 &&
        format_into(text, sizeof(text),
                    "the engine did not end when asked, and was killed (--grace %s)",
                    format_duration(setup->grace).text))
        warn(watcher, text);
    if (attempt_ran_out_of_memory(&watcher->attempt))
        warn(watcher, "the kernel has killed a process of this step for lack of memory, so srun "
                      "may exit with 1 whatever the job comes to; go by --report, and raise --mem");
    if (stuck)
        warn(watcher, "a process outlives SIGKILL; a file system or the GPU driver may be stuck");
    if (output_close(&watcher->output, clock_now() + FLUSH_TIMEOUT, -1) && setup->size > 1 &&
        setup->has_slow_console && !watcher->gave_0)
        output_let_travel(&watcher->output);
    pass_on_warnings(watcher);
    watcher->cleared = true;
    if (!watcher->end->lost.status)
        watcher->answer_by =
            clock_now() + watch_checkpoint_timeout(setup->options) + setup->grace + VERDICT_TIMEOUT;
    send_message(watcher, (struct message){.type = MESSAGE_CLEARED, .stuck = stuck});
}

static void report_save(struct watcher *watcher)
{
    const char *name = watcher->saves.current.name;

    if (watcher->was_saving || !watcher->attempt.ending.is_saving || !name[0])
        return;
    watcher->was_saving = true;
    send_message(watcher, (struct message){.type = MESSAGE_SAVING, .checkpoint = name});
}

static void report_slow_death(struct watcher *watcher)
{
    if (watcher->was_slow_to_die || !attempt_is_slow_to_die(&watcher->attempt))
        return;
    watcher->was_slow_to_die = true;
    send_message(watcher, (struct message){.type = MESSAGE_SLOW_TO_DIE});
}

static void attend_probes(struct watcher *watcher, bool has_input)
{
    if (has_input)
        probe_link_read(&watcher->probes);
    if (probe_link_take_stall(&watcher->probes))
        send_message(watcher, (struct message){.type = MESSAGE_STALLED});
    if (clock_now() < watcher->probe_by)
        return;
    watcher->probe_by = NEVER;
    if (watcher->attempt.engine && !probe_link_pid(&watcher->probes))
        warn(watcher, "no Python with the probe runs here, and --stall-timeout sees "
                      "nothing without; "
                      "see that no wrapper replaces PYTHONPATH, or use --hang-timeout");
}

/* The list must be the engine's own, which shows that this command stops in the probe. */
static void attend_standby(struct watcher *watcher)
{
    bool may_restart = watcher->attempt_number < watch_last_attempt(watcher->setup->options);

    if (watcher->attempt.engine && watcher->probes.imported_by == watcher->attempt.engine &&
        may_restart && !watcher->attempt.told)
        standby_update(&watcher->standby, &watcher->preparation.program,
                       watcher->attempt_number + 1);
    watcher->probes.imported_by = 0;
    standby_advance(&watcher->standby);
}

static void step(struct watcher *watcher)
{
    bool listening = !watcher->done && !watcher->end->lost.status;
    struct pollfd fds[] = {{.fd = watcher->signals.fd, .events = POLLIN},
                           {.fd = listening ? watcher->setup->keeper->fd : -1, .events = POLLIN},
                           {.fd = watcher->output.news, .events = POLLIN},
                           {.fd = watcher->probes.events, .events = POLLIN},
                           {.fd = watcher->standby.link, .events = POLLIN}};
    int64_t wake = earlier(earlier(attempt_next_step(&watcher->attempt), watcher->pass_on_at),
                           earlier(signal_relay_next_due(&watcher->signals), watcher->answer_by));
    struct error err;

    wake = earlier(earlier(wake, watcher->probe_by), probe_link_stall_at(&watcher->probes));
    wake = earlier(wake, pacer_next_step(&watcher->standby.pacer));
    if (poll_until(fds, COUNT_OF(fds),
                   earlier(wake, runtime_dir_next_look(watcher->setup->runtime_dir)), &err) < 0)
        lose_control(watcher, err.text);
    if (runtime_dir_restore(watcher->setup->runtime_dir, &err) < 0)
        warn(watcher, err.text);
    (void)take_signals(watcher);
    attend_probes(watcher, fds[3].revents);
    /* An engine that has ended by itself must be known to have before any order to end is read. */
    for (int pass = 0; pass < 2; pass++) {
        struct engine_exit exit;
        if (attempt_advance(&watcher->attempt, &exit))
            send_exit(watcher, exit);
        if (pass == 0) {
            read_messages(watcher);
            forward_signals(watcher);
        }
        if (clock_now() >= watcher->answer_by)
            lose_control(watcher, "it does not answer");
    }
    if (fds[2].revents || watcher->probes.warnings.count)
        pass_on_warnings(watcher);
    attend_standby(watcher);
    report_save(watcher);
    report_slow_death(watcher);
    if (!watcher->cleared && attempt_is_over(&watcher->attempt))
        clear(watcher);
}

void watcher_run(const struct watcher_setup *setup, struct watcher_end *end)
{
    /* Static, since a thread that cannot write its output uses it to the end. */
    static struct watcher watcher;
    struct error err;

    *end = (struct watcher_end){0};
    watcher.setup = setup;
    watcher.end = end;
    watcher.answer_by = watcher.pass_on_at = watcher.probe_by = NEVER;
    watcher.attempt =
        (struct attempt){.ending = {.signals = &watcher.signals, .saves = &watcher.saves},
                         .runtime_dir = setup->runtime_dir,
                         .output = &watcher.output,
                         .probes = &watcher.probes,
                         .standby = &watcher.standby,
                         .texts = &watcher.texts};
    watcher.saves.pattern = setup->resume_pattern;
    watcher.saves.marker = setup->resume_marker;
    output_init(&watcher.output);
    probe_link_open(&watcher.probes, setup->probes, watch_notice_time(setup->options));
    watcher.standby = (struct standby){&watcher.signals, setup->runtime_dir->folder,
                                       setup->inherited, .link = -1};
    watcher.has_standbys = setup->options->standby && setup->runs_python && setup->probes;
    if (signal_relay_open(&watcher.signals, setup->inherited, &err) == 0) {
        begin(&watcher, NULL);
    } else {
        attempt_reset(&watcher.attempt);
        send_unstarted(&watcher, &err);
    }
    if (end->lost.status && attempt_is_over(&watcher.attempt))
        clear(&watcher);
    while (!watcher.cleared || (!watcher.done && !end->lost.status))
        step(&watcher);
    standby_close(&watcher.standby);
    probe_link_close(&watcher.probes);
    runtime_dir_close(setup->runtime_dir);
    (void)channel_send(setup->keeper, message_pack(&(struct message){.type = MESSAGE_LEAVING}), 0,
                       &err);
    channel_close(setup->keeper);
    end->gave_0 = watcher.gave_0;
    if (!watcher.done)
        end->status = end->lost.status;
    else
        end->lost.status = 0;
    if (!finish_output(&watcher)) {
        end->status = end->status ? end->status : STATUS_FAILED;
        end->gave_0 = false;
    }
    signal_relay_close(&watcher.signals);
}
