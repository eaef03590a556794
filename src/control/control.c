#include "control/control.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "control/verdict.h"
#include "engine/resume.h"
#include "keeper/finalize.h"
#include "report/report.h"
#include "util/json.h"
#include "util/log.h"
#include "util/number.h"
#include "util/signals.h"

enum {
    /* How long a doubtful failure waits for its cause to show. */
    GATHER_TIME = SECOND,
    /* Ranks that came to a collective this much later than the first time out that much later. */
    TIMEOUT_SPREAD = 4 * SECOND,
    /* Slurm kills the step a second after an MPI engine has crashed. */
    PROVISIONAL_DELAY = SECOND / 4,
    LIVENESS_TIMEOUT = 5 * SECOND,
    /* Beyond the grace. */
    CLEAR_TIMEOUT = DYING_TIMEOUT + SIGKILL_NOTICE + 15 * SECOND,
    NCCL_TIMEOUT = 2 * MINUTE,
    /* From the end of an MPI engine to the TERM with which Slurm ends its step, with room. */
    TERM_WINDOW = 5 * SECOND,
    WARNINGS_MAX = 100,
    /* A report lists all attempts, so the pause between two grows by this with each. */
    REPORT_PAUSE = 1,
};

enum phase { PHASE_RUNNING, PHASE_ENDING, PHASE_RESTARTING, PHASE_DONE };

/* What is to happen next, unless something else happens first. */
enum timer {
    TIMER_END,
    TIMER_PROVISIONAL,
    TIMER_PROBE,
    TIMER_LIVENESS,
    TIMER_CLEAR,
    TIMER_NCCL,
    TIMERS
};

struct control {
    struct control_rules rules;
    struct job_state job_state;
    json_t *rows;
    int *first_on_node; /* a rank, or -1; there are no more nodes than ranks */
    char *report;
    char *resume_pattern;
    bool report_is_stale;
    int64_t report_not_before;
    enum phase phase;
    int64_t ending_since;
    int64_t signalled_at;
    int64_t timers[TIMERS];
    json_t *warnings_said;

    int probe_serial;
    bool examining;
    bool saw_timeout; /* the ranks have been given TIMEOUT_SPREAD */
    int answers;
    int64_t probed_at;
    int64_t last_life;
};

static void send_all(const struct control *control, json_t *message)
{
    control->rules.send_all(control->rules.context, message);
}

static int count_unfinished(const struct job_state *job)
{
    return job->at_stage[RANK_STARTING] + job->at_stage[RANK_RUNNING];
}

static void move_rank(struct job_state *job, struct rank_record *record, enum rank_stage stage)
{
    job->at_stage[record->stage]--;
    job->at_stage[stage]++;
    record->stage = stage;
}

static void enter(struct control *control, enum phase phase)
{
    control->phase = phase;
    for (int timer = 0; timer < TIMERS; timer++)
        control->timers[timer] = NEVER;
}

static void begin_attempt(struct control *control)
{
    struct job_state *job = &control->job_state;

    enter(control, PHASE_RUNNING);
    memset(job->at_stage, 0, sizeof(job->at_stage));
    job->at_stage[RANK_STARTING] = job->size;
    for (struct rank_record *record = job->ranks; record < job->ranks + job->size; record++) {
        json_decref(record->liveness);
        json_decref(record->detail);
        *record = (struct rank_record){
            .row = record->row, .next_on_node = record->next_on_node, .blame = BLAME_TOLD};
    }
    job->attempt_started = clock_wall();
    job->first.rank = -1;
    job->over = job->will_restart = false;
    control->examining = control->saw_timeout = false;
}

static int read_rows(struct control *control, struct error *err)
{
    struct job_state *job = &control->job_state;
    size_t size = json_array_size(control->rows);

    job->ranks = calloc(size + 1, sizeof(*job->ranks));
    control->first_on_node = calloc(size + 1, sizeof(*control->first_on_node));
    if (!job->ranks || !control->first_on_node)
        return fail_no_memory(err);
    for (job->size = 0; (size_t)job->size < size; job->size++) {
        const json_t *row = json_array_get(control->rows, (size_t)job->size);
        size_t rank = (size_t)number_in(row, "rank");
        if (rank >= size || job->ranks[rank].row || (size_t)number_in(row, "node_rank") >= size ||
            !string_in(row, "host"))
            return fail(err, "the ranks do not add up to a job; use one rankup on all nodes");
        job->ranks[rank].row = row;
        control->first_on_node[rank] = -1;
    }
    for (int rank = job->size; rank-- > 0;) {
        int *first = &control->first_on_node[int_in(job->ranks[rank].row, "node_rank")];
        job->ranks[rank].next_on_node = *first;
        *first = rank;
    }
    return 0;
}

