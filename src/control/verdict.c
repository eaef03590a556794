#include "control/verdict.h"

#include <signal.h>
#include <string.h>

#include "util/number.h"

enum { HOSTS_SHOWN_MAX = 4 };

bool verdict_outranks(const struct failure *a, const struct failure *b)
{
    /* Which rank finds the mistake first is chance. */
    if (b->rank >= 0 && a->of_command && b->of_command)
        return a->rank < b->rank;
    return b->rank < 0 || a->blame < b->blame ||
           (a->blame == b->blame && a->onset.monotonic < b->onset.monotonic);
}

bool verdict_is_doubtful(const struct failure *failure)
{
    static const int of_outsiders[] = {SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGXCPU};

    /* A signal for the whole job may kill an engine before any watcher has had its own. A
     * shell that has trapped it exits with 128 + n. */
    for (size_t i = 0; i < COUNT_OF(of_outsiders); i++) {
        if (failure->blame == BLAME_OWN && failure->exit_code == 128 + of_outsiders[i])
            return true;
    }
    return failure->blame >= BLAME_TIMEOUT;
}

enum job_status verdict_status(const struct job_state *job)
{
    if (job->first.rank >= 0)
        return job->first.is_hang ? JOB_HUNG : JOB_FAILED;
    if (job->outside_signal)
        return job->warned ? JOB_REQUEUED : JOB_CANCELLED;
    return job->attempt_ended ? JOB_OK : JOB_RUNNING;
}

int verdict_exit_code(const struct job_state *job)
{
    switch (verdict_status(job)) {
    case JOB_FAILED:
    case JOB_HUNG:
        return job->first.exit_code;
    case JOB_CANCELLED:
        return 128 + job->outside_signal;
    case JOB_REQUEUED:
        return STATUS_REQUEUE;
    default:
        return 0;
    }
}

bool verdict_failed_by_itself(const struct job_state *job, int rank)
{
    const struct rank_record *record = &job->ranks[rank];
    bool of_signal = job->outside_signal && record->exit_code == 128 + job->outside_signal;

    return rank == job->first.rank || (record->blame <= BLAME_OWN && !of_signal);
}

int verdict_count_failed(const struct job_state *job)
{
    int count = 0;

    for (int rank = 0; job->first.rank >= 0 && rank < job->size; rank++)
        count += verdict_failed_by_itself(job, rank);
    return count;
}

bool verdict_is_hopeless(const struct job_state *job)
{
    /* A command that has run before may meet a file system's bad moment. */
    return job->first.rank >= 0 && job->first.of_command && job->attempt == 0;
}

const char *verdict_suspect_node(const struct job_state *job)
{
    if (job->first.rank < 0 || job->first.blame >= BLAME_TIMEOUT || verdict_is_hopeless(job))
        return NULL;
    const struct rank_place *place = job->ranks[job->first.rank].place;
    for (int rank = 0; rank < job->size; rank++) {
        if (job->ranks[rank].place->node != place->node && verdict_failed_by_itself(job, rank))
            return NULL;
    }
    return place->host;
}

bool verdict_allows_restart(const struct job_state *job, int last_attempt)
{
    return job->first.rank >= 0 && !job->beyond_restart && !verdict_is_hopeless(job) &&
           job->attempt < last_attempt;
}

void verdict_quote(const struct last_words *words, struct quote *quote)
{
    copy_printable(quote->of_stderr, sizeof(quote->of_stderr),
                   words->of_stderr ? words->of_stderr : "");
    copy_printable(quote->of_stdout, sizeof(quote->of_stdout),
                   words->of_stdout ? words->of_stdout : "");
    copy_printable(quote->log_folder, sizeof(quote->log_folder),
                   words->log_folder ? words->log_folder : "");
    quote->stderr_age = words->stderr_age;
    quote->stderr_is_stale = words->stderr_is_stale;
}

static bool has_detail(const struct rank_record *record)
{
    return record->detail && record->detail[0];
}

static bool has_same_detail(const struct rank_record *a, const struct rank_record *b)
{
    return has_detail(a) && has_detail(b) && strcmp(a->detail, b->detail) == 0;
}

static void name_hosts(json_t *hosts, struct text *text)
{
    size_t shown = 0, count = json_object_size(hosts);

    for (void *at = json_object_iter(hosts); at && shown < HOSTS_SHOWN_MAX;
         at = json_object_iter_next(hosts, at), shown++)
        text_add(text, "%s%s",
                 shown == 0           ? ""
                 : shown + 1 == count ? " and "
                                      : ", ",
                 json_object_iter_key(at));
    if (count > shown)
        text_add(text, " and %zu more", count - shown);
}

