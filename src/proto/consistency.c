#include "proto/consistency.h"

#include <stdlib.h>
#include <string.h>

#include "proto/diagnostics.h"
#include "util/json.h"
#include "util/log.h"
#include "util/memory.h"
#include "util/text.h"

enum { KINDS_NAMED_MAX = 3, SHOWN_MAX = 160, SHOWN_AROUND = 40 };

static const struct {
    const char *name;
    const char *advice;
} topics[TOPICS] = {
    [TOPIC_OPTIONS] = {"options", "give all ranks the same, in rankup.conf and RANKUP_OPTIONS too"},
    [TOPIC_LIBNCCL] = {"libnccl versions", "NCCL needs one version on all nodes"},
    [TOPIC_DRIVER] = {"GPU drivers", "tell the admin, or leave nodes out with srun --exclude"},
    [TOPIC_NCCL_VARIABLES] =
        {"NCCL variables",
         "NCCL can hang unless all nodes have the same, in the environment or in nccl.conf"},
    [TOPIC_NCCL_ENVIRONMENT] = {"NCCL environment", NULL},
};

void consistency_add(json_t *diagnostics, enum topic topic, json_t *settings, const char *host,
                     int rank)
{
    char *text = must_have(json_dumps(settings, JSON_COMPACT | JSON_SORT_KEYS));

    diagnostics_add_settings(diagnostics, topics[topic].name, text, host, rank);
    free(text);
    json_decref(settings);
}

/* The largest kind; of equal ones, that with the lowest rank. */
static void *find_usual(json_t *kinds)
{
    void *usual = json_object_iter(kinds);

    for (void *at = usual; at; at = json_object_iter_next(kinds, at)) {
        const json_t *kind = json_object_iter_value(at), *best = json_object_iter_value(usual);
        json_int_t lead = number_in(kind, "count") - number_in(best, "count");
        if (lead > 0 || (lead == 0 && number_in(kind, "rank") < number_in(best, "rank")))
            usual = at;
    }
    return usual;
}

/* The offset, or the end if that is less, moved back to the start of a character. */
static int cut_at(const char *value, size_t offset)
{
    offset = strnlen(value, offset);
    while (offset && (value[offset] & 0xc0) == 0x80)
        offset--;
    return (int)offset;
}

/* A long value is cut to its start, and what is around its first difference from the other. */
static void add_excerpt(struct text *text, const char *value, const char *other)
{
    size_t same = 0;

    while (other && value[same] && value[same] == other[same])
        same++;
    if (strlen(value) > SHOWN_MAX && same > SHOWN_MAX - SHOWN_AROUND) {
        text_add(text, "%.*s...", cut_at(value, SHOWN_AROUND), value);
        value += cut_at(value, same - SHOWN_AROUND);
    }
    int length = cut_at(value, SHOWN_MAX);
    text_add(text, "%.*s%s", length, value, value[length] ? "..." : "");
}

/* Adds "n3 and 2 more nodes have A=1, no B": what sets the kind apart from the other one. */
static void describe_kind(enum topic topic, void *kind_at, void *other_at, struct text *text)
{
    const json_t *kind = json_object_iter_value(kind_at);
    json_t *own = json_loads(json_object_iter_key(kind_at), 0, NULL);
    json_t *other = json_loads(json_object_iter_key(other_at), 0, NULL);
    long more = (long)number_in(kind, "count") - 1;
    int listed = 0;

    if (topic == TOPIC_OPTIONS)
        text_add(text, "rank %ld on ", (long)number_in(kind, "rank"));
    text_add(text, "%s", string_in(kind, "host"));
    if (more > 0)
        text_add(text, " and %ld more %s%s", more, topic == TOPIC_OPTIONS ? "rank" : "node",
                 plural(more));
    text_add(text, more > 0 ? " have" : " has");
    for (void *at = json_object_iter(own); at; at = json_object_iter_next(own, at)) {
        const char *value = json_string_value(json_object_iter_value(at));
        const char *others = string_in(other, json_object_iter_key(at));
        if (!value || (others && strcmp(value, others) == 0))
            continue;
        text_add(text, "%s ", listed++ ? "," : "");
        add_excerpt(text, value, others);
    }
    for (void *at = json_object_iter(other); at; at = json_object_iter_next(other, at)) {
        if (!json_object_get(own, json_object_iter_key(at)))
            text_add(text, "%s no %s", listed++ ? "," : "", json_object_iter_key(at));
    }
    json_decref(own);
    json_decref(other);
}

static void evaluate_topic(json_t *diagnostics, enum topic topic, json_t *kinds, bool strict,
                           bool is_note)
{
    void *usual = find_usual(kinds);
    struct text text = {0};
    struct error odd;
    int named = 0;

    for (void *at = json_object_iter(kinds); at; at = json_object_iter_next(kinds, at)) {
        if (at == usual || ++named > KINDS_NAMED_MAX)
            continue;
        describe_kind(topic, at, usual, &text);
        text_add(&text, ", but ");
        describe_kind(topic, usual, at, &text);
        text_add(&text, "; ");
    }
    if (named > KINDS_NAMED_MAX)
        text_add(&text, "there are %d more kinds; ", named - KINDS_NAMED_MAX);
    bool fatal = topic == TOPIC_OPTIONS;
    error_set(&odd, STATUS_FAILED, "%sthe job has different %s: %s%s",
              is_note            ? NOTE_PREFIX
              : strict && !fatal ? STRICT_PREFIX
                                 : "",
              topics[topic].name, text_view(&text), topics[topic].advice);
    text_free(&text);
    if (fatal || (strict && !is_note))
        diagnostics_add_fault(diagnostics, "", DIAGNOSTICS_WHOLE_JOB, &odd);
    else
        diagnostics_add_warning(diagnostics, "", odd.text);
}

void consistency_evaluate(json_t *diagnostics, bool strict)
{
    json_t *all = json_object_get(diagnostics, "settings");
    bool exported_alike =
        json_object_size(json_object_get(all, topics[TOPIC_NCCL_ENVIRONMENT].name)) == 1;

    /* A rank with a fault may not have read its options to the end. */
    for (int topic = 0; topic < TOPIC_NCCL_ENVIRONMENT && !json_object_get(diagnostics, "fault");
         topic++) {
        json_t *kinds = json_object_get(all, topics[topic].name);
        bool is_note = topic == TOPIC_NCCL_VARIABLES && exported_alike;
        if (json_object_size(kinds) > 1)
            evaluate_topic(diagnostics, topic, kinds, strict, is_note);
    }
    (void)json_object_del(diagnostics, "settings");
}
