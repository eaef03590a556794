/* The part of the verdict that reads the pulses of a silent job. */
#include <stdlib.h>
#include <string.h>

#include "util/json.h"
#include "util/number.h"
#include "watch/verdict.h"

enum { STACKS_SHOWN_MAX = 8, RANGES_SHOWN_MAX = 200 };

static bool runs(const struct rank_record *record)
{
    return record->stage <= RANK_RUNNING;
}

/* For each stack, the array of the ranks that are in it. */
static json_t *group_stacks(const struct ledger *ledger)
{
    json_t *groups = json_object();

    for (int rank = 0; rank < ledger->size; rank++) {
        const char *stack = string_in(ledger->ranks[rank].pulse, "stack");
        if (!stack || !*stack)
            continue;
        /* Without memory, a stack is left out. */
        if (!json_object_get(groups, stack))
            (void)json_object_set_new(groups, stack, json_array());
        (void)json_array_append_new(json_object_get(groups, stack), json_integer(rank));
    }
    return groups;
}

static void *find_rarest(json_t *groups)
{
    void *rarest = json_object_iter(groups);

    for (void *at = rarest; at; at = json_object_iter_next(groups, at)) {
        if (json_array_size(json_object_iter_value(at)) <
            json_array_size(json_object_iter_value(rarest)))
            rarest = at;
    }
    return rarest;
}

/* The rank that is alone in its stack while all others share theirs, or -1. */
static int find_odd_stack(const struct ledger *ledger)
{
    json_t *groups = group_stacks(ledger);
    int odd = -1, alone = 0;

    for (void *at = json_object_iter(groups); at; at = json_object_iter_next(groups, at)) {
        const json_t *ranks = json_object_iter_value(at);
        if (json_array_size(ranks) == 1 && ++alone)
            odd = (int)json_integer_value(json_array_get(ranks, 0));
    }
    odd = alone == 1 && json_object_size(groups) > 1 ? odd : -1;
    json_decref(groups);
    return odd;
}

/* Lower is more suspect. */
static int suspicion(const struct rank_record *record, bool odd_stack)
{
    const char *condition = string_in(record->pulse, "condition");

    if (condition && strstr(condition, "stopped"))
        return 0;
    return !record->pulse ? 1 : condition ? 2 : odd_stack ? 3 : 4;
}

void verdict_diagnose_hang(const struct ledger *ledger, int64_t timeout, struct failure *failure)
{
    int odd = find_odd_stack(ledger);
    int suspect = -1, alike = 0;

    for (int rank = 0; rank < ledger->size; rank++) {
        const struct rank_record *record = &ledger->ranks[rank];
        if (!runs(record))
            continue;
        const struct rank_record *best = &ledger->ranks[suspect < 0 ? rank : suspect];
        int lead = suspicion(best, suspect == odd) - suspicion(record, rank == odd);
        alike = suspect < 0 || lead > 0 ? 0 : alike + (lead == 0);
        if (suspect < 0 || lead > 0 ||
            (lead == 0 && number_in(record->pulse, "silent") > number_in(best->pulse, "silent")))
            suspect = rank;
    }
    suspect = suspect < 0 ? 0 : suspect;
    const json_t *pulse = ledger->ranks[suspect].pulse;
    struct text why = {0};
    if (!pulse || string_in(pulse, "condition"))
        text_add(&why, "%s", pulse ? string_in(pulse, "condition") : "does not answer");
    else if (suspect == odd)
        text_add(&why, "is alone in its Python stack");
    else
        text_add(&why, "fell silent first, %s ago",
                 format_duration(number_in(pulse, "silent")).text);
    if (alike && (!pulse || string_in(pulse, "condition")))
        text_add(&why, ", like %d more", alike);
    *failure = (struct failure){
        .rank = suspect, .blame = BLAME_HUNG, .reason = "engine", .exit_code = STATUS_DEADLINE};
    (void)format_into(failure->text, sizeof(failure->text),
                      "no output or heartbeat for %s (--hang-timeout); rank %d on %s %s",
                      format_duration(timeout).text, suspect,
                      string_in(ledger->ranks[suspect].row, "host"), text_view(&why));
    text_free(&why);
}

static void name_ranks(const json_t *ranks, struct text *text)
{
    int count = (int)json_array_size(ranks);
    int *numbers = calloc((size_t)count + 1, sizeof(*numbers));
    struct text ranges = {0};

    for (int i = 0; numbers && i < count; i++)
        numbers[i] = (int)json_integer_value(json_array_get(ranks, (size_t)i));
    text_add_ranges(&ranges, numbers, numbers ? count : 0);
    text_add(text, "%d rank%s (%.*s%s)", count, plural(count), RANGES_SHOWN_MAX, text_view(&ranges),
             ranges.length > RANGES_SHOWN_MAX ? "..." : "");
    text_free(&ranges);
    free(numbers);
}

void verdict_list_stacks(const struct ledger *ledger, struct strlist *messages)
{
    json_t *groups = group_stacks(ledger);

    for (int shown = 0; shown < STACKS_SHOWN_MAX && json_object_size(groups); shown++) {
        void *rarest = find_rarest(groups);
        struct text ranks = {0};
        name_ranks(json_object_iter_value(rarest), &ranks);
        strlist_add(messages, "the Python stack of %s, innermost call first:\n%s",
                    text_view(&ranks), json_object_iter_key(rarest));
        text_free(&ranks);
        (void)json_object_del(groups, json_object_iter_key(rarest));
    }
    if (json_object_size(groups))
        strlist_add(messages, "%zu more stacks are left out", json_object_size(groups));
    json_decref(groups);
}