struct control *control_open(const struct control_rules *rules, const json_t *job, json_t *rows,
                             struct error *err)
{
    struct control *control = allocated(calloc(1, sizeof(*control)), err);

    if (!control)
        return NULL;
    struct job_state *job = &control->job_state;
    control->rules = *rules;
    control->rows = json_incref(rows);
    control->warnings_said = json_object();
    *job_state = (struct job_state){.ids = {string_in(job, "job"), string_in(job, "step"),
                                            string_in(job, "run_id"), string_in(job, "array_job"),
                                            string_in(job, "array_task")},
                                    .aside.failure.rank = -1,
                                    .earlier_attempts = json_array()};
    int result = control->warnings_said && job->earlier_attempts ? read_rows(control, err)
                                                                 : fail_no_memory(err);
    if (result < 0 || any_bytes_of_hex(json_object_get(job, "report"), &control->report, err) < 0 ||
        any_bytes_of_hex(json_object_get(job, "resume"), &job->resume, err) < 0 ||
        any_bytes_of_hex(json_object_get(job, "resume_pattern"), &control->resume_pattern, err) <
            0) {
        control_close(control);
        return NULL;
    }
    begin_attempt(control);
    return control;
}

void control_close(struct control *control)
{
    if (!control)
        return;
    for (int rank = 0; rank < control->job_state.size; rank++) {
        json_decref(control->job_state.ranks[rank].liveness);
        json_decref(control->job_state.ranks[rank].detail);
    }
    free(control->job_state.ranks);
    free(control->job_state.resume);
    json_decref(control->job_state.earlier_attempts);
    json_decref(control->rows);
    json_decref(control->warnings_said);
    free(control->first_on_node);
    free(control->report);
    free(control->resume_pattern);
    free(control);
}

/* Whether the failure so far is that of a rank which waited for another, or lost it. */
static bool is_of_waiting(const struct job_state *job)
{
    return job->first.rank >= 0 && job->first.blame >= BLAME_TIMEOUT;
}

static void end_ranks(struct control *control, int64_t now)
{
    struct job_state *job = &control->job_state;
    struct failure cause;

    if (control->phase != PHASE_RUNNING)
        return;
    if (is_of_waiting(job) && verdict_has_timeout(job) && verdict_diagnose_timeout(job, &cause))
        job->first = cause;
    enter(control, PHASE_ENDING);
    control->ending_since = now;
    control->timers[TIMER_CLEAR] = now + control->rules.grace + CLEAR_TIMEOUT;
    if (job->first.rank >= 0) {
        control->timers[TIMER_PROVISIONAL] = now + PROVISIONAL_DELAY;
        control->report_is_stale = true;
    }
    send_all(control, json_pack("{sb}", "end", true));
}

/* Slurm may signal an engine before its watcher, and a handler may exit at once with any status. */
static bool may_be_of_signal(const struct failure *failure)
{
    return failure->rank < 0 || verdict_is_doubtful(failure) ||
           (failure->blame == BLAME_OWN && !failure->signal && !failure->has_words &&
            !failure->aborted && strcmp(failure->reason, "engine") == 0);
}

/* Keeps the likeliest of the failures around a signal from outside. */
static void set_aside(struct control *control, const struct failure *failure, bool is_sure,
                      int64_t now)
{
    struct set_aside *aside = &control->job_state.aside;

    if (failure->rank < 0 || (!is_sure && verdict_is_doubtful(failure)))
        return;
    aside->doubtful += !is_sure;
    if (!control->job_state.outside_signal || now - control->signalled_at <= TERM_WINDOW) {
        if (aside->failure.rank < 0 || is_sure > aside->is_sure)
            *aside = (struct set_aside){*failure, now, is_sure, aside->doubtful};
    }
}

static void consider(struct control *control, const struct failure *failure, int64_t now)
{
    struct job_state *job = &control->job_state;
    bool is_first = job->first.rank < 0;

    /* After a signal from outside, an end is no failure. */
    if (job->outside_signal && is_first) {
        set_aside(control, failure, failure->aborted, now);
        return;
    }
    if (!verdict_outranks(failure, &job->first))
        return;
    job->first = *failure;
    control->report_is_stale |= is_first;
    if (control->phase != PHASE_RUNNING) {
        if (is_first)
            control->timers[TIMER_PROVISIONAL] = now + PROVISIONAL_DELAY;
    } else if (!verdict_is_doubtful(failure) && !failure->of_command) {
        end_ranks(control, now);
    } else if (is_first) {
        /* This ends the search for a hang. */
        enter(control, PHASE_RUNNING);
        control->timers[TIMER_END] = now + GATHER_TIME;
    }
}

