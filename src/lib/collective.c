#include "lib/collective.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/json.h"

enum {
    /* For a request that the keeper answers at once. */
    KEEPER_TIMEOUT = 30 * SECOND,
    /* Rank 0 can name the missing, so the others outwait it. */
    VERDICT_SLACK = 10 * SECOND,
    RECEIPT_TIMEOUT = 5 * SECOND,
    NOTES_SHOWN = 8,
    HOSTS_SHOWN = 8,
};

struct key {
    char text[96];
};

static struct key key_of(const struct collective *collective, const char *kind, int rank)
{
    struct key key;

    (void)format_into(key.text, sizeof(key.text), "%s/%ld/%s/%d", collective->scope,
                      collective->round, kind, rank);
    return key;
}

static int64_t keeper_deadline(void)
{
    return clock_now() + KEEPER_TIMEOUT;
}

int collective_open(struct collective *collective, const struct identity *identity,
                    const char *scope, struct error *err)
{
    char host[sizeof(collective->host)] = "";

    *collective = (struct collective){
        .identity = identity, .scope = scope, .kvs.channel = channel_on(-1), .round = -1};
    if (gethostname(host, sizeof(host) - 1) < 0)
        return fail(err, "cannot read this host's name: %s", strerror(errno));
    copy_printable(collective->host, sizeof(collective->host), host);
    if (!(collective->hosts = allocated(json_array(), err)))
        return -1;
    if (identity->keeper[0])
        return kvs_client_open(&collective->kvs, identity->keeper, err);
    if (identity->job.world_size > 1)
        return fail(err,
                    "RANKUP_KEEPER is not set, so the %d ranks cannot meet; start the program "
                    "with rankup",
                    identity->job.world_size);
    return 0;
}

void collective_close(struct collective *collective)
{
    kvs_client_close(&collective->kvs);
    json_decref(collective->hosts);
    collective->hosts = NULL;
}

static void add_hosts(const json_t *hosts, const int *ranks, int count, struct text *lines)
{
    json_t *seen = json_object();

    for (int i = 0; i < count; i++) {
        const char *host = json_string_value(json_array_get(hosts, (size_t)ranks[i]));
        if (!host || json_object_get(seen, host))
            continue;
        if (json_object_size(seen) < HOSTS_SHOWN)
            text_add(lines, "%s%s", json_object_size(seen) ? ", " : " on ", host);
        lines->failed |= json_object_set_new(seen, host, json_true()) < 0;
    }
    if (json_object_size(seen) > HOSTS_SHOWN)
        text_add(lines, " and %zu more", json_object_size(seen) - HOSTS_SHOWN);
    json_decref(seen);
}

static void add_note(const json_t *hosts, const json_t *notes, const char *note, struct text *lines)
{
    int *ranks = calloc(json_array_size(notes), sizeof(*ranks));
    int count = 0;

    lines->failed |= !ranks;
    for (size_t rank = 0; ranks && rank < json_array_size(notes); rank++) {
        const char *other = json_string_value(json_array_get(notes, rank));
        if (other && strcmp(other, note) == 0)
            ranks[count++] = (int)rank;
    }
    text_add(lines, "%srank%s ", lines->length ? "\n" : "", plural(count));
    text_add_ranges(lines, ranks, count);
    add_hosts(hosts, ranks, count, lines);
    text_add(lines, ": %s", note);
    free(ranks);
}

int collective_list_notes(const json_t *hosts, const json_t *notes, struct text *lines)
{
    json_t *seen = json_object();
    int distinct = 0;

    for (size_t rank = 0; rank < json_array_size(notes); rank++) {
        const char *note = json_string_value(json_array_get(notes, rank));
        if (!note || json_object_get(seen, note))
            continue;
        lines->failed |= json_object_set_new(seen, note, json_true()) < 0;
        if (distinct++ < NOTES_SHOWN)
            add_note(hosts, notes, note, lines);
    }
    if (distinct > NOTES_SHOWN)
        text_add(lines, "\nand %d more", distinct - NOTES_SHOWN);
    json_decref(seen);
    return distinct;
}

static json_t *entry_of(const struct collective *collective, json_t *report,
                        const struct error *problem)
{
    if (problem && problem->status)
        return json_pack("{sssssi}", "host", collective->host, "problem", problem->text, "status",
                         problem->status);
    return json_pack("{sssO}", "host", collective->host, "report", report);
}

