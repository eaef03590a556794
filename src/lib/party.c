#include "lib/party.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/clock.h"

enum {
    /* For a request that the keeper answers at once. */
    KEEPER_PATIENCE = 30 * SECOND,
    /* Rank 0 can name the missing, so the others outwait it. */
    VERDICT_SLACK = 10 * SECOND,
    RECEIPT_PATIENCE = 5 * SECOND,
    NOTES_SHOWN = 8,
    HOSTS_SHOWN = 8,
};

struct key {
    char text[96];
};

static struct key key_of(const struct party *party, const char *kind, int rank)
{
    struct key key;

    (void)format_into(key.text, sizeof(key.text), "%s/%ld/%s/%d", party->scope, party->round, kind,
                      rank);
    return key;
}

static int64_t promptly(void)
{
    return clock_now() + KEEPER_PATIENCE;
}

int party_open(struct party *party, const struct identity *identity, const char *scope,
               struct error *err)
{
    char host[sizeof(party->host)] = "";

    *party = (struct party){
        .identity = identity, .scope = scope, .board.channel = channel_on(-1), .round = -1};
    if (gethostname(host, sizeof(host) - 1) < 0)
        return fail(err, "cannot read this host's name: %s", strerror(errno));
    copy_printable(party->host, sizeof(party->host), host);
    if (!(party->hosts = allocated(json_array(), err)))
        return -1;
    if (identity->keeper[0])
        return board_client_open(&party->board, identity->keeper, err);
    if (identity->job.world_size > 1)
        return fail(err,
                    "RANKUP_KEEPER is not set, so the %d ranks cannot meet; start the program "
                    "with rankup",
                    identity->job.world_size);
    return 0;
}

void party_close(struct party *party)
{
    board_client_close(&party->board);
    json_decref(party->hosts);
    party->hosts = NULL;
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

int party_list_notes(const json_t *hosts, const json_t *notes, struct text *lines)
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

static json_t *entry_of(const struct party *party, json_t *report, const struct error *problem)
{
    if (problem && problem->status)
        return json_pack("{sssssi}", "host", party->host, "problem", problem->text, "status",
                         problem->status);
    return json_pack("{sssO}", "host", party->host, "report", report);
}

/* Gives null for a rank that has not come. */
static json_t *fetch_entry(struct party *party, int rank, int64_t deadline, struct error *err)
{
    struct board_client *board = &party->board;

    if (clock_now() < deadline) {
        json_t *entry = board_client_get(board, key_of(party, "entry", rank).text, deadline, err);
        if (entry || board->lost || clock_now() < deadline)
            return entry;
    }
    long came = board_client_count(board, key_of(party, "came", rank).text, promptly(), err);
    if (came <= 0)
        return came < 0 ? NULL : json_null();
    return board_client_get(board, key_of(party, "entry", rank).text, promptly(), err);
}

/* Fills entries and hosts. */
static int gather(struct party *party, const struct round *round, json_t *entries,
                  struct error *err)
{
    for (int rank = 0; rank < party->identity->job.world_size; rank++) {
        json_t *entry = rank ? fetch_entry(party, rank, round->deadline, err)
                             : allocated(entry_of(party, round->report, round->problem), err);
        if (!entry)
            return -1;
        json_t *host = json_object_get(entry, "host");
        if (json_array_append_new(entries, entry) < 0 ||
            (json_array_size(party->hosts) == (size_t)rank &&
             json_array_append_new(party->hosts, json_null()) < 0) ||
            (host && json_array_set(party->hosts, (size_t)rank, host) < 0))
            return fail_no_memory(err);
    }
    return 0;
}

/* Gives the reports, if every rank has made one. */
static json_t *take_reports(const struct party *party, const struct round *round,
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
        if (json_integer_value(json_object_get(entry, "status")) == STATUS_FAILED)
            status = STATUS_FAILED;
        json_t *note = problem ? problem : absent;
        lines.failed |= json_array_append(notes, report ? json_null() : note) < 0 ||
                        json_array_append(reports, report ? report : json_null()) < 0;
    }
    if (party_list_notes(party->hosts, notes, &lines) || lines.failed) {
        error_set(err, status, "%s", text_view(&lines));
        json_decref(reports);
        reports = NULL;
    }
    text_free(&lines);
    json_decref(absent);
    json_decref(notes);
    return reports;
}

static void announce(const struct party *party, const struct error *reason)
{
    if (party->announce)
        party->announce(reason);
}

/* The keeper may end with rank 0, which therefore stays until those who came have the verdict. */
static int publish(struct party *party, const json_t *entries, const json_t *outcome,
                   struct error *err)
{
    struct error ignored;

    if (party->identity->job.world_size == 1)
        return 0;
    if (board_client_put(&party->board, key_of(party, "outcome", 0).text, outcome, promptly(),
                         err) < 0)
        return -1;
    for (size_t rank = 1; rank < json_array_size(entries); rank++) {
        if (json_is_null(json_array_get(entries, rank)))
            continue;
        json_t *receipt = board_client_get(&party->board, key_of(party, "receipt", (int)rank).text,
                                           clock_now() + RECEIPT_PATIENCE, &ignored);
        if (!receipt)
            break;
        json_decref(receipt);
    }
    return 0;
}

