#include "control/referee.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "control/verdict.h"
#include "engine/resume.h"
#include "keeper/closing.h"
#include "report/report.h"
#include "util/json.h"
#include "util/number.h"
#include "util/say.h"
#include "util/signals.h"

enum {
    /* How long a doubtful failure waits for its cause to show. */
    GATHER_TIME = SECOND,
    /* Ranks that came to a collective this much later than the first time out that much later. */
    TIMEOUT_SPREAD = 4 * SECOND,
    /* Slurm kills the step a second after an MPI engine has crashed. */
    PROVISIONAL_DELAY = SECOND / 4,
    PULSE_PATIENCE = 5 * SECOND,
    /* Beyond the grace. */
    CLEAR_PATIENCE = DYING_PATIENCE + SIGKILL_NOTICE + 15 * SECOND,
    NCCL_PATIENCE = 2 * MINUTE,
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
    TIMER_PULSES,
    TIMER_CLEAR,
    TIMER_NCCL,
    TIMERS
};

struct referee {
    struct referee_rules rules;
    struct ledger ledger;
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
    int pulses;
    int64_t probed_at;
    int64_t last_life;
};

static void tell_all(const struct referee *referee, json_t *message)
{
    referee->rules.tell_all(referee->rules.context, message);
}

static int count_unfinished(const struct ledger *ledger)
{
    return ledger->at_stage[RANK_STARTING] + ledger->at_stage[RANK_RUNNING];
}

static void move_rank(struct ledger *ledger, struct rank_record *record, enum rank_stage stage)
{
    ledger->at_stage[record->stage]--;
    ledger->at_stage[stage]++;
    record->stage = stage;
}

static void enter(struct referee *referee, enum phase phase)
{
    referee->phase = phase;
    for (int timer = 0; timer < TIMERS; timer++)
        referee->timers[timer] = NEVER;
}

static void begin_attempt(struct referee *referee)
{
    struct ledger *ledger = &referee->ledger;

    enter(referee, PHASE_RUNNING);
    memset(ledger->at_stage, 0, sizeof(ledger->at_stage));
    ledger->at_stage[RANK_STARTING] = ledger->size;
    for (struct rank_record *record = ledger->ranks; record < ledger->ranks + ledger->size;
         record++) {
        json_decref(record->pulse);
        json_decref(record->detail);
        *record = (struct rank_record){
            .row = record->row, .next_on_node = record->next_on_node, .blame = BLAME_TOLD};
    }
    ledger->attempt_started = clock_wall();
    ledger->first.rank = -1;
    ledger->over = ledger->will_restart = false;
    referee->examining = referee->saw_timeout = false;
}

static int read_rows(struct referee *referee, struct error *err)
{
    struct ledger *ledger = &referee->ledger;
    size_t size = json_array_size(referee->rows);

    ledger->ranks = calloc(size + 1, sizeof(*ledger->ranks));
    referee->first_on_node = calloc(size + 1, sizeof(*referee->first_on_node));
    if (!ledger->ranks || !referee->first_on_node)
        return fail_no_memory(err);
    for (ledger->size = 0; (size_t)ledger->size < size; ledger->size++) {
        const json_t *row = json_array_get(referee->rows, (size_t)ledger->size);
        size_t rank = (size_t)number_in(row, "rank");
        if (rank >= size || ledger->ranks[rank].row ||
            (size_t)number_in(row, "node_rank") >= size || !string_in(row, "host"))
            return fail(err, "the ranks do not add up to a job; use one rankup on all nodes");
        ledger->ranks[rank].row = row;
        referee->first_on_node[rank] = -1;
    }
    for (int rank = ledger->size; rank-- > 0;) {
        int *first = &referee->first_on_node[int_in(ledger->ranks[rank].row, "node_rank")];
        ledger->ranks[rank].next_on_node = *first;
        *first = rank;
    }
    return 0;
}

struct referee *referee_open(const struct referee_rules *rules, const json_t *job, json_t *rows,
                             struct error *err)
{
    struct referee *referee = allocated(calloc(1, sizeof(*referee)), err);