/* Gives null for a rank that has not come. */
static json_t *fetch_entry(struct collective *collective, int rank, int64_t deadline,
                           struct error *err)
{
    struct kvs_client *kvs = &collective->kvs;

    if (clock_now() < deadline) {
        json_t *entry = kvs_client_get(kvs, key_of(collective, "entry", rank).text, deadline, err);
        if (entry || kvs->lost || clock_now() < deadline)
            return entry;
    }
    long came =
        kvs_client_count(kvs, key_of(collective, "came", rank).text, keeper_deadline(), err);
    if (came <= 0)
        return came < 0 ? NULL : json_null();
    return kvs_client_get(kvs, key_of(collective, "entry", rank).text, keeper_deadline(), err);
}

/* Fills entries and hosts. */
static int gather(struct collective *collective, const struct round *round, json_t *entries,
                  struct error *err)
{
    for (int rank = 0; rank < collective->identity->job.world_size; rank++) {
        json_t *entry = rank ? fetch_entry(collective, rank, round->deadline, err)
                             : allocated(entry_of(collective, round->report, round->problem), err);
        if (!entry)
            return -1;
        json_t *host = json_object_get(entry, "host");
        if (json_array_append_new(entries, entry) < 0 ||
            (json_array_size(collective->hosts) == (size_t)rank &&
             json_array_append_new(collective->hosts, json_null()) < 0) ||
            (host && json_array_set(collective->hosts, (size_t)rank, host) < 0))
            return fail_no_memory(err);
    }
    return 0;
}

/* Gives the reports, if every rank has made one. */
static json_t *take_reports(const struct collective *collective, const struct round *round,
                            const json_t *entries, struct error *err)
{
    json_t *reports = json_array(), *notes = json_array();
    json_t *absent = json_sprintf("did not come %s in time; look for errors there", round->purpose);
    struct text lines = {.failed = !absent};
    int status = STATUS_DEADLINE;

    for (size_t rank = 0; rank < json_array_size(entries); rank++) {
        json_t *entry = json_array_get(entries, rank);
        json_t *report = json_object_get(entry, "report");
        json_t *problem = json_object_get(entry, "problem");
        if (number_in(entry, "status") == STATUS_FAILED)
            status = STATUS_FAILED;
        json_t *note = problem ? problem : absent;
        lines.failed |= json_array_append(notes, report ? json_null() : note) < 0 ||
                        json_array_append(reports, report ? report : json_null()) < 0;
    }
    if (collective_list_notes(collective->hosts, notes, &lines) || lines.failed) {
        error_set(err, status, "%s", text_view(&lines));
        json_decref(reports);
        reports = NULL;
    }
    text_free(&lines);
    json_decref(absent);
    json_decref(notes);
    return reports;
}

static void announce(const struct collective *collective, const struct error *reason)
{
    if (collective->announce)
        collective->announce(reason);
}

/* The keeper may end with rank 0, which therefore stays until those who came have the verdict. */
static int publish(struct collective *collective, const json_t *entries, const json_t *outcome,
                   struct error *err)
{
    struct error ignored;

    if (collective->identity->job.world_size == 1)
        return 0;
    if (kvs_client_put(&collective->kvs, key_of(collective, "outcome", 0).text, outcome,
                       keeper_deadline(), err) < 0)
        return -1;
    for (size_t rank = 1; rank < json_array_size(entries); rank++) {
        if (json_is_null(json_array_get(entries, rank)))
            continue;
        json_t *receipt =
            kvs_client_get(&collective->kvs, key_of(collective, "receipt", (int)rank).text,
                           clock_now() + RECEIPT_TIMEOUT, &ignored);
        if (!receipt)
            break;
        json_decref(receipt);
    }
    return 0;
}

/* Publishes how long rank 0 will wait, so that nobody blames it for another's absence. */
static int open_round(struct collective *collective, const struct round *round, struct error *err)
{
    if (collective->identity->job.world_size == 1)
        return 0;
    json_t *opening = json_pack("[I]", (json_int_t)later(round->deadline - clock_now(), 0));
    int result = kvs_client_put(&collective->kvs, key_of(collective, "opening", 0).text, opening,
                                keeper_deadline(), err);
    json_decref(opening);
    return result;
}

