#include "watcher/watcher.h"

#include <string.h>

#include "net/local.h"
#include "util/json.h"
#include "util/log.h"
#include "util/number.h"
#include "watcher/attempt.h"

enum {
    /* How long a signal that other ranks have had may take to come here by itself. */
    OUTSIDE_TIMEOUT = SECOND,
    /* The summary should come after the ranks' output, but must not wait for a slow reader. */
    FLUSH_TIMEOUT = 2 * SECOND,
    READER_TIMEOUT = 10 * MINUTE,
    /* Beyond all that the controller may wait for. */
    VERDICT_TIMEOUT = 5 * MINUTE,
};

struct watcher {
    const struct watcher_setup *setup;
    struct watcher_end *end;
    struct signal_relay signal_relay;
    struct output output;
    struct attempt attempt;
    bool cleared;
    bool was_slow_to_die;
    bool gave_0; /* in this attempt */
    bool done;
    int own_status; /* of a failure that the controller may not have heard of */
    int64_t answer_by;

    int outside; /* the last warning or request to end, or 0 */
    int interrupts;
    int to_pass_on;
    int64_t pass_on_at;
};

int watcher_greet(struct channel *keeper, const char *keeper_name, int rank,
                  const struct runtime_dir *runtime_dir, struct error *err)
{
    json_t *hello =
        json_pack("{siso}", "hello", rank, "folder",
                  hex_of_any_bytes(runtime_dir->folder[0] ? runtime_dir->folder : NULL));

    *keeper = channel_on(local_connect(keeper_name, err));
    if (keeper->fd < 0)
        json_decref(hello);
    if (keeper->fd < 0 || channel_send(keeper, hello, clock_now() + SECOND, err) < 0)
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
    attempt_end(&watcher->attempt, watcher->setup->grace);
}

static void send_message(struct watcher *watcher, json_t *message)
{
    int64_t deadline = clock_now() + watch_link_timeout(watcher->setup->options);
    struct error gone;

    if (watcher->end->lost.status || watcher->done)
        json_decref(message);
    else if (channel_send(watcher->setup->keeper, message, deadline, &gone) < 0)
        lose_control(watcher, gone.text);
}

static void warn(struct watcher *watcher, const char *text)
{
    send_message(watcher, json_pack("{so}", "warning", string_of_any_bytes(text)));
}

static void pass_on_warnings(struct watcher *watcher)
{
    struct strlist warnings;

    output_take_warnings(&watcher->output, &warnings);
    for (size_t i = 0; i < warnings.count; i++)
        warn(watcher, warnings.items[i]);
    strlist_free(&warnings);
}

static void send_exit(struct watcher *watcher, json_t *exit)
{
    watcher->gave_0 = number_in(exit, "blame") == BLAME_NONE;
    if (number_in(exit, "blame") <= BLAME_OWN)
        watcher->own_status = (int)number_in(exit, "code");
    if (!watcher->end->lost.status)
        watcher->answer_by = clock_now() + watch_link_timeout(watcher->setup->options);
    send_message(watcher, json_pack("{so}", "exited", exit));
}

static bool comes_from_outside(const struct watcher *watcher, int number)
{
    return number == watcher->setup->options->requeue_signal ||
           signal_relay_is_ending(&watcher->signal_relay, number);
}

static void note_outside(struct watcher *watcher, int number)
{
    const struct watcher_setup *setup = watcher->setup;
    struct attempt *attempt = &watcher->attempt;

    watcher->outside = number;
    attempt->told = true;
    if (number != setup->options->requeue_signal)
        attempt->kill_at = earlier(
            attempt->kill_at, clock_now() + watch_cancel_timeout(setup->options, setup->grace));
}

static void take_signal(struct watcher *watcher, int number)
{
    if (number == SIGWINCH)
        output_resize(&watcher->output);
    /* The time for which a job was suspended is no hang. */
    if (number == SIGCONT)
        watcher->attempt.alive_at = clock_now();
    if (!comes_from_outside(watcher, number))
        return;
    if (number == SIGINT && watcher->interrupts++)
        watcher->attempt.kill_at = clock_now();
    note_outside(watcher, number);
    send_message(watcher, json_pack("{si}", "outside", number));
}