/* Tells the others how long rank 0 will wait, so that they do not blame it for another's absence.
 */
static int open_round(struct party *party, const struct round *round, struct error *err)
{
    if (party->identity->job.world_size == 1)
        return 0;
    json_t *opening = json_pack("[I]", (json_int_t)later(round->deadline - clock_now(), 0));
    int result =
        board_client_put(&party->board, key_of(party, "opening", 0).text, opening, promptly(), err);
    json_decref(opening);
    return result;
}

static json_t *lead(struct party *party, const struct round *round, struct error *err)
{
    json_t *entries = json_array(), *reports = NULL, *verdict = NULL;
    struct error unpublished;

    if (open_round(party, round, err) == 0 && gather(party, round, entries, err) == 0)
        reports = take_reports(party, round, entries, err);
    if (reports)
        verdict = round->judge ? round->judge(party, reports, round->context, err)
                               : allocated(json_object(), err);
    if (!verdict)
        announce(party, err);
    json_t *outcome = verdict ? json_pack("{sO}", "verdict", verdict)
                              : json_pack("{sssi}", "problem", err->text, "status", err->status);
    if (publish(party, entries, outcome, &unpublished) < 0 && verdict) {
        *err = unpublished;
        announce(party, err);
        json_decref(verdict);
        verdict = NULL;
    }
    json_decref(outcome);
    json_decref(reports);
    json_decref(entries);
    return verdict;
}

static int submit(struct party *party, json_t *report, const struct error *problem,
                  struct error *err)
{
    int rank = party->identity->job.rank;
    json_t *entry = entry_of(party, report, problem);
    int result =
        board_client_put(&party->board, key_of(party, "entry", rank).text, entry, promptly(), err);

    json_decref(entry);
    if (result < 0 ||
        board_client_count(&party->board, key_of(party, "came", rank).text, promptly(), err) < 0)
        return -1;
    return 0;
}

/* The keeper may end before it has answered. */
static void release_rank_0(struct party *party)
{
    json_t *receipt = json_object();
    struct error ignored;

    (void)board_client_put(&party->board, key_of(party, "receipt", party->identity->job.rank).text,
                           receipt, promptly(), &ignored);
    json_decref(receipt);
}

/* Takes this rank's report back, so that a rank 0 that comes after all does not go on alone. */
static void give_up_on_rank_0(struct party *party, const struct round *round, struct error *err)
{
    struct error ignored;

    error_set(err, STATUS_DEADLINE, "rank 0 did not come %s in time; look for errors on its node",
              round->purpose);
    if (submit(party, NULL, err, &ignored) < 0) {
        announce(party, err);
        return;
    }
    struct key speaker = key_of(party, "speaker", 0);
    if (board_client_count(&party->board, speaker.text, promptly(), &ignored) <= 0)
        announce(party, err);
    release_rank_0(party);
}

static json_t *await_outcome(struct party *party, const struct round *round, struct error *err)
{
    struct board_client *board = &party->board;
    json_t *opening = board_client_get(board, key_of(party, "opening", 0).text,
                                       later(round->deadline, clock_now() + SECOND), err);
    json_t *outcome = NULL;

    if (opening) {
        int64_t patience = json_integer_value(json_array_get(opening, 0)) + VERDICT_SLACK;
        outcome =
            board_client_get(board, key_of(party, "outcome", 0).text, clock_now() + patience, err);
    }
    json_decref(opening);
    if (!outcome && board->lost)
        announce(party, err);
    else if (!outcome)
        give_up_on_rank_0(party, round, err);
    return outcome;
}

static json_t *follow(struct party *party, const struct round *round, struct error *err)
{
    const char *problem;
    int status;

    if (submit(party, round->report, round->problem, err) < 0) {
        announce(party, err);
        return NULL;
    }
    json_t *outcome = await_outcome(party, round, err);
    if (!outcome)
        return NULL;
    release_rank_0(party);
    json_t *verdict = json_incref(json_object_get(outcome, "verdict"));
    if (!verdict &&
        message_unpack(outcome, err, "{sssi}", "problem", &problem, "status", &status) == 0)
        error_set(err, status, "%s", problem);
    json_decref(outcome);
    return verdict;
}

int party_begin_round(struct party *party, struct error *err)
{
    struct key key;

    if (!party->identity->keeper[0])
        return 0;
    (void)format_into(key.text, sizeof(key.text), "%s/rounds/%d", party->scope,
                      party->identity->job.rank);
    if ((party->round = board_client_count(&party->board, key.text, promptly(), err)) >= 0)
        return 0;
    announce(party, err);
    return -1;
}

json_t *party_finish_round(struct party *party, const struct round *round, struct error *err)
{
    json_t *verdict =
        party->identity->job.rank ? follow(party, round, err) : lead(party, round, err);

    json_decref(round->report);
    return verdict;
}