static json_t *lead(struct collective *collective, const struct round *round, struct error *err)
{
    json_t *entries = json_array(), *reports = NULL, *verdict = NULL;
    struct error unpublished;

    if (open_round(collective, round, err) == 0 && gather(collective, round, entries, err) == 0)
        reports = take_reports(collective, round, entries, err);
    if (reports)
        verdict = round->evaluate ? round->evaluate(collective, reports, round->context, err)
                                  : allocated(json_object(), err);
    if (!verdict)
        announce(collective, err);
    json_t *outcome = verdict ? json_pack("{sO}", "verdict", verdict)
                              : json_pack("{sssi}", "problem", err->text, "status", err->status);
    if (publish(collective, entries, outcome, &unpublished) < 0 && verdict) {
        *err = unpublished;
        announce(collective, err);
        json_decref(verdict);
        verdict = NULL;
    }
    json_decref(outcome);
    json_decref(reports);
    json_decref(entries);
    return verdict;
}

static int submit(struct collective *collective, json_t *report, const struct error *problem,
                  struct error *err)
{
    int rank = collective->identity->job.rank;
    json_t *entry = entry_of(collective, report, problem);
    int result = kvs_client_put(&collective->kvs, key_of(collective, "entry", rank).text, entry,
                                keeper_deadline(), err);

    json_decref(entry);
    if (result < 0 || kvs_client_count(&collective->kvs, key_of(collective, "came", rank).text,
                                       keeper_deadline(), err) < 0)
        return -1;
    return 0;
}

/* The keeper may end before it has answered. */
static void release_rank_0(struct collective *collective)
{
    json_t *receipt = json_object();
    struct error ignored;

    (void)kvs_client_put(&collective->kvs,
                         key_of(collective, "receipt", collective->identity->job.rank).text,
                         receipt, keeper_deadline(), &ignored);
    json_decref(receipt);
}

/* Takes this rank's report back, so that a rank 0 that comes after all does not go on alone. */
static void give_up_on_rank_0(struct collective *collective, const struct round *round,
                              struct error *err)
{
    struct error ignored;

    error_set(err, STATUS_DEADLINE, "rank 0 did not come %s in time; look for errors on its node",
              round->purpose);
    if (submit(collective, NULL, err, &ignored) < 0) {
        announce(collective, err);
        return;
    }
    struct key announcer = key_of(collective, "speaker", 0);
    if (kvs_client_count(&collective->kvs, announcer.text, keeper_deadline(), &ignored) <= 0)
        announce(collective, err);
    release_rank_0(collective);
}

static json_t *await_outcome(struct collective *collective, const struct round *round,
                             struct error *err)
{
    struct kvs_client *kvs = &collective->kvs;
    json_t *opening = kvs_client_get(kvs, key_of(collective, "opening", 0).text,
                                     later(round->deadline, clock_now() + SECOND), err);
    json_t *outcome = NULL;

    if (opening) {
        int64_t timeout = json_integer_value(json_array_get(opening, 0)) + VERDICT_SLACK;
        outcome =
            kvs_client_get(kvs, key_of(collective, "outcome", 0).text, clock_now() + timeout, err);
    }
    json_decref(opening);
    if (!outcome && kvs->lost)
        announce(collective, err);
    else if (!outcome)
        give_up_on_rank_0(collective, round, err);
    return outcome;
}

static json_t *follow(struct collective *collective, const struct round *round, struct error *err)
{
    const char *problem;
    int status;

    if (submit(collective, round->report, round->problem, err) < 0) {
        announce(collective, err);
        return NULL;
    }
    json_t *outcome = await_outcome(collective, round, err);
    if (!outcome)
        return NULL;
    release_rank_0(collective);
    json_t *verdict = json_incref(json_object_get(outcome, "verdict"));
    if (!verdict &&
        message_unpack(outcome, err, "{sssi}", "problem", &problem, "status", &status) == 0)
        error_set(err, status, "%s", problem);
    json_decref(outcome);
    return verdict;
}

int collective_begin_round(struct collective *collective, struct error *err)
{
    struct key key;

    if (!collective->identity->keeper[0])
        return 0;
    (void)format_into(key.text, sizeof(key.text), "%s/rounds/%d", collective->scope,
                      collective->identity->job.rank);
    if ((collective->round =
             kvs_client_count(&collective->kvs, key.text, keeper_deadline(), err)) >= 0)
        return 0;
    announce(collective, err);
    return -1;
}

json_t *collective_finish_round(struct collective *collective, const struct round *round,
                                struct error *err)
{
    json_t *verdict = collective->identity->job.rank ? follow(collective, round, err)
                                                     : lead(collective, round, err);

    json_decref(round->report);
    return verdict;
}
