#include "control/hang.h"

#include <stdlib.h>
#include <string.h>

#include "control/diagnosis_text.h"
#include "control/verdict.h"
#include "util/number.h"

enum { RANGES_SHOWN_MAX = 200 };

static bool runs(const struct rank_record *record)
{
    return record->stage <= RANK_RUNNING;
}

/* A rank that has not answered has nothing to say. */
static const struct liveness *liveness_of(const struct rank_record *record)
{
    static const struct liveness none;

    return record->answer ? &record->answer->liveness : &none;
}

/* Why a rank may be the one, the strongest first. */
enum evidence {
    IS_STOPPED,
    DOES_NOT_ANSWER,
    HAS_RAISED,
    IS_IN_DISK_SLEEP,
    ALONE_DID_NOT_WAIT,
    HAS_LEFT,
    HAS_ODD_STACK,
    IS_SILENT,
    NO_EVIDENCE,
};

/* The ranks of a job that stands still. */
struct standstill {
    const struct job_state *job;
    const struct diagnosis *diagnosis;
    bool timed_out; /* some rank has, so one that has not stands out */
    int left;       /* how many ended with 0 */
    int suspects;   /* how many neither did that nor waited */
};

static struct standstill count_ranks(const struct diagnosis *diagnosis, bool timed_out)
{
    const struct job_state *job = diagnosis->waits.job;
    struct standstill standstill = {job, diagnosis, .timed_out = timed_out};

    for (int rank = 0; rank < job->size; rank++) {
        standstill.left += job->ranks[rank].blame == BLAME_NONE;
        standstill.suspects += job->ranks[rank].blame != BLAME_NONE && !job->ranks[rank].waited;
    }
    return standstill;
}

static enum evidence evidence_against(const struct standstill *standstill, int rank)
{
    const struct rank_record *record = &standstill->job->ranks[rank];
    const char *condition = liveness_of(record)->condition;

    /* Where most ranks have finished, the few that have not are the odd ones. */
    if (record->blame == BLAME_NONE)
        return standstill->timed_out || 2 * standstill->left <= standstill->job->size ? HAS_LEFT
                                                                                      : NO_EVIDENCE;
    /* One that has ended counts only if it died of the others' time-out, without its own. */
    if (record->waited || (!runs(record) && record->blame != BLAME_TIMEOUT))
        return NO_EVIDENCE;
    if (condition && strstr(condition, "stopped"))
        return IS_STOPPED;
    if (runs(record) && !record->answer)
        return DOES_NOT_ANSWER;
    if (liveness_of(record)->raised)
        return HAS_RAISED;
    if (condition)
        return IS_IN_DISK_SLEEP;
    if (standstill->timed_out && standstill->suspects == 1)
        return ALONE_DID_NOT_WAIT;
    return rank == standstill->diagnosis->culprit ? HAS_ODD_STACK : IS_SILENT;
}

/* Among equals, the larger is the likelier: it has left, or fallen silent, sooner. */
static int64_t lead_of(const struct rank_record *record)
{
    return record->blame == BLAME_NONE ? -record->ended : liveness_of(record)->silent;
}

/* -1 if there is evidence against none. */
static int find_suspect(const struct standstill *standstill)
{
    const struct rank_record *ranks = standstill->job->ranks;
    enum evidence best = NO_EVIDENCE;
    int suspect = -1;

    /* The counters know better than any of this. */
    if (standstill->diagnosis->wait)
        return standstill->diagnosis->culprit;
    for (int rank = 0; rank < standstill->job->size; rank++) {
        enum evidence evidence = evidence_against(standstill, rank);
        if (evidence < best || (evidence == best && suspect >= 0 &&
                                lead_of(&ranks[rank]) > lead_of(&ranks[suspect]))) {
            best = evidence;
            suspect = rank;
        }
    }
    return suspect;
}

/* Adds a clause like "; ranks 1-2 had ended with 0", and frees the ranks. */
static void add_clause(struct ranks ranks, const char *predicate, struct text *text)
{
    struct text ranges = {0};

    text_add_ranges(&ranges, ranks.items, ranks.count);
    if (ranks.count)
        text_add(text, "; rank%s %.*s%s %s", plural(ranks.count), RANGES_SHOWN_MAX,
                 text_view(&ranges), ranges.length > RANGES_SHOWN_MAX ? "..." : "", predicate);
    text_free(&ranges);
    free(ranks.items);
}

