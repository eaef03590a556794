#include "watcher/attempt.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proc/process.h"
#include "util/number.h"
#include "watcher/oom.h"
#include "watcher/stacks.h"

enum { TAIL_TIMEOUT = SECOND / 2 };

void attempt_reset(struct attempt *attempt)
{
    *attempt = (struct attempt){.ending = attempt->ending,
                                .runtime_dir = attempt->runtime_dir,
                                .output = attempt->output,
                                .probes = attempt->probes,
                                .standby = attempt->standby,
                                .texts = attempt->texts,
                                .alive_at = clock_now(),
                                .earlier_ooms = oom_count_kills()};
    ending_reset(&attempt->ending);
    runtime_dir_reset(attempt->runtime_dir);
    probe_link_reset(attempt->probes);
}

static int adopt_engine(struct attempt *attempt, pid_t pid)
{
    (void)signal_relay_note_child(attempt->ending.signals);
    output_release_engine_ends(attempt->output);
    attempt->engine = pid < 0 ? 0 : pid;
    attempt->has_children = pid > 0;
    return pid < 0 ? -1 : 0;
}

int attempt_start(struct attempt *attempt, const struct program *program,
                  const struct inherited *inherited, struct error *err)
{
    const int *ends = attempt->output->engine_fds;
    const int fds[] = {-1, ends[OUTPUT_STDOUT], ends[OUTPUT_STDERR]};

    return adopt_engine(attempt, child_start(program, fds, inherited, err));
}

int attempt_start_from_standby(struct attempt *attempt, const struct program *program, int number,
                               struct error *err)
{
    const int *ends = attempt->output->engine_fds;
    const int fds[] = {-1, ends[OUTPUT_STDOUT], ends[OUTPUT_STDERR]};
    pid_t pid = standby_take_over(attempt->standby, program, fds, number, err);

    return pid < 0 ? -1 : adopt_engine(attempt, pid);
}

static void read_tails(struct attempt *attempt, struct tail tails[OUTPUT_STREAMS], int64_t timeout)
{
    output_copy_tails(attempt->output, tails, clock_now() + timeout);
    runtime_dir_read_error(attempt->runtime_dir, &tails[OUTPUT_STDERR]);
}

static struct symptom examine(struct attempt *attempt, struct tail tails[OUTPUT_STREAMS])
{
    read_tails(attempt, tails, TAIL_TIMEOUT / 10);
    return symptom_while_alive(tails, runtime_dir_beat_at(attempt->runtime_dir), clock_now());
}

static bool raised_by_itself(const struct symptom *symptom)
{
    return symptom->raised && !symptom->waited;
}

void attempt_end(struct attempt *attempt, int64_t grace, int64_t save_time)
{
    struct process process;
    struct tail tails[OUTPUT_STREAMS];

    if (attempt->ending.is_asked)
        return;
    if (attempt->engine && !attempt->told) {
        const struct symptom symptom = examine(attempt, tails);
        attempt->raised_at = raised_by_itself(&symptom) ? symptom.onset : 0;
        attempt->was_stopped = process_find(attempt->engine, &process) && process.state == 'T';
    }
    attempt->told = true;
    /* Its own status is worth more than a prompt TERM. */
    bool is_dying = attempt->raised_at && clock_now() - attempt->raised_at <= FRESH_TIME &&
                    !attempt->was_stopped;
    ending_begin(&attempt->ending, is_dying ? DYING_TIMEOUT : 0, grace, save_time);
}

bool attempt_ran_out_of_memory(const struct attempt *attempt)
{
    return attempt->earlier_ooms >= 0 && oom_count_kills() > attempt->earlier_ooms;
}

/* Also by the status of a shell whose child has crashed. */
static bool is_crash(const struct attempt *attempt, int wait_status)
{
    int number = child_exit_code(wait_status) - 128;

    return number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE ||
           (number == SIGKILL && attempt->ending.killed_at == NEVER);
}

