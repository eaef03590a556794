#include "watch/attempt.h"

#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "util/json.h"
#include "util/number.h"
#include "util/process.h"

enum { KILL_INTERVAL = SECOND / 10, TAIL_PATIENCE = SECOND / 2 };

void attempt_reset(struct attempt *attempt)
{
    *attempt = (struct attempt){.tap = attempt->tap,
                                .mailbox = attempt->mailbox,
                                .output = attempt->output,
                                .alive_at = clock_now(),
                                .term_at = NEVER,
                                .kill_at = NEVER,
                                .stuck_at = NEVER};
    sigemptyset(&attempt->delivered);
    mailbox_reset(attempt->mailbox);
}

int attempt_start(struct attempt *attempt, const struct program *program,
                  const struct inherited *inherited, struct error *err)
{
    const int *ends = attempt->output->engine_fds;
    pid_t pid =
        child_start(program, (int[]){-1, ends[OUTPUT_STDOUT], ends[OUTPUT_STDERR]}, inherited, err);

    (void)tap_note_child(attempt->tap);
    output_release_engine_ends(attempt->output);
    attempt->engine = pid < 0 ? 0 : pid;
    attempt->has_children = pid > 0;
    return pid < 0 ? -1 : 0;
}

void attempt_deliver_once(struct attempt *attempt, int number)
{
    if (sigismember(&attempt->delivered, number) || !attempt->engine)
        return;
    sigaddset(&attempt->delivered, number);
    /* INT as from a terminal, since a shell that gets it waits for its child to die of it. */
    if (number == SIGINT)
        tap_signal_descendants(attempt->tap, number);
    else
        (void)kill(attempt->engine, number);
}

static struct symptom read_symptom(struct attempt *attempt, struct tail *tail, int64_t patience)
{
    stream_copy_tail(&attempt->output->streams[OUTPUT_STDERR], tail, clock_now() + patience);
    mailbox_read_error(attempt->mailbox, tail);
    return tail_read_symptom(tail, clock_now());
}

void attempt_end(struct attempt *attempt, int64_t grace)
{
    struct process process;
    struct tail tail;

    if (attempt->ending)
        return;
    attempt->ending = true;
    attempt->term_at = clock_now();
    if (attempt->engine && !attempt->told) {
        const struct symptom symptom = read_symptom(attempt, &tail, TAIL_PATIENCE / 10);
        attempt->was_failing = symptom.raised && symptom.blame != BLAME_PEER;
        attempt->was_stopped = process_find(attempt->engine, &process) && process.state == 'T';
    }
    attempt->told = true;
    /* Its own status is worth more than a prompt TERM. */
    if (attempt->was_failing && !attempt->was_stopped)
        attempt->term_at += DYING_PATIENCE;
    attempt->kill_at = earlier(attempt->kill_at, attempt->term_at + grace);
}

static enum blame assign_blame(const struct attempt *attempt, int wait_status,
                               const struct symptom *symptom, struct text *what)
{
    int number = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
    bool by_watcher = sigismember(&attempt->delivered, SIGTERM) || attempt->stuck_at != NEVER;

    if (attempt->was_stopped || (attempt->was_failing && by_watcher && wait_status)) {
        text_add(what, attempt->was_stopped ? "was stopped" : "raised an exception, and hung on");
        return BLAME_DYING;
    }
    child_describe_end(wait_status, what);
    if (number == SIGKILL)
        text_add(what, ", perhaps for lack of memory");
    if (attempt->told && (by_watcher || !attempt->ending))
        return BLAME_TOLD;
    if (wait_status == 0)
        return BLAME_NONE;
    /* A C++ program aborts of an exception. Other signals have nothing to do with its words. */
    return number && number != SIGABRT ? BLAME_OWN : symptom->blame;
}