static void note_symptom(struct rank_record *record, const json_t *symptom, bool timed_out)
{
    json_decref(record->detail);
    record->detail = json_incref(json_object_get(symptom, "detail"));
    record->waited = flag_in(symptom, "waited");
    record->timed_out = timed_out;
}

static void handle_exit(struct control *control, int rank, const json_t *exit, int64_t now)
{
    struct job_state *job = &control->job_state;
    struct rank_record *record = &job->ranks[rank];
    const char *what = string_in(exit, "what");
    json_int_t blame = number_in(exit, "blame");

    move_rank(job, record, RANK_EXITED);
    record->blame = blame >= 0 && blame <= BLAME_NONE ? (enum blame)blame : BLAME_OWN;
    if (record->blame != BLAME_TOLD)
        note_symptom(record, exit, record->blame == BLAME_TIMEOUT);
    record->exit_code = (int)(number_in(exit, "code") & 0xff);
    record->signal = (int)(number_in(exit, "signal") & 0x7f);
    record->peak_memory = number_in(exit, "memory");
    record->ended = clock_wall();
    bool answers_signal = record->blame == BLAME_TOLD && job->outside_signal &&
                          job->first.rank < 0 && json_is_object(json_object_get(exit, "words"));
    if (record->blame >= BLAME_TOLD && !answers_signal)
        return;
    bool unstarted = record->blame == BLAME_UNSTARTED;
    struct failure failure = {.rank = rank,
                              .blame = !answers_signal           ? record->blame
                                       : flag_in(exit, "waited") ? BLAME_PEER
                                                                 : BLAME_OWN,
                              .aborted = flag_in(exit, "aborted"),
                              .onset = now - earlier(later(number_in(exit, "age"), 0), HOUR),
                              .reason = unstarted ? "startup" : "engine",
                              .exit_code = record->exit_code,
                              .signal = record->signal,
                              .has_words = flag_in(exit, "has_words"),
                              .of_command =
                                  record->blame == BLAME_OWN && flag_in(exit, "of_command")};
    /* Its traceback may be one that it had handled, which says nothing against another's crash. */
    if (flag_in(exit, "late") && job->first.rank >= 0 && !job->first.has_words)
        failure.onset = now;
    /* The watcher's own TERM is not the rank's failure, and Python ends with 1 after a traceback.
     */
    if (record->blame == BLAME_DYING || !failure.exit_code) {
        failure.exit_code = 1;
        failure.signal = 0;
    }
    job->beyond_restart |= unstarted;
    (void)format_into(failure.text, sizeof(failure.text), "rank %d on %s %s", rank,
                      string_in(record->row, "host"), what ? what : "failed");
    verdict_unpack_words(json_object_get(exit, "words"), &failure.words);
    consider(control, &failure, now);
}

static void warn_once(struct control *control, int rank, const char *text)
{
    if (json_object_get(control->warnings_said, text) ||
        json_object_size(control->warnings_said) == WARNINGS_MAX)
        return;
    /* Without memory, it is said again. */
    (void)json_object_set_new(control->warnings_said, text, json_true());
    log_message("warning: rank %d on %s: %s", rank,
                string_in(control->job_state.ranks[rank].row, "host"), text);
}

/* what follows "rank 3 on n2". */
static void lose_rank(struct control *control, int rank, int exit_code, const char *what,
                      int64_t now)
{
    struct job_state *job = &control->job_state;
    struct rank_record *record = &job->ranks[rank];
    struct failure failure = {.rank = rank,
                              .blame = BLAME_OWN,
                              .onset = now,
                              .reason = "node_lost",
                              .exit_code = exit_code};

    if (record->lost || control->phase == PHASE_DONE)
        return;
    record->lost = job->beyond_restart = true;
    job->lost++;
    move_rank(job, record, RANK_CLEAR);
    if (record->blame == BLAME_NONE) {
        (void)format_into(failure.text, sizeof(failure.text),
                          "the job goes on, but cannot be restarted in place: this rank of %s had "
                          "ended with 0, and then %s",
                          string_in(record->row, "host"), what);
        warn_once(control, rank, failure.text);
        return;
    }
    (void)format_into(failure.text, sizeof(failure.text), "rank %d on %s %s", rank,
                      string_in(record->row, "host"), what);
    consider(control, &failure, now);
}