/* A fault of one node shows in where the failures are, and one of the program in their words. */
static void describe_other_failures(const struct job_state *job, int others, struct text *text)
{
    const struct rank_record *first = &job->ranks[job->first.rank];
    json_t *hosts = json_object();
    bool alike = true;

    for (int rank = 0; rank < job->size; rank++) {
        const struct rank_record *record = &job->ranks[rank];
        if (record != first && (record->lost || !verdict_failed_by_itself(job, rank)))
            continue;
        (void)json_object_set_new(hosts, record->place->host, json_true());
        alike &= has_same_detail(record, first);
    }
    text_add(text, " %d more rank%s failed too. %s on ", others, plural(others),
             json_object_size(hosts) > 1 ? "They are"
             : others == 1               ? "Both are"
                                         : "All are");
    name_hosts(hosts, text);
    text_add(text, "%s.", alike ? ", with the same error" : "");
    json_decref(hosts);
}

/* For a time-out where no rank stands out. */
static void describe_waits(const struct job_state *job, struct text *text)
{
    const struct rank_record *named = NULL, *other = NULL;
    int waited = 0, alike = 0;

    for (const struct rank_record *record = job->ranks; record < job->ranks + job->size; record++) {
        waited += record->waited;
        if (!record->timed_out || !has_detail(record))
            continue;
        named = named ? named : record;
        alike += has_same_detail(record, named);
        other = other || has_same_detail(record, named) ? other : record;
    }
    if (other)
        text_add(text,
                 " The ranks waited in different collectives, rank %d in (%s) and rank %d in (%s); "
                 "make all call the same ones in the same order.",
                 (int)(named - job->ranks), named->detail, (int)(other - job->ranks),
                 other->detail);
    else if (job->size > 1 && alike == job->size)
        text_add(text, " All ranks waited in one collective (%s), so check the network.",
                 named->detail);
    else if (job->size > 1 && waited == job->size)
        text_add(text, " Every rank was waiting: see first that all call the same collectives in "
                       "the same order, and then try rankup --check.");
}

static void count_others(const struct job_state *job, struct text *text)
{
    int failed = 0, victims = 0, lost = 0, last_ok = -1;

    for (int rank = 0; rank < job->size; rank++) {
        const struct rank_record *record = &job->ranks[rank];
        if (rank == job->first.rank)
            continue;
        if (record->lost)
            lost++;
        else if (verdict_failed_by_itself(job, rank))
            failed++;
        else if (record->blame != BLAME_NONE)
            victims++;
        else if (last_ok < 0 || record->ended > job->ranks[last_ok].ended)
            last_ok = rank;
    }
    if (failed)
        describe_other_failures(job, failed, text);
    if (lost)
        text_add(text, " %d more %s lost.", lost, lost == 1 ? "rank was" : "ranks were");
    if (victims)
        text_add(text, " %d %s.", victims, victims == 1 ? "rank is a victim" : "ranks are victims");
    if (job->first.blame == BLAME_TIMEOUT)
        describe_waits(job, text);
    else if (job->first.blame == BLAME_PEER && last_ok >= 0)
        text_add(text, " It lost a connection, perhaps to rank %d on %s, which had ended with 0.",
                 last_ok, job->ranks[last_ok].place->host);
    else if (job->first.blame == BLAME_PEER)
        text_add(text,
                 " It lost a connection, and no rank failed otherwise, so check the network.");
}

static void add_lines(const char *lines, struct text *text)
{
    for (const char *line = lines; *line; line += *line == '\n') {
        size_t length = strcspn(line, "\n");
        text_add(text, "\n  | %.*s", (int)length, line);
        line += length;
    }
}

void verdict_describe(const struct job_state *job, struct text *text)
{
    const struct quote *words = &job->first.words;
    bool shows_stderr = words->of_stderr[0] && !words->stderr_is_stale;

    text_add(text, "%s.", job->first.text);
    count_others(job, text);
    if (words->log_folder[0])
        text_add(text, " Its logs are in %s.", words->log_folder);
    if (shows_stderr && words->stderr_age >= OLD_WORDS)
        text_add(text, " Its last words, %s earlier:",
                 format_duration(words->stderr_age / SECOND * SECOND).text);
    else if (shows_stderr)
        text_add(text, " Its last words:");
    add_lines(shows_stderr ? words->of_stderr : "", text);
    if (words->of_stdout[0])
        text_add(text, "%s", shows_stderr ? "\nAnd on stdout:" : " Its last words, on stdout:");
    add_lines(words->of_stdout, text);
}