static json_t *describe_exit(struct attempt *attempt, int wait_status, const struct rusage *usage)
{
    struct tail tail = {.length = 0};
    struct symptom symptom = {.blame = BLAME_OWN, .onset = clock_now()};
    struct text what = {0};
    char last_words[TAIL_TEXT_MAX];

    if (wait_status || attempt->was_stopped)
        symptom = read_symptom(attempt, &tail, TAIL_PATIENCE);
    enum blame blame = assign_blame(attempt, wait_status, &symptom, &what);
    int number = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
    tail_show(&tail, last_words);
    json_t *exit =
        json_pack("{sbsbsisisisIsIssss}", "has_words", number ? number == SIGABRT : symptom.raised,
                  "late", attempt->ending, "blame", blame, "code", child_exit_code(wait_status),
                  "signal", number, "memory", (json_int_t)usage->ru_maxrss * 1024, "age",
                  (json_int_t)(clock_now() - symptom.onset), "tail",
                  blame < BLAME_TOLD ? last_words : "", "what", text_view(&what));
    text_free(&what);
    /* null, unlike NULL, still counts as an end. */
    return exit ? exit : json_null();
}

static json_t *reap(struct attempt *attempt)
{
    json_t *exit = NULL;

    for (;;) {
        struct rusage usage;
        int wait_status;
        pid_t pid = wait4(-1, &wait_status, WNOHANG, &usage);
        if (pid <= 0) {
            attempt->has_children = pid == 0;
            return exit;
        }
        if (pid == attempt->engine) {
            attempt->engine = 0;
            exit = describe_exit(attempt, wait_status, &usage);
        }
    }
}

json_t *attempt_advance(struct attempt *attempt)
{
    json_t *exit = reap(attempt);
    int64_t now = clock_now();

    /* The engine alone, so that a checkpoint on the way out still has its loader workers. */
    if (now >= attempt->term_at && attempt->engine) {
        attempt_deliver_once(attempt, SIGTERM);
        (void)kill(attempt->engine, SIGCONT);
    }
    if (now >= attempt->term_at)
        attempt->term_at = NEVER;
    if (attempt->ending && !attempt->engine && attempt->has_children && !attempt->orphans_told) {
        attempt->orphans_told = true;
        tap_signal_descendants(attempt->tap, SIGTERM);
        tap_signal_descendants(attempt->tap, SIGCONT);
    }
    if (now >= attempt->kill_at) {
        attempt->had_to_kill |= attempt->engine != 0;
        attempt->stuck_at = earlier(attempt->stuck_at, now + SIGKILL_PATIENCE);
        attempt->kill_at =
            attempt->has_children && now < attempt->stuck_at ? now + KILL_INTERVAL : NEVER;
        if (attempt->has_children)
            tap_signal_descendants(attempt->tap, SIGKILL);
    }
    return exit;
}

int64_t attempt_next_step(const struct attempt *attempt)
{
    return attempt->has_children ? earlier(attempt->term_at, attempt->kill_at) : NEVER;
}

bool attempt_is_over(const struct attempt *attempt)
{
    return attempt->ending && (!attempt->has_children || clock_now() >= attempt->stuck_at);
}

json_t *attempt_take_pulse(struct attempt *attempt, const json_t *probe)
{
    int64_t alive_at = later(later(attempt->alive_at, output_active_at(attempt->output)),
                             mailbox_beat_at(attempt->mailbox));
    struct text condition = {0}, stack = {0};

    if (flag_in(probe, "examine") && attempt->engine) {
        child_describe_condition(attempt->engine, &condition);
        if (!condition.length)
            mailbox_fetch_stack(attempt->mailbox, &stack);
    }
    json_t *pulse =
        json_pack("{sOsIsoso}", "pulse", json_object_get(probe, "probe"), "silent",
                  (json_int_t)(clock_now() - alive_at), "condition",
                  string_of_any_bytes(condition.data), "stack", string_of_any_bytes(stack.data));
    text_free(&condition);
    text_free(&stack);
    return pulse;
}