void control_lose_node(struct control *control, int node, const char *why, int64_t now)
{
    char what[512];

    (void)format_into(what, sizeof(what),
                      "was lost with its node or the node's keeper (%s); check the node's network "
                      "and kernel log",
                      why);
    int rank = node >= 0 && node < control->job_state.size ? control->first_on_node[node] : -1;
    for (; rank >= 0; rank = control->job_state.ranks[rank].next_on_node)
        lose_rank(control, rank, STATUS_DEADLINE, what, now);
}

static void handle_outside(struct control *control, int number, int64_t now)
{
    const struct watch_options *options = control->rules.options;
    struct job_state *job = &control->job_state;
    bool warns = number == options->requeue_signal;

    /* The job has finished, and not because the engines had the signal a moment sooner. */
    if (control->phase == PHASE_ENDING && job->first.rank < 0 && !job->outside_signal &&
        now - control->ending_since > GATHER_TIME)
        return;
    /* Only a request to end comes on top of a warning. */
    if (job->outside_signal && (warns || !job->warned))
        return;
    if (now - job->aside.at > TERM_WINDOW)
        job->aside.failure.rank = -1;
    control->signalled_at = now;
    job->outside_signal = number;
    job->warned = warns;
    control->report_is_stale = true;
    if (control->phase == PHASE_ENDING && now - control->ending_since <= GATHER_TIME &&
        may_be_of_signal(&job->first)) {
        set_aside(control, &job->first, false, now);
        job->first.rank = -1;
        control->timers[TIMER_PROVISIONAL] = NEVER;
    }
    if (control->phase != PHASE_RUNNING)
        return;
    set_aside(control, &job->first, !may_be_of_signal(&job->first), now);
    job->first.rank = -1;
    enter(control, PHASE_RUNNING);
    control->timers[TIMER_END] =
        now + (warns ? watch_checkpoint_timeout(options)
                     : watch_cancel_timeout(options, control->rules.grace));
    send_all(control, json_pack("{si}", "pass_on", number));
    if (warns)
        log_message("warned by %s; the ranks have %s to end (--checkpoint-timeout)",
                    signal_name(number).text,
                    format_duration(watch_checkpoint_timeout(options)).text);
}

static void handle_liveness(struct control *control, struct rank_record *record,
                            const json_t *liveness, int64_t now)
{
    if (number_in(liveness, "pulse") != control->probe_serial || record->liveness ||
        control->timers[TIMER_LIVENESS] == NEVER)
        return;
    record->liveness = json_incref((json_t *)liveness);
    if (record->stage < RANK_EXITED)
        note_symptom(record, liveness, flag_in(liveness, "timed_out"));
    control->last_life = later(control->last_life, now - later(number_in(liveness, "silent"), 0));
    if (++control->answers == control->job_state.size - control->job_state.lost)
        control->timers[TIMER_LIVENESS] = now;
}

void control_handle(struct control *control, const json_t *message, int64_t now)
{
    struct job_state *job = &control->job_state;
    json_int_t rank = number_in(message, "rank");

    if (rank < 0 || rank >= job->size || job->ranks[rank].lost || control->phase == PHASE_DONE)
        return;
    struct rank_record *record = &job->ranks[rank];
    if (json_object_get(message, "started") && record->stage == RANK_STARTING) {
        move_rank(job, record, RANK_RUNNING);
        record->pid = (int)number_in(message, "started");
        record->started = clock_wall();
        control->last_life = now;
        control->report_is_stale |= job->at_stage[RANK_STARTING] == 0;
        if (control->rules.options->hang_timeout && control->phase == PHASE_RUNNING &&
            !job->outside_signal && job->first.rank < 0 && control->timers[TIMER_LIVENESS] == NEVER)
            control->timers[TIMER_PROBE] = now + control->rules.options->hang_timeout;
    } else if (json_object_get(message, "exited") && record->stage < RANK_EXITED) {
        handle_exit(control, (int)rank, json_object_get(message, "exited"), now);
    } else if (json_object_get(message, "clear")) {
        move_rank(job, record, RANK_CLEAR);
        job->beyond_restart |= flag_in(message, "clear");
    } else if (json_object_get(message, "slow_to_die") && control->phase == PHASE_ENDING) {
        control->timers[TIMER_CLEAR] = now + SIGKILL_TIMEOUT + CLEAR_TIMEOUT;
        warn_once(control, (int)rank,
                  "a process is still there 10s after SIGKILL, perhaps freeing memory; it gets 1m");
    } else if (number_in(message, "outside") > 0) {
        handle_outside(control, (int)(number_in(message, "outside") & 0x7f), now);
    } else if (json_object_get(message, "pulse")) {
        handle_liveness(control, record, message, now);
    } else if (string_in(message, "warning")) {
        warn_once(control, (int)rank, string_in(message, "warning"));
    } else if (json_object_get(message, "lost")) {
        lose_rank(control, (int)rank, 128 + SIGKILL,
                  "was lost: its watcher, the rankup process, was killed; look for an "
                  "out-of-memory kill",
                  now);
    }
}