static enum blame assign_blame(const struct attempt *attempt, int wait_status,
                               const struct symptom *symptom)
{
    bool by_watcher =
        sigismember(&attempt->ending.delivered, SIGTERM) || attempt->ending.killed_at != NEVER;
    bool crashed = is_crash(attempt, wait_status);

    if (attempt->was_stopped)
        return BLAME_DYING;
    /* From 26.05, Slurm answers that call with a TERM, which may be what ends the engine. */
    if (symptom->abort_code && !attempt->ending.is_asked)
        return symptom->blame;
    /* A process closes its files first, so its peers may notice seconds before it is reaped. */
    if (by_watcher && crashed && !symptom->waited)
        return BLAME_LATE_CRASH;
    if (by_watcher && attempt->raised_at && wait_status)
        return BLAME_DYING;
    if (attempt->told && (by_watcher || !attempt->ending.is_asked))
        return BLAME_TOLD;
    if (wait_status == 0)
        return BLAME_NONE;
    /* Whatever happens to it afterwards, it has waited for another. */
    if (symptom->blame == BLAME_TIMEOUT)
        return BLAME_TIMEOUT;
    /* Python may crash on its way out, with a group that has lost a peer. */
    if (crashed && symptom->raised && symptom->waited)
        return symptom->blame;
    /* A C++ program aborts of an exception. Other signals have nothing to do with its words. */
    return crashed || (WIFSIGNALED(wait_status) && WTERMSIG(wait_status) != SIGABRT)
               ? BLAME_OWN
               : symptom->blame;
}

static void describe_end(const struct attempt *attempt, int wait_status, enum blame blame,
                         struct text *what)
{
    bool killed = child_exit_code(wait_status) == 128 + SIGKILL;
    int64_t age = clock_now() - attempt->raised_at;

    if (attempt->was_stopped) {
        text_add(what, "was stopped");
    } else if (blame == BLAME_DYING && age > FRESH_TIME) {
        text_add(what, "raised an exception %s ago, and hung on", format_duration(age).text);
    } else if (blame == BLAME_DYING) {
        text_add(what, "raised an exception, and hung on");
    } else {
        text_add(what, "%s", blame == BLAME_TIMEOUT ? "timed out waiting, and " : "");
        child_describe_end(wait_status, what);
        if (blame < BLAME_TOLD && attempt_ran_out_of_memory(attempt))
            text_add(what, "%s; raise --mem",
                     killed ? ", for lack of memory" : " after an out-of-memory kill in its step");
        else if (killed && attempt->earlier_ooms < 0)
            text_add(what, ", perhaps for lack of memory");
    }
}

static struct last_words pick_words(const struct attempt *attempt,
                                    const struct tail tails[OUTPUT_STREAMS])
{
    struct attempt_texts *texts = attempt->texts;
    struct last_words words =
        symptom_pick_words(&texts->symptom, tails, texts->quoted, clock_now());

    words.log_folder = attempt->output->log_folder;
    return words;
}

static struct engine_exit describe_exit(struct attempt *attempt, int wait_status)
{
    struct tail tails[OUTPUT_STREAMS];
    struct symptom *symptom = &attempt->texts->symptom;
    struct text *what = &attempt->texts->what;
    struct engine_exit exit = {.code = child_exit_code(wait_status),
                               .signal = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0,
                               .late = attempt->ending.is_asked};

    *symptom = (struct symptom){.blame = BLAME_OWN, .onset = clock_now()};
    text_free(what);
    if (wait_status || attempt->was_stopped) {
        read_tails(attempt, tails, TAIL_TIMEOUT);
        *symptom = symptom_at_exit(tails, exit.code, clock_now());
    }
    exit.blame = assign_blame(attempt, wait_status, symptom);
    if (exit.blame == BLAME_DYING && attempt->raised_at)
        *symptom =
            symptom_while_alive(tails, runtime_dir_beat_at(attempt->runtime_dir), clock_now());
    exit.aborted = symptom->abort_code && !attempt->ending.is_asked;
    if (exit.aborted) {
        exit.code = symptom->abort_code;
        exit.signal = 0;
        text_add(what, "called MPI_Abort with %d", exit.code);
    } else {
        describe_end(attempt, wait_status, exit.blame, what);
    }
    /* The controller may yet find that a status of its own was no answer to the signal. */
    if (exit.blame < BLAME_TOLD ||
        (!attempt->ending.is_asked && exit.code && exit.code != 128 + SIGTERM))
        exit.words = pick_words(attempt, tails);
    exit.what = text_view(what);
    exit.age = clock_now() - symptom->onset;
    exit.has_words = exit.signal ? exit.signal == SIGABRT : symptom->raised;
    exit.unhandled = exit.signal && !ending_has_handler(&attempt->ending, exit.signal);
    exit.waited = symptom->waited;
    exit.of_command = symptom->of_command;
    exit.detail = symptom->detail;
    return exit;
}