    if (!referee)
        return NULL;
    struct ledger *ledger = &referee->ledger;
    referee->rules = *rules;
    referee->rows = json_incref(rows);
    referee->warnings_said = json_object();
    *ledger = (struct ledger){.ids = {string_in(job, "job"), string_in(job, "step"),
                                      string_in(job, "run_id"), string_in(job, "array_job"),
                                      string_in(job, "array_task")},
                              .aside.failure.rank = -1,
                              .earlier_attempts = json_array()};
    int result = referee->warnings_said && ledger->earlier_attempts ? read_rows(referee, err)
                                                                    : fail_no_memory(err);
    if (result < 0 || any_bytes_of_hex(json_object_get(job, "report"), &referee->report, err) < 0 ||
        any_bytes_of_hex(json_object_get(job, "resume"), &ledger->resume, err) < 0 ||
        any_bytes_of_hex(json_object_get(job, "resume_pattern"), &referee->resume_pattern, err) <
            0) {
        referee_close(referee);
        return NULL;
    }
    begin_attempt(referee);
    return referee;
}

void referee_close(struct referee *referee)
{
    if (!referee)
        return;
    for (int rank = 0; rank < referee->ledger.size; rank++) {
        json_decref(referee->ledger.ranks[rank].pulse);
        json_decref(referee->ledger.ranks[rank].detail);
    }
    free(referee->ledger.ranks);
    free(referee->ledger.resume);
    json_decref(referee->ledger.earlier_attempts);
    json_decref(referee->rows);
    json_decref(referee->warnings_said);
    free(referee->first_on_node);
    free(referee->report);
    free(referee->resume_pattern);
    free(referee);
}

/* Whether the failure so far is that of a rank which waited for another, or lost it. */
static bool is_of_waiting(const struct ledger *ledger)
{
    return ledger->first.rank >= 0 && ledger->first.blame >= BLAME_TIMEOUT;
}

static void end_ranks(struct referee *referee, int64_t now)
{
    struct ledger *ledger = &referee->ledger;
    struct failure cause;

    if (referee->phase != PHASE_RUNNING)
        return;
    if (is_of_waiting(ledger) && verdict_has_timeout(ledger) &&
        verdict_diagnose_timeout(ledger, &cause))
        ledger->first = cause;
    enter(referee, PHASE_ENDING);
    referee->ending_since = now;
    referee->timers[TIMER_CLEAR] = now + referee->rules.grace + CLEAR_PATIENCE;
    if (ledger->first.rank >= 0) {
        referee->timers[TIMER_PROVISIONAL] = now + PROVISIONAL_DELAY;
        referee->report_is_stale = true;
    }
    tell_all(referee, json_pack("{sb}", "end", true));
}

/* Slurm may signal an engine before its watcher, and a handler may exit at once with any status. */
static bool may_be_of_signal(const struct failure *failure)
{
    return failure->rank < 0 || verdict_is_doubtful(failure) ||
           (failure->blame == BLAME_OWN && !failure->signal && !failure->has_words &&
            !failure->aborted && strcmp(failure->reason, "engine") == 0);
}

/* Keeps the likeliest of the failures around a signal from outside. */
static void set_aside(struct referee *referee, const struct failure *failure, bool is_sure,
                      int64_t now)
{
    struct set_aside *aside = &referee->ledger.aside;

    if (failure->rank < 0 || (!is_sure && verdict_is_doubtful(failure)))
        return;
    aside->doubtful += !is_sure;
    if (!referee->ledger.outside_signal || now - referee->signalled_at <= TERM_WINDOW) {
        if (aside->failure.rank < 0 || is_sure > aside->is_sure)
            *aside = (struct set_aside){*failure, now, is_sure, aside->doubtful};
    }
}

static void consider(struct referee *referee, const struct failure *failure, int64_t now)
{
    struct ledger *ledger = &referee->ledger;
    bool is_first = ledger->first.rank < 0;

    /* After a signal from outside, an end is no failure. */
    if (ledger->outside_signal && is_first) {
        set_aside(referee, failure, failure->aborted, now);
        return;
    }
    if (!verdict_outranks(failure, &ledger->first))
        return;
    ledger->first = *failure;
    referee->report_is_stale |= is_first;
    if (referee->phase != PHASE_RUNNING) {
        if (is_first)
            referee->timers[TIMER_PROVISIONAL] = now + PROVISIONAL_DELAY;
    } else if (!verdict_is_doubtful(failure) && !failure->of_command) {
        end_ranks(referee, now);
    } else if (is_first) {
        /* This ends the search for a hang. */
        enter(referee, PHASE_RUNNING);
        referee->timers[TIMER_END] = now + GATHER_TIME;
    }
}