/* Asks the watchers how long they have heard nothing, so that none has to report while all is well.
 */
static void probe(struct control *control, bool examine, int64_t now)
{
    for (int rank = 0; rank < control->job_state.size; rank++) {
        json_decref(control->job_state.ranks[rank].liveness);
        control->job_state.ranks[rank].liveness = NULL;
    }
    control->answers = 0;
    control->probed_at = now;
    control->examining = examine;
    control->timers[TIMER_LIVENESS] = now + LIVENESS_TIMEOUT;
    send_all(control, json_pack("{sisb}", "probe", ++control->probe_serial, "examine", examine));
}

static void log_stacks(const struct job_state *job)
{
    struct strlist stacks = {0};

    verdict_list_stacks(job, &stacks);
    for (size_t i = 0; i < stacks.count; i++)
        log_message("%s", stacks.items[i]);
    strlist_free(&stacks);
}

/* A rank that has timed out breaks its peers' connections, so they may be the first to end. */
static void look_for_timeout(struct control *control, int64_t now)
{
    probe(control, control->saw_timeout, now);
    if (!control->saw_timeout)
        control->timers[TIMER_LIVENESS] = now + GATHER_TIME;
}

static void read_waits(struct control *control, int64_t now)
{
    if (!control->saw_timeout && verdict_has_timeout(&control->job_state)) {
        control->saw_timeout = true;
        control->timers[TIMER_END] = now + TIMEOUT_SPREAD;
        return;
    }
    log_stacks(&control->job_state);
    end_ranks(control, now);
}

static void read_silence(struct control *control, int64_t now)
{
    int64_t timeout = control->rules.options->hang_timeout;
    struct failure hang;

    /* Not one watcher runs, so the job is suspended. */
    if (control->answers == 0)
        control->last_life = now;
    /* Silence counts up to the probe, or the wait for a missing liveness answer would add to it. */
    if (control->last_life + timeout > control->probed_at) {
        control->timers[TIMER_PROBE] = control->last_life + timeout;
    } else if (!control->examining) {
        probe(control, true, now);
    } else {
        log_stacks(&control->job_state);
        verdict_diagnose_hang(&control->job_state, timeout, &hang);
        hang.onset = now;
        consider(control, &hang, now);
    }
}

static void give_up_on_ranks(struct control *control, int64_t now)
{
    for (int rank = 0; rank < control->job_state.size; rank++) {
        if (control->job_state.ranks[rank].stage != RANK_CLEAR)
            lose_rank(control, rank, STATUS_DEADLINE,
                      "was lost: its node does not answer; check the node's network and kernel log",
                      now);
    }
}

static void fire(struct control *control, enum timer timer, int64_t now)
{
    const struct job_state *job = &control->job_state;

    control->timers[timer] = NEVER;
    switch (timer) {
    case TIMER_END:
        if (job->warned)
            log_message("%d rank%s did not end in time (--checkpoint-timeout)",
                        count_unfinished(job), plural(count_unfinished(job)));
        if (is_of_waiting(job))
            look_for_timeout(control, now);
        else
            end_ranks(control, now);
        break;
    case TIMER_PROVISIONAL:
        finalize_log_provisional(job);
        break;
    case TIMER_PROBE:
        probe(control, false, now);
        break;
    case TIMER_LIVENESS:
        if (job->first.rank >= 0)
            read_waits(control, now);
        else
            read_silence(control, now);
        break;
    case TIMER_CLEAR:
        give_up_on_ranks(control, now);
        break;
    default:
        control_restart(control, NULL, now);
    }
}

static bool may_restart(const struct control *control)
{
    const struct job_state *job = &control->job_state;

    return job->first.rank >= 0 && !job->beyond_restart && !verdict_is_hopeless(job) &&
           job->attempt < control->rules.options->restarts;
}

