/*
 * {"fault": {host, rank, status, text, ranks}, "warnings": {TEXT: {host, hosts}}, "rows": [],
 *  "settings": {TOPIC: {TEXT: {count, rank, host}}}}, with the lowest rank of each kind.
 */
#include "proto/diagnostics.h"

#include <string.h>

#include "net/channel.h"
#include "util/json.h"
#include "util/log.h"
#include "util/text.h"

static const char *host_of(const json_t *object)
{
    const char *host = string_in(object, "host");

    return host ? host : "";
}

/* Puts a copy of value, with the count set, under key. Fails unless value is an object. */
static int set_counted(json_t *object, const char *key, const json_t *value, const char *count_key,
                       json_int_t count)
{
    json_t *copy = json_deep_copy(value);

    if (json_object_set_new(object, key, copy) < 0)
        return -1;
    return json_object_set_new(copy, count_key, json_integer(count));
}

static int merge_fault(json_t *diagnostics, const json_t *fault)
{
    const json_t *known = json_object_get(diagnostics, "fault");
    bool known_leads = known && number_in(known, "rank") < number_in(fault, "rank");

    return set_counted(diagnostics, "fault", known_leads ? known : fault, "ranks",
                       number_in(known, "ranks") + number_in(fault, "ranks"));
}

static int merge_warning(json_t *diagnostics, const char *text, const json_t *warning)
{
    json_t *warnings = object_in(diagnostics, "warnings");
    const json_t *known = json_object_get(warnings, text);
    int order = known ? strverscmp(host_of(known), host_of(warning)) : 1;
    if (order == 0)
        return 0;
    return set_counted(warnings, text, order < 0 ? known : warning, "hosts",
                       number_in(known, "hosts") + number_in(warning, "hosts"));
}

static void add_kind(json_t *diagnostics, const char *topic, const char *text, const json_t *kind)
{
    json_t *kinds = object_in(object_in(diagnostics, "settings"), topic);
    const json_t *known = json_object_get(kinds, text);
    const json_t *first =
        known && number_in(known, "rank") < number_in(kind, "rank") ? known : kind;
    /* Unsigned, so that even a senseless count cannot overflow. */
    unsigned count = (unsigned)number_in(known, "count") + (unsigned)number_in(kind, "count");

    (void)json_object_set_new(kinds, text,
                              json_pack("{sIsIss}", "count", (json_int_t)count, "rank",
                                        number_in(first, "rank"), "host", host_of(first)));
}

static void merge_settings(json_t *diagnostics, json_t *topics)
{
    for (void *topic = json_object_iter(topics); topic;
         topic = json_object_iter_next(topics, topic)) {
        json_t *kinds = json_object_iter_value(topic);
        for (void *at = json_object_iter(kinds); at; at = json_object_iter_next(kinds, at))
            add_kind(diagnostics, json_object_iter_key(topic), json_object_iter_key(at),
                     json_object_iter_value(at));
    }
}

static json_t *rows_of(json_t *diagnostics)
{
    json_t *known = json_object_get(diagnostics, "rows");

    if (!known)
        (void)json_object_set_new(diagnostics, "rows", known = json_array());
    return known;
}

void diagnostics_add_fault(json_t *diagnostics, const char *host, int rank,
                           const struct error *fault)
{
    json_t *own = json_pack("{sssisisssi}", "host", host, "rank", rank, "status", fault->status,
                            "text", fault->text, "ranks", 1);

    (void)merge_fault(diagnostics, own);
    json_decref(own);
}

void diagnostics_add_warning(json_t *diagnostics, const char *host, const char *warning)
{
    json_t *own = json_pack("{sssi}", "host", host, "hosts", 1);
    char text[ERROR_TEXT_MAX];

    copy_printable(text, sizeof(text), warning);
    (void)merge_warning(diagnostics, text, own);
    json_decref(own);
}

void diagnostics_add_settings(json_t *diagnostics, const char *topic, const char *text,
                              const char *host, int rank)
{
    json_t *own = json_pack("{sisiss}", "count", 1, "rank", rank, "host", host);

    add_kind(diagnostics, topic, text, own);
    json_decref(own);
}

void diagnostics_add_row(json_t *diagnostics, json_t *row)
{
    (void)json_array_append_new(rows_of(diagnostics), row);
}

int diagnostics_merge(json_t *diagnostics, const json_t *more, struct error *err)
{
    const json_t *fault = json_object_get(more, "fault");
    json_t *warnings = json_object_get(more, "warnings"), *rows = json_object_get(more, "rows");
    bool sound = (!fault || merge_fault(diagnostics, fault) == 0) &&
                 (!rows || json_array_extend(rows_of(diagnostics), rows) == 0);

    merge_settings(diagnostics, json_object_get(more, "settings"));
    for (void *at = json_object_iter(warnings); sound && at;
         at = json_object_iter_next(warnings, at))
        sound =
            merge_warning(diagnostics, json_object_iter_key(at), json_object_iter_value(at)) == 0;
    return sound ? 0 : fail(err, "a peer's diagnostics make no sense; use one rankup on all nodes");
}

json_t *diagnostics_merge_all(const json_t *array, struct error *err)
{
    json_t *diagnostics = json_object();

    for (size_t i = 0; diagnostics && i < json_array_size(array); i++) {
        if (diagnostics_merge(diagnostics, json_array_get(array, i), err) < 0) {
            json_decref(diagnostics);
            diagnostics = NULL;
        }
    }
    return diagnostics;
}

const char *diagnostics_faulty_host(const json_t *diagnostics, int job_size)
{
    const json_t *fault = json_object_get(diagnostics, "fault");

    return int_in(fault, "rank") != DIAGNOSTICS_WHOLE_JOB && int_in(fault, "ranks") < job_size
               ? string_in(fault, "host")
               : NULL;
}

int diagnostics_check(const json_t *diagnostics, struct error *err)
{
    const json_t *fault = json_object_get(diagnostics, "fault");
    const char *host, *text;
    int rank, status, ranks;

    if (!fault)
        return 0;
    if (message_unpack(fault, err, "{sssisisssi}", "host", &host, "rank", &rank, "status", &status,
                       "text", &text, "ranks", &ranks) < 0)
        return -1;
    if (rank == DIAGNOSTICS_WHOLE_JOB)
        return fail_with(err, status, "%s", text);
    if (ranks == 1)
        return fail_with(err, status, "rank %d on %s cannot start: %s", rank, host, text);
    return fail_with(err, status, "%d ranks cannot start; the first is rank %d on %s: %s", ranks,
                     rank, host, text);
}

void diagnostics_list_warnings(const json_t *diagnostics, const char *speaker,
                               struct strlist *lines)
{
    json_t *warnings = json_object_get(diagnostics, "warnings");

    for (void *at = json_object_iter(warnings); at; at = json_object_iter_next(warnings, at)) {
        const json_t *warning = json_object_iter_value(at);
        long others = (long)number_in(warning, "hosts") - 1;
        const char *text = json_object_iter_key(at);
        const char *kind = starts_with(text, NOTE_PREFIX) ? NOTE_PREFIX : "";
        text += strlen(kind);
        if (others > 0)
            strlist_add(lines, "%son %s and %ld more node%s: %s", kind, host_of(warning), others,
                        plural(others), text);
        else if (!*host_of(warning) || strcmp(host_of(warning), speaker) == 0)
            strlist_add(lines, "%s%s", kind, text);
        else
            strlist_add(lines, "%son %s: %s", kind, host_of(warning), text);
    }
}