static bool reap(struct attempt *attempt, struct engine_exit *exit)
{
    for (bool has_exited = false;;) {
        struct rusage usage;
        int wait_status;
        pid_t pid = wait4(-1, &wait_status, WNOHANG, &usage);
        if (pid <= 0) {
            attempt->has_children =
                pid == 0 && (attempt->engine || !attempt->standby->pid ||
                             signal_relay_has_descendants(attempt->ending.signals));
            return has_exited;
        }
        if (standby_note_exit(attempt->standby, pid, wait_status))
            continue;
        ending_note_exit(&attempt->ending, pid, pid == attempt->engine, wait_status);
        if (pid == attempt->engine) {
            attempt->engine = 0;
            has_exited = true;
            *exit = describe_exit(attempt, wait_status);
            exit->memory = (int64_t)usage.ru_maxrss * 1024;
        }
    }
}

bool attempt_advance(struct attempt *attempt, struct engine_exit *exit)
{
    bool has_exited = reap(attempt, exit);

    ending_advance(&attempt->ending, attempt->engine, attempt->has_children);
    return has_exited;
}

int64_t attempt_next_step(const struct attempt *attempt)
{
    return attempt->has_children ? ending_next_step(&attempt->ending) : NEVER;
}

bool attempt_is_slow_to_die(const struct attempt *attempt)
{
    return attempt->has_children && clock_now() - attempt->ending.killed_at >= SIGKILL_NOTICE;
}

bool attempt_is_over(const struct attempt *attempt)
{
    return attempt->ending.is_asked &&
           (!attempt->has_children || clock_now() - attempt->ending.killed_at >= SIGKILL_TIMEOUT);
}

static void set_stack(const struct attempt *attempt, const char *dump, struct liveness *liveness)
{
    struct attempt_texts *texts = attempt->texts;
    char folder[PATH_MAX];

    text_free(&texts->stack);
    text_free(&texts->inside);
    stacks_summarize(dump, getcwd(folder, sizeof(folder)), &texts->stack, &texts->inside);
    liveness->stack = texts->stack.data;
    liveness->inside = texts->inside.data;
}

static void keep_stacks(const struct attempt *attempt, const char *dump)
{
    struct error err;

    if (attempt->output->log_folder && *dump &&
        stacks_save(attempt->output->log_folder, dump, &err) < 0)
        strlist_add(&attempt->probes->warnings, "%s", err.text);
}

bool attempt_last_wait(struct attempt *attempt, struct liveness *liveness)
{
    const char *dump = probe_link_last_wait(attempt->probes, &liveness->snapshot);

    if (dump) {
        set_stack(attempt, dump, liveness);
        keep_stacks(attempt, dump);
    }
    return dump;
}

static void look_inside(struct attempt *attempt, bool is_glance, struct liveness *liveness)
{
    struct text offered = {0};

    if (liveness->waited && attempt_last_wait(attempt, liveness))
        return;
    const char *dump = probe_link_ask(attempt->probes, is_glance, &liveness->snapshot);
    if (!is_glance && !liveness->snapshot.entered)
        runtime_dir_fetch_stacks(attempt->runtime_dir, *dump ? probe_link_pid(attempt->probes) : 0,
                                 &offered);
    dump = offered.length ? offered.data : dump;
    set_stack(attempt, dump, liveness);
    if (!is_glance)
        keep_stacks(attempt, dump);
    text_free(&offered);
}

struct liveness attempt_liveness(struct attempt *attempt, bool examines, bool is_glance)
{
    struct attempt_texts *texts = attempt->texts;
    struct tail tails[OUTPUT_STREAMS];
    const struct symptom *symptom = &texts->symptom;

    texts->symptom = examine(attempt, tails);
    int64_t alive_at = later(later(attempt->alive_at, output_active_at(attempt->output)),
                             runtime_dir_beat_at(attempt->runtime_dir));
    struct liveness liveness = {
        .raised = raised_by_itself(symptom) ? later(clock_now() - symptom->onset, 1) : 0,
        .waited = symptom->waited,
        .timed_out = symptom->blame == BLAME_TIMEOUT,
        .detail = symptom->detail};
    if (examines && attempt->engine) {
        text_free(&texts->what);
        int count = 0;
        struct process *all = signal_relay_list_descendants(attempt->ending.signals, &count);
        child_describe_condition(attempt->engine, all, count, &texts->what);
        free(all);
        look_inside(attempt, is_glance, &liveness);
        liveness.condition = texts->what.data;
        liveness.words = pick_words(attempt, tails);
    }
    liveness.silent = clock_now() - alive_at;
    return liveness;
}