/* Files the attempt among the earlier ones. */
static void next_attempt(struct control *control, int64_t now)
{
    struct job_state *job = &control->job_state;

    job->aside = (struct set_aside){job->first, now, .is_sure = true};
    /* Without memory, the report lacks it. */
    (void)json_array_append_new(job->earlier_attempts, report_of_attempt(job));
    job->attempt++;
    begin_attempt(control);
}

static void conclude(struct control *control)
{
    struct job_state *job = &control->job_state;
    bool would_restart = job->outside_signal && may_restart(control);

    if (would_restart)
        job->aside = (struct set_aside){job->first, .is_sure = true};
    if ((would_restart || job->first.rank < 0) && finalize_failure_stands(job)) {
        job->first = job->aside.failure;
        job->beyond_restart = true;
        log_message("a TERM came with the failure, as when Slurm ends the step of an MPI program");
    } else if (would_restart) {
        /* A job that would have gone on has not failed: the signal ends it. */
        finalize_log_failure(job, control->rules.options->restarts);
        job->first.rank = -1;
    }
    enter(control, PHASE_DONE);
    job->over = true;
    job->will_restart = false;
    finalize_close(job, control->report, control->rules.options->restarts);
    int ending_signal = verdict_status(job) == JOB_CANCELLED ? job->outside_signal : 0;
    send_all(control, json_pack("{sisi}", "done", verdict_exit_code(job), "signal", ending_signal));
}

void control_tick(struct control *control, int64_t now)
{
    struct job_state *job = &control->job_state;

    /* A signal that has killed all engines may be about to reach the watchers too. */
    if (count_unfinished(job) == 0 && !(job->first.rank >= 0 && job->first.blame == BLAME_OWN &&
                                        verdict_is_doubtful(&job->first)))
        end_ranks(control, now);
    for (int timer = 0; timer < TIMERS; timer++) {
        if (now >= control->timers[timer])
            fire(control, timer, now);
    }
    if (control->phase == PHASE_DONE)
        return;
    job->will_restart = may_restart(control) && !job->outside_signal;
    bool all_clear = control->phase != PHASE_RUNNING && job->at_stage[RANK_CLEAR] == job->size;
    if (all_clear && !job->will_restart) {
        conclude(control);
    } else if (all_clear && control->phase == PHASE_ENDING) {
        enter(control, PHASE_RESTARTING);
        control->timers[TIMER_NCCL] = now + NCCL_TIMEOUT;
        job->over = true;
    } else if (control->report_is_stale && now >= control->report_not_before) {
        control->report_is_stale = false;
        control->report_not_before = now + (int64_t)job->attempt * REPORT_PAUSE;
        finalize_write_report(job, control->report);
    }
}

int64_t control_next_tick(const struct control *control)
{
    bool has_news = control->report_is_stale && control->phase != PHASE_DONE;
    int64_t next = has_news ? control->report_not_before : NEVER;

    for (int timer = 0; timer < TIMERS; timer++)
        next = earlier(next, control->timers[timer]);
    return next;
}

bool control_wants_restart(const struct control *control)
{
    return control->phase == PHASE_RESTARTING;
}

bool control_is_done(const struct control *control)
{
    return control->phase == PHASE_DONE;
}

void control_restart(struct control *control, json_t *nccl, int64_t now)
{
    struct job_state *job = &control->job_state;
    const char *problem = nccl ? string_in(nccl, "problem") : "libnccl does not load in time";
    char *resume = NULL;
    struct error err;

    if (control->resume_pattern &&
        resume_pick(control->resume_pattern, control->rules.resume_marker, &resume, &err) < 0) {
        log_message("cannot restart the job: %s", err.text);
        conclude(control);
        return;
    }
    finalize_log_failure(job, control->rules.options->restarts);
    next_attempt(control, now);
    free(job->resume);
    job->resume = resume;
    log_message("restarting (%d of %d)%s%s", job->attempt, control->rules.options->restarts,
                resume ? " from " : "", resume ? resume : "");
    if (control->resume_pattern && !resume)
        log_message(
            "warning: nothing matches --resume %s, so the job starts from the beginning; check "
            "the pattern, and save checkpoints sooner",
            control->resume_pattern);
    if (problem)
        log_message("warning: this attempt gets no NCCL id: %s", problem);
    send_all(control, json_pack("{sisO?so}", "restart", job->attempt, "nccl", nccl, "resume",
                                hex_of_any_bytes(resume)));
}