/* Gives whether one of them was a warning or a request to end. */
static bool take_signals(struct watcher *watcher)
{
    struct signalfd_siginfo info;
    bool from_outside = false;

    while (signal_relay_read(&watcher->signal_relay, &info)) {
        take_signal(watcher, (int)info.ssi_signo);
        from_outside |= comes_from_outside(watcher, (int)info.ssi_signo);
    }
    return from_outside;
}

/* Waits for whoever reads the output, but not for long after a signal from outside. */
static bool finish_output(struct watcher *watcher)
{
    int64_t deadline = clock_now() + (watcher->outside ? FLUSH_TIMEOUT : READER_TIMEOUT);

    while (!output_close(&watcher->output, deadline, watcher->signal_relay.fd)) {
        if (clock_now() >= deadline) {
            output_abandon(&watcher->output);
            return false;
        }
        if (take_signals(watcher))
            deadline = earlier(deadline, clock_now() + FLUSH_TIMEOUT);
    }
    return true;
}

static int start_engine(struct watcher *watcher, const json_t *restart, struct error *err)
{
    const struct watcher_setup *setup = watcher->setup;
    struct output_plan plan = {setup->options, setup->host, setup->rank,
                               setup->size,    NULL,        setup->shares_console};
    struct program program;

    if (!finish_output(watcher))
        return fail(err, "nothing reads the last attempt's output");
    if (setup->prepare(setup->context, restart, &program, &plan.log_folder, err) < 0)
        return -1;
    /* The signal probes have had a signal that came meanwhile, but a new engine would not. */
    (void)take_signals(watcher);
    if (!program.path || watcher->outside)
        return 0;
    if (output_open(&watcher->output, &plan, err) < 0)
        return -1;
    return attempt_start(&watcher->attempt, &program, setup->inherited, err);
}

static void send_unstarted(struct watcher *watcher, const struct error *why)
{
    send_exit(watcher, json_pack("{sisiso}", "blame", BLAME_UNSTARTED, "code", why->status, "what",
                                 json_sprintf("cannot start: %s", why->text)));
}

static void begin(struct watcher *watcher, const json_t *restart)
{
    struct error err;

    attempt_reset(&watcher->attempt);
    watcher->cleared = watcher->was_slow_to_die = watcher->gave_0 = false;
    watcher->own_status = 0;
    /* The order to restart may have crossed the news of a signal. */
    bool failed = !watcher->outside && start_engine(watcher, restart, &err) < 0;
    if (failed)
        (void)take_signals(watcher);
    if (watcher->outside && !watcher->attempt.engine)
        send_exit(watcher, json_pack("{si}", "blame", BLAME_TOLD));
    else if (failed)
        send_unstarted(watcher, &err);
    else if (!watcher->attempt.engine)
        send_exit(watcher, json_pack("{si}", "blame", BLAME_NONE));
    else
        send_message(watcher, json_pack("{si}", "started", watcher->attempt.engine));
}

static void forward_signals(struct watcher *watcher)
{
    struct attempt *attempt = &watcher->attempt;
    bool missed;

    for (int number;
         (number = signal_relay_take_due(&watcher->signal_relay, attempt->engine, &missed));) {
        if (!comes_from_outside(watcher, number) && missed && attempt->engine)
            (void)kill(attempt->engine, number);
        else if (missed)
            attempt_deliver_once(attempt, number);
        else if (comes_from_outside(watcher, number))
            sigaddset(&attempt->delivered, number);
    }
    if (clock_now() >= watcher->pass_on_at &&
        watcher->signal_relay.due[watcher->to_pass_on] == NEVER) {
        watcher->pass_on_at = NEVER;
        attempt_deliver_once(attempt, watcher->to_pass_on);
    } else if (clock_now() >= watcher->pass_on_at) {
        watcher->pass_on_at = watcher->signal_relay.due[watcher->to_pass_on];
    }
}

static void obey(struct watcher *watcher, const json_t *message)
{
    json_int_t to_pass_on = number_in(message, "pass_on");

    if (!watcher->cleared)
        watcher->answer_by = NEVER;
    if (json_object_get(message, "probe")) {
        send_message(watcher, attempt_report_liveness(&watcher->attempt, message));
    } else if (to_pass_on > 0 && to_pass_on < NSIG) {
        note_outside(watcher, (int)to_pass_on);
        watcher->to_pass_on = (int)to_pass_on;
        watcher->pass_on_at = clock_now() + OUTSIDE_TIMEOUT;
    } else if (json_object_get(message, "end")) {
        attempt_end(&watcher->attempt, watcher->setup->grace);
    } else if (json_object_get(message, "restart") && watcher->cleared) {
        watcher->answer_by = NEVER;
        begin(watcher, message);
    } else if (json_object_get(message, "done")) {
        watcher->end->status = (int)number_in(message, "done");
        watcher->end->signal = (int)number_in(message, "signal");
        watcher->done = true;
        /* The controller may have given up on this rank. */
        attempt_end(&watcher->attempt, 0);
    } else if (string_in(message, "cut_off")) {
        watcher->end->cut_off = true;
        lose_control(watcher, string_in(message, "cut_off"));
    }
}