static void note_symptom(struct rank_record *record, const json_t *symptom, bool timed_out)
{
    json_decref(record->detail);
    record->detail = json_incref(json_object_get(symptom, "detail"));
    record->waited = flag_in(symptom, "waited");
    record->timed_out = timed_out;
}

static void hear_exit(struct referee *referee, int rank, const json_t *exit, int64_t now)
{
    struct ledger *ledger = &referee->ledger;
    struct rank_record *record = &ledger->ranks[rank];
    const char *what = string_in(exit, "what");
    json_int_t blame = number_in(exit, "blame");

    move_rank(ledger, record, RANK_EXITED);
    record->blame = blame >= 0 && blame <= BLAME_NONE ? (enum blame)blame : BLAME_OWN;
    if (record->blame != BLAME_TOLD)
        note_symptom(record, exit, record->blame == BLAME_TIMEOUT);
    record->exit_code = (int)(number_in(exit, "code") & 0xff);
    record->signal = (int)(number_in(exit, "signal") & 0x7f);
    record->peak_memory = number_in(exit, "memory");
    record->ended = clock_wall();
    bool answers_signal = record->blame == BLAME_TOLD && ledger->outside_signal &&
                          ledger->first.rank < 0 && json_is_object(json_object_get(exit, "words"));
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
    if (flag_in(exit, "late") && ledger->first.rank >= 0 && !ledger->first.has_words)
        failure.onset = now;
    /* The watcher's own TERM is not the rank's failure, and Python ends with 1 after a traceback.
     */
    if (record->blame == BLAME_DYING || !failure.exit_code) {
        failure.exit_code = 1;
        failure.signal = 0;
    }
    ledger->beyond_restart |= unstarted;
    (void)format_into(failure.text, sizeof(failure.text), "rank %d on %s %s", rank,
                      string_in(record->row, "host"), what ? what : "failed");
    verdict_unpack_words(json_object_get(exit, "words"), &failure.words);
    consider(referee, &failure, now);
}

static void warn_once(struct referee *referee, int rank, const char *text)
{
    if (json_object_get(referee->warnings_said, text) ||
        json_object_size(referee->warnings_said) == WARNINGS_MAX)
        return;
    /* Without memory, it is said again. */
    (void)json_object_set_new(referee->warnings_said, text, json_true());
    say("warning: rank %d on %s: %s", rank, string_in(referee->ledger.ranks[rank].row, "host"),
        text);
}

/* what follows "rank 3 on n2". */
static void lose_rank(struct referee *referee, int rank, int exit_code, const char *what,
                      int64_t now)
{
    struct ledger *ledger = &referee->ledger;
    struct rank_record *record = &ledger->ranks[rank];
    struct failure failure = {.rank = rank,
                              .blame = BLAME_OWN,
                              .onset = now,
                              .reason = "node_lost",
                              .exit_code = exit_code};

    if (record->lost || referee->phase == PHASE_DONE)
        return;
    record->lost = ledger->beyond_restart = true;
    ledger->lost++;
    move_rank(ledger, record, RANK_CLEAR);
    if (record->blame == BLAME_NONE) {
        (void)format_into(failure.text, sizeof(failure.text),
                          "the job goes on, but cannot be restarted in place: this rank of %s had "
                          "ended with 0, and then %s",
                          string_in(record->row, "host"), what);
        warn_once(referee, rank, failure.text);
        return;
    }
    (void)format_into(failure.text, sizeof(failure.text), "rank %d on %s %s", rank,
                      string_in(record->row, "host"), what);
    consider(referee, &failure, now);
}

void referee_lose_node(struct referee *referee, int node, const char *why, int64_t now)
{
    char what[512];

    (void)format_into(what, sizeof(what),
                      "was lost with its node or the node's keeper (%s); check the node's network "
                      "and kernel log",
                      why);
    int rank = node >= 0 && node < referee->ledger.size ? referee->first_on_node[node] : -1;
    for (; rank >= 0; rank = referee->ledger.ranks[rank].next_on_node)
        lose_rank(referee, rank, STATUS_DEADLINE, what, now);
}

