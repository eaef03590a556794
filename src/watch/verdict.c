#include "watch/verdict.h"

#include <signal.h>
#include <string.h>

#include "util/json.h"

bool verdict_outranks(const struct failure *a, const struct failure *b)
{
    return b->rank < 0 || a->blame < b->blame || (a->blame == b->blame && a->onset < b->onset);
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
    return failure->blame == BLAME_SOME_SOCKET || failure->blame == BLAME_PEER;
}

enum job_status verdict_status(const struct ledger *ledger)
{
    if (ledger->first.rank >= 0)
        return ledger->first.blame == BLAME_HUNG ? JOB_HUNG : JOB_FAILED;
    if (ledger->outside_signal)
        return ledger->warned ? JOB_REQUEUED : JOB_CANCELLED;
    return ledger->over ? JOB_OK : JOB_RUNNING;
}

int verdict_exit_code(const struct ledger *ledger)
{
    switch (verdict_status(ledger)) {
    case JOB_FAILED:
    case JOB_HUNG:
        return ledger->first.exit_code;
    case JOB_CANCELLED:
        return 128 + ledger->outside_signal;
    case JOB_REQUEUED:
        return STATUS_REQUEUE;
    default:
        return 0;
    }
}

static bool failed_by_itself(const struct ledger *ledger, int rank)
{
    return rank == ledger->first.rank || ledger->ranks[rank].blame <= BLAME_OWN;
}

int verdict_count_failed(const struct ledger *ledger)
{
    int count = 0;

    for (int rank = 0; ledger->first.rank >= 0 && rank < ledger->size; rank++)
        count += failed_by_itself(ledger, rank);
    return count;
}

static void count_others(const struct ledger *ledger, struct text *text)
{
    int failed = 0, victims = 0, lost = 0, last_ok = -1;

    for (int rank = 0; rank < ledger->size; rank++) {
        const struct rank_record *record = &ledger->ranks[rank];
        if (rank == ledger->first.rank)
            continue;
        if (record->lost)
            lost++;
        else if (failed_by_itself(ledger, rank))
            failed++;
        else if (record->blame != BLAME_NONE)
            victims++;
        else if (last_ok < 0 || record->ended > ledger->ranks[last_ok].ended)
            last_ok = rank;
    }
    if (failed)
        text_add(text, " %d more rank%s failed too.", failed, plural(failed));
    if (lost)
        text_add(text, " %d more %s lost.", lost, lost == 1 ? "rank was" : "ranks were");
    if (victims)
        text_add(text, " %d %s.", victims, victims == 1 ? "rank is a victim" : "ranks are victims");
    if (ledger->first.blame == BLAME_PEER && last_ok >= 0)
        text_add(text, " It lost a connection, perhaps to rank %d on %s, which had ended with 0.",
                 last_ok, string_in(ledger->ranks[last_ok].row, "host"));
    else if (ledger->first.blame == BLAME_PEER)
        text_add(text,
                 " It lost a connection, and no rank failed otherwise, so check the network.");
}

void verdict_describe(const struct ledger *ledger, struct text *text)
{
    text_add(text, "%s.", ledger->first.text);
    count_others(ledger, text);
    if (ledger->first.tail[0])
        text_add(text, " Its last words:");
    for (const char *line = ledger->first.tail; *line; line += *line == '\n') {
        size_t length = strcspn(line, "\n");
        text_add(text, "\n  | %.*s", (int)length, line);
        line += length;
    }
}