static void handle_message(struct watcher *watcher)
{
    struct error gone;
    json_t *message;
    int got = 0;

    while (!watcher->done && !watcher->end->lost.status &&
           (got = channel_read(watcher->setup->keeper, &message, &gone)) > 0) {
        obey(watcher, message);
        json_decref(message);
    }
    if (got < 0)
        lose_control(watcher, gone.text);
}

static void clear(struct watcher *watcher)
{
    const struct watcher_setup *setup = watcher->setup;
    bool stuck = watcher->attempt.has_children;
    char text[128];

    if (watcher->attempt.had_to_kill && watcher->interrupts < 2 &&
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
        !setup->shares_console && !watcher->gave_0)
        output_let_travel(&watcher->output);
    pass_on_warnings(watcher);
    watcher->cleared = true;
    if (!watcher->end->lost.status)
        watcher->answer_by = clock_now() + setup->grace + VERDICT_TIMEOUT;
    send_message(watcher, json_pack("{sb}", "clear", stuck));
}

static void mind_slow_death(struct watcher *watcher)
{
    if (watcher->was_slow_to_die || !attempt_is_slow_to_die(&watcher->attempt))
        return;
    watcher->was_slow_to_die = true;
    send_message(watcher, json_pack("{sb}", "slow_to_die", true));
}

static void step(struct watcher *watcher)
{
    bool listening = !watcher->done && !watcher->end->lost.status;
    struct pollfd fds[] = {{.fd = watcher->signal_relay.fd, .events = POLLIN},
                           {.fd = listening ? watcher->setup->keeper->fd : -1, .events = POLLIN},
                           {.fd = watcher->output.news, .events = POLLIN}};
    int64_t wake =
        earlier(earlier(attempt_next_step(&watcher->attempt), watcher->pass_on_at),
                earlier(signal_relay_next_due(&watcher->signal_relay), watcher->answer_by));
    struct error err;

    if (poll_until(fds, COUNT_OF(fds),
                   earlier(wake, runtime_dir_next_look(watcher->setup->runtime_dir)), &err) < 0)
        lose_control(watcher, err.text);
    if (runtime_dir_restore(watcher->setup->runtime_dir, &err) < 0)
        warn(watcher, err.text);
    (void)take_signals(watcher);
    /* An engine that has ended by itself must be known to have before any order to end is read. */
    for (int pass = 0; pass < 2; pass++) {
        json_t *exit = attempt_advance(&watcher->attempt);
        if (exit)
            send_exit(watcher, exit);
        if (pass == 0) {
            handle_message(watcher);
            forward_signals(watcher);
        }
        if (clock_now() >= watcher->answer_by)
            lose_control(watcher, "it does not answer");
    }
    if (fds[2].revents)
        pass_on_warnings(watcher);
    mind_slow_death(watcher);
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
    watcher.answer_by = watcher.pass_on_at = NEVER;
    watcher.attempt = (struct attempt){.signal_relay = &watcher.signal_relay,
                                       .runtime_dir = setup->runtime_dir,
                                       .output = &watcher.output};
    output_init(&watcher.output);
    if (signal_relay_open(&watcher.signal_relay, setup->inherited, &err) == 0) {
        begin(&watcher, NULL);
    } else {
        attempt_reset(&watcher.attempt);
        send_unstarted(&watcher, &err);
    }
    if (end->lost.status && attempt_is_over(&watcher.attempt))
        clear(&watcher);
    while (!watcher.cleared || (!watcher.done && !end->lost.status))
        step(&watcher);
    runtime_dir_close(setup->runtime_dir);
    (void)channel_send(setup->keeper, json_pack("{sb}", "leaving", true), 0, &err);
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
    signal_relay_close(&watcher.signal_relay);
}