static void hear_outside(struct referee *referee, int number, int64_t now)
{
    const struct watch_options *options = referee->rules.options;
    struct ledger *ledger = &referee->ledger;
    bool warns = number == options->requeue_signal;

    /* The job has finished, and not because the engines had the signal a moment sooner. */
    if (referee->phase == PHASE_ENDING && ledger->first.rank < 0 && !ledger->outside_signal &&
        now - referee->ending_since > GATHER_TIME)
        return;
    /* Only a request to end comes on top of a warning. */
    if (ledger->outside_signal && (warns || !ledger->warned))
        return;
    if (now - ledger->aside.at > TERM_WINDOW)
        ledger->aside.failure.rank = -1;
    referee->signalled_at = now;
    ledger->outside_signal = number;
    ledger->warned = warns;
    referee->report_is_stale = true;
    if (referee->phase == PHASE_ENDING && now - referee->ending_since <= GATHER_TIME &&
        may_be_of_signal(&ledger->first)) {
        set_aside(referee, &ledger->first, false, now);
        ledger->first.rank = -1;
        referee->timers[TIMER_PROVISIONAL] = NEVER;
    }
    if (referee->phase != PHASE_RUNNING)
        return;
    set_aside(referee, &ledger->first, !may_be_of_signal(&ledger->first), now);
    ledger->first.rank = -1;
    enter(referee, PHASE_RUNNING);
    referee->timers[TIMER_END] =
        now + (warns ? watch_checkpoint_timeout(options)
                     : watch_cancel_timeout(options, referee->rules.grace));
    tell_all(referee, json_pack("{si}", "pass_on", number));
    if (warns)
        say("warned by %s; the ranks have %s to end (--checkpoint-timeout)",
            signal_name(number).text, format_duration(watch_checkpoint_timeout(options)).text);
}

static void hear_pulse(struct referee *referee, struct rank_record *record, const json_t *pulse,
                       int64_t now)
{
    if (number_in(pulse, "pulse") != referee->probe_serial || record->pulse ||
        referee->timers[TIMER_PULSES] == NEVER)
        return;
    record->pulse = json_incref((json_t *)pulse);
    if (record->stage < RANK_EXITED)
        note_symptom(record, pulse, flag_in(pulse, "timed_out"));
    referee->last_life = later(referee->last_life, now - later(number_in(pulse, "silent"), 0));
    if (++referee->pulses == referee->ledger.size - referee->ledger.lost)
        referee->timers[TIMER_PULSES] = now;
}

void referee_hear(struct referee *referee, const json_t *message, int64_t now)
{
    struct ledger *ledger = &referee->ledger;
    json_int_t rank = number_in(message, "rank");

    if (rank < 0 || rank >= ledger->size || ledger->ranks[rank].lost ||
        referee->phase == PHASE_DONE)
        return;
    struct rank_record *record = &ledger->ranks[rank];
    if (json_object_get(message, "started") && record->stage == RANK_STARTING) {
        move_rank(ledger, record, RANK_RUNNING);
        record->pid = (int)number_in(message, "started");
        record->started = clock_wall();
        referee->last_life = now;
        referee->report_is_stale |= ledger->at_stage[RANK_STARTING] == 0;
        if (referee->rules.options->hang_timeout && referee->phase == PHASE_RUNNING &&
            !ledger->outside_signal && ledger->first.rank < 0 &&
            referee->timers[TIMER_PULSES] == NEVER)
            referee->timers[TIMER_PROBE] = now + referee->rules.options->hang_timeout;
    } else if (json_object_get(message, "exited") && record->stage < RANK_EXITED) {
        hear_exit(referee, (int)rank, json_object_get(message, "exited"), now);
    } else if (json_object_get(message, "clear")) {
        move_rank(ledger, record, RANK_CLEAR);
        ledger->beyond_restart |= flag_in(message, "clear");
    } else if (json_object_get(message, "slow_to_die") && referee->phase == PHASE_ENDING) {
        referee->timers[TIMER_CLEAR] = now + SIGKILL_PATIENCE + CLEAR_PATIENCE;
        warn_once(referee, (int)rank,
                  "a process is still there 10s after SIGKILL, perhaps freeing memory; it gets 1m");
    } else if (number_in(message, "outside") > 0) {
        hear_outside(referee, (int)(number_in(message, "outside") & 0x7f), now);
    } else if (json_object_get(message, "pulse")) {
        hear_pulse(referee, record, message, now);
    } else if (string_in(message, "warning")) {
        warn_once(referee, (int)rank, string_in(message, "warning"));
    } else if (json_object_get(message, "lost")) {
        lose_rank(referee, (int)rank, 128 + SIGKILL,
                  "was lost: its watcher, the rankup process, was killed; look for an "
                  "out-of-memory kill",
                  now);
    }
}