static void describe_evidence(const struct standstill *standstill, int suspect, struct text *text)
{
    const struct liveness *liveness = liveness_of(&standstill->job->ranks[suspect]);
    const enum evidence evidence = evidence_against(standstill, suspect);
    int alike = -1;

    for (int rank = 0; rank < standstill->job->size; rank++)
        alike += evidence_against(standstill, rank) == evidence;
    if (evidence == IS_STOPPED || evidence == IS_IN_DISK_SLEEP)
        text_add(text, "%s", liveness->condition);
    else if (evidence == DOES_NOT_ANSWER)
        text_add(text, "does not answer");
    else if (evidence == HAS_RAISED && !standstill->diagnosis->waits.ranks[suspect].is_blocked)
        text_add(text, "raised an exception %s ago, and hung on",
                 format_duration(liveness->raised).text);
    else if (evidence == HAS_ODD_STACK || standstill->diagnosis->wait)
        text_add(text, "%s", diagnosis_predicate(standstill->diagnosis));
    else if (evidence == HAS_LEFT)
        text_add(text, "left early, with status 0");
    else if (standstill->timed_out)
        text_add(text, "never came");
    else
        text_add(text, "fell silent first, %s ago", format_duration(liveness->silent).text);
    if (alike && evidence <= IS_IN_DISK_SLEEP)
        text_add(text, ", like %d more", alike);
}

/* Adds "rank 2 on n1 is stopped", and the other ranks that it might be. */
static void accuse(const struct standstill *standstill, int suspect, struct text *text,
                   struct failure *failure)
{
    const struct rank_record *ranks = standstill->job->ranks;
    struct ranks left = {0}, others = {0};

    if (standstill->diagnosis->wait && standstill->diagnosis->certainty == CERTAINTY_GUESS)
        text_add(text, "at a guess, ");
    text_add(text, "rank %d on %s ", suspect, ranks[suspect].place->host);
    describe_evidence(standstill, suspect, text);
    for (int rank = 0; rank < standstill->job->size; rank++) {
        if (rank != suspect && ranks[rank].blame == BLAME_NONE)
            ranks_add(&left, rank);
        else if (rank != suspect && standstill->timed_out &&
                 evidence_against(standstill, rank) != NO_EVIDENCE)
            ranks_add(&others, rank);
    }
    add_clause(others, "did not time out either", text);
    add_clause(left, "had ended with 0", text);
    *failure = (struct failure){.rank = suspect, .blame = BLAME_HUNG, .reason = "engine"};
    copy_printable(failure->text, sizeof(failure->text), text_view(text));
    verdict_quote(&liveness_of(&ranks[suspect])->words, &failure->words);
    text_free(text);
}

bool hang_has_timeout(const struct job_state *job)
{
    for (int rank = 0; rank < job->size; rank++) {
        if (job->ranks[rank].timed_out)
            return true;
    }
    return false;
}

/* Ends the text, and frees it. */
static void describe_hang(const struct standstill *standstill, struct text *text,
                          struct failure *failure)
{
    const struct job_state *job = standstill->job;
    const struct wait *wait = standstill->diagnosis->wait;
    int suspect = find_suspect(standstill);

    if (suspect >= 0) {
        accuse(standstill, suspect, text, failure);
    } else {
        *failure =
            (struct failure){wait ? wait->blocked.items[0] : 0, BLAME_HUNG, .reason = "engine"};
        while (!wait && failure->rank + 1 < job->size && !runs(&job->ranks[failure->rank]))
            failure->rank++;
        (void)format_into(
            failure->text, sizeof(failure->text), "%s%s", text_view(text),
            wait ? "no rank stands out, since all are inside the collective"
                 : "every rank that is left has timed out or lost a connection, and hung on");
        verdict_quote(&liveness_of(&job->ranks[failure->rank])->words, &failure->words);
        text_free(text);
    }
    failure->is_hang = true;
    failure->exit_code = STATUS_DEADLINE;
}

void hang_diagnose_silence(const struct diagnosis *diagnosis, int64_t timeout,
                           struct failure *failure)
{
    const struct standstill standstill =
        count_ranks(diagnosis, hang_has_timeout(diagnosis->waits.job));
    struct text text = {0};

    text_add(&text, "no output or heartbeat for %s (--hang-timeout); ",
             format_duration(timeout).text);
    describe_hang(&standstill, &text, failure);
}

bool hang_diagnose_timeout(const struct diagnosis *diagnosis, struct failure *failure)
{
    const struct job_state *job = diagnosis->waits.job;
    const struct standstill standstill = count_ranks(diagnosis, true);
    int suspect = find_suspect(&standstill);
    int count = 0;
    struct text text = {0};

    for (int rank = 0; rank < job->size; rank++)
        count += job->ranks[rank].timed_out && job->ranks[rank].waited;
    if (suspect < 0 || count == 0)
        return false;
    text_add(&text, "%d rank%s timed out waiting, and ", count, plural(count));
    accuse(&standstill, suspect, &text, failure);
    /* The job ends as the first of them did. */
    failure->exit_code = job->first.exit_code;
    failure->onset = job->first.onset;
    return true;
}

void hang_diagnose_stall(const struct diagnosis *diagnosis, int64_t timeout,
                         struct failure *failure)
{
    const struct standstill standstill = count_ranks(diagnosis, false);
    struct text text = {0};

    text_add(&text, "a wait for other ranks has lasted %s (--stall-timeout); ",
             format_duration(timeout).text);
    describe_hang(&standstill, &text, failure);
}