/* Asks the watchers how long they have heard nothing, so that none has to report while all is well.
 */
static void probe(struct referee *referee, bool examine, int64_t now)
{
    for (int rank = 0; rank < referee->ledger.size; rank++) {
        json_decref(referee->ledger.ranks[rank].pulse);
        referee->ledger.ranks[rank].pulse = NULL;
    }
    referee->pulses = 0;
    referee->probed_at = now;
    referee->examining = examine;
    referee->timers[TIMER_PULSES] = now + PULSE_PATIENCE;
    tell_all(referee, json_pack("{sisb}", "probe", ++referee->probe_serial, "examine", examine));
}

static void say_stacks(const struct ledger *ledger)
{
    struct strlist stacks = {0};

    verdict_list_stacks(ledger, &stacks);
    for (size_t i = 0; i < stacks.count; i++)
        say("%s", stacks.items[i]);
    strlist_free(&stacks);
}

/* A rank that has timed out breaks its peers' connections, so they may be the first to end. */
static void look_for_timeout(struct referee *referee, int64_t now)
{
    probe(referee, referee->saw_timeout, now);
    if (!referee->saw_timeout)
        referee->timers[TIMER_PULSES] = now + GATHER_TIME;
}

static void read_waits(struct referee *referee, int64_t now)
{
    if (!referee->saw_timeout && verdict_has_timeout(&referee->ledger)) {
        referee->saw_timeout = true;
        referee->timers[TIMER_END] = now + TIMEOUT_SPREAD;
        return;
    }
    say_stacks(&referee->ledger);
    end_ranks(referee, now);
}

static void read_silence(struct referee *referee, int64_t now)
{
    int64_t timeout = referee->rules.options->hang_timeout;
    struct failure hang;

    /* Not one watcher runs, so the job is suspended. */
    if (referee->pulses == 0)
        referee->last_life = now;
    /* Silence counts up to the probe, or the wait for a missing pulse would add to it. */
    if (referee->last_life + timeout > referee->probed_at) {
        referee->timers[TIMER_PROBE] = referee->last_life + timeout;
    } else if (!referee->examining) {
        probe(referee, true, now);
    } else {
        say_stacks(&referee->ledger);
        verdict_diagnose_hang(&referee->ledger, timeout, &hang);
        hang.onset = now;
        consider(referee, &hang, now);
    }
}

static void give_up_on_ranks(struct referee *referee, int64_t now)
{
    for (int rank = 0; rank < referee->ledger.size; rank++) {
        if (referee->ledger.ranks[rank].stage != RANK_CLEAR)
            lose_rank(referee, rank, STATUS_DEADLINE,
                      "was lost: its node does not answer; check the node's network and kernel log",
                      now);
    }
}

static void fire(struct referee *referee, enum timer timer, int64_t now)
{
    const struct ledger *ledger = &referee->ledger;

    referee->timers[timer] = NEVER;
    switch (timer) {
    case TIMER_END:
        if (ledger->warned)
            say("%d rank%s did not end in time (--checkpoint-timeout)", count_unfinished(ledger),
                plural(count_unfinished(ledger)));
        if (is_of_waiting(ledger))
            look_for_timeout(referee, now);
        else
            end_ranks(referee, now);
        break;
    case TIMER_PROVISIONAL:
        closing_say_provisional(ledger);
        break;
    case TIMER_PROBE:
        probe(referee, false, now);
        break;
    case TIMER_PULSES:
        if (ledger->first.rank >= 0)
            read_waits(referee, now);
        else
            read_silence(referee, now);
        break;
    case TIMER_CLEAR:
        give_up_on_ranks(referee, now);
        break;
    default:
        referee_restart(referee, NULL, now);
    }
}

static bool may_restart(const struct referee *referee)
{
    const struct ledger *ledger = &referee->ledger;

    return ledger->first.rank >= 0 && !ledger->beyond_restart && !verdict_is_hopeless(ledger) &&
           ledger->attempt < referee->rules.options->restarts;
}

/* Files the attempt among the earlier ones. */
static void next_attempt(struct referee *referee, int64_t now)
{
    struct ledger *ledger = &referee->ledger;

    ledger->aside = (struct set_aside){ledger->first, now, .is_sure = true};
    /* Without memory, the report lacks it. */
    (void)json_array_append_new(ledger->earlier_attempts, report_of_attempt(ledger));
    ledger->attempt++;
    begin_attempt(referee);
}

static void conclude(struct referee *referee)
{
    struct ledger *ledger = &referee->ledger;
    bool would_restart = ledger->outside_signal && may_restart(referee);

    if (would_restart)
        ledger->aside = (struct set_aside){ledger->first, .is_sure = true};
    if ((would_restart || ledger->first.rank < 0) && closing_failure_stands(ledger)) {
        ledger->first = ledger->aside.failure;
        ledger->beyond_restart = true;
        say("a TERM came with the failure, as when Slurm ends the step of an MPI program");
    } else if (would_restart) {
        /* A job that would have gone on has not failed: the signal ends it. */
        closing_say_failure(ledger, referee->rules.options->restarts);
        ledger->first.rank = -1;
    }
    enter(referee, PHASE_DONE);
    ledger->over = true;
    ledger->will_restart = false;
    closing_close(ledger, referee->report, referee->rules.options->restarts);
    int ending_signal = verdict_status(ledger) == JOB_CANCELLED ? ledger->outside_signal : 0;
    tell_all(referee,
             json_pack("{sisi}", "done", verdict_exit_code(ledger), "signal", ending_signal));
}

void referee_tick(struct referee *referee, int64_t now)
{
    struct ledger *ledger = &referee->ledger;

    /* A signal that has killed all engines may be about to reach the watchers too. */
    if (count_unfinished(ledger) == 0 &&
        !(ledger->first.rank >= 0 && ledger->first.blame == BLAME_OWN &&
          verdict_is_doubtful(&ledger->first)))
        end_ranks(referee, now);
    for (int timer = 0; timer < TIMERS; timer++) {
        if (now >= referee->timers[timer])
            fire(referee, timer, now);
    }
    if (referee->phase == PHASE_DONE)
        return;
    ledger->will_restart = may_restart(referee) && !ledger->outside_signal;
    bool all_clear =
        referee->phase != PHASE_RUNNING && ledger->at_stage[RANK_CLEAR] == ledger->size;
    if (all_clear && !ledger->will_restart) {
        conclude(referee);
    } else if (all_clear && referee->phase == PHASE_ENDING) {
        enter(referee, PHASE_RESTARTING);
        referee->timers[TIMER_NCCL] = now + NCCL_PATIENCE;
        ledger->over = true;
    } else if (referee->report_is_stale && now >= referee->report_not_before) {
        referee->report_is_stale = false;
        referee->report_not_before = now + (int64_t)ledger->attempt * REPORT_PAUSE;
        closing_write_report(ledger, referee->report);
    }
}

int64_t referee_next_tick(const struct referee *referee)
{
    bool has_news = referee->report_is_stale && referee->phase != PHASE_DONE;
    int64_t next = has_news ? referee->report_not_before : NEVER;

    for (int timer = 0; timer < TIMERS; timer++)
        next = earlier(next, referee->timers[timer]);
    return next;
}

bool referee_wants_restart(const struct referee *referee)
{
    return referee->phase == PHASE_RESTARTING;
}

bool referee_is_done(const struct referee *referee)
{
    return referee->phase == PHASE_DONE;
}

void referee_restart(struct referee *referee, json_t *nccl, int64_t now)
{
    struct ledger *ledger = &referee->ledger;
    const char *problem = nccl ? string_in(nccl, "problem") : "libnccl does not load in time";
    char *resume = NULL;
    struct error err;

    if (referee->resume_pattern &&
        resume_pick(referee->resume_pattern, referee->rules.resume_marker, &resume, &err) < 0) {
        say("cannot restart the job: %s", err.text);
        conclude(referee);
        return;
    }
    closing_say_failure(ledger, referee->rules.options->restarts);
    next_attempt(referee, now);
    free(ledger->resume);
    ledger->resume = resume;
    say("restarting (%d of %d)%s%s", ledger->attempt, referee->rules.options->restarts,
        resume ? " from " : "", resume ? resume : "");
    if (referee->resume_pattern && !resume)
        say("warning: nothing matches --resume %s, so the job starts from the beginning; check "
            "the pattern, and save checkpoints sooner",
            referee->resume_pattern);
    if (problem)
        say("warning: this attempt gets no NCCL id: %s", problem);
    tell_all(referee, json_pack("{sisO?so}", "restart", ledger->attempt, "nccl", nccl, "resume",
                                hex_of_any_bytes(resume)));
}
