#include "control/diagnosis_text.h"

#include <stdlib.h>
#include <string.h>

#include "util/json.h"
#include "util/number.h"

enum {
    RANGES_SHOWN_MAX = 32,
    WAITS_SHOWN_MAX = 4,
    STACKS_SHOWN_MAX = 2,
    CULPRIT_FRAMES_MAX = 5,
    OTHER_FRAMES_MAX = 2,
    /* Of the report, which is for programs. */
    WAITS_LISTED_MAX = 1000,
};

static const struct {
    const char *word, *predicate;
} kinds[DIAGNOSIS_KINDS] = {
    [DIAGNOSIS_NONE] = {"none", ""},
    [DIAGNOSIS_ODD_STACK] = {"odd_stack", "is alone in its Python stack"},
    [DIAGNOSIS_ABSENT] = {"absent", "never came"},
    [DIAGNOSIS_LEFT] = {"left", "left early, with status 0"},
    [DIAGNOSIS_ALONE] = {"alone", "is alone in a collective"},
    [DIAGNOSIS_DIFFERENT_COLLECTIVES] = {"different_collectives", "is in another collective"},
    [DIAGNOSIS_DIFFERENT_SIZES] = {"different_sizes", "gives a collective another size or type"},
    [DIAGNOSIS_UNMATCHED] = {"unmatched", "is at one end of a transfer that is not matched"},
    [DIAGNOSIS_CYCLE] = {"cycle", "waits for a rank that waits for it"},
    [DIAGNOSIS_ALL_INSIDE] = {"all_inside", ""},
};

const char *diagnosis_predicate(const struct diagnosis *diagnosis)
{
    return kinds[diagnosis->kind].predicate;
}

void ranks_describe(const struct ranks *ranks, struct text *text)
{
    struct text ranges = {0};

    text_add_ranges(&ranges, ranks->items, ranks->count);
    if (ranks->count == 1) {
        text_add(text, "rank %s", ranges.data);
    } else {
        const char *cut =
            ranges.length > RANGES_SHOWN_MAX ? memrchr(ranges.data, ',', RANGES_SHOWN_MAX) : NULL;
        text_add_count(text, ranks->count);
        text_add(text, " ranks (%.*s%s)", cut ? (int)(cut - ranges.data) : (int)ranges.length,
                 text_view(&ranges), cut ? ",..." : "");
    }
    text_free(&ranges);
}

static const struct liveness *answer_of(const struct diagnosis *diagnosis, int rank)
{
    return diagnosis->waits.ranks[rank].answer;
}

static void add_rank(const struct diagnosis *diagnosis, int rank, struct text *text)
{
    text_add(text, "rank %d on %s", rank, diagnosis->waits.job->ranks[rank].place->host);
}

static void add_operation(const struct operation *operation, struct text *text)
{
    text_add(text, "%s%.60s", operation->is_transfer ? "a " : "", operation->name);
    if (operation->group && !operation->is_transfer) {
        text_add(text, " ");
        text_add_count(text, operation->number);
    }
    if (*operation->label)
        text_add(text, " of group %.40s", operation->label);
}

/* Such as "7 ranks have waited 60s in all_reduce 1,204". */
static void add_waiters(const struct diagnosis *diagnosis, struct text *text)
{
    const struct wait *wait = diagnosis->wait;

    if (wait->blocked.count == 1) {
        add_rank(diagnosis, wait->blocked.items[0], text);
        text_add(text, " has");
    } else {
        text_add_count(text, wait->blocked.count);
        text_add(text, " ranks have");
    }
    text_add(text, " waited %llds in ", (long long)((wait->waited + SECOND / 4) / SECOND));
}

static void add_frames(const struct liveness *answer, int most, struct text *text)
{
    const char *frame = answer->stack ? answer->stack : "";

    for (int shown = 0; *frame && shown < most; shown++) {
        size_t length = strcspn(frame, "\n");
        text_add(text, "\n  | %.*s", (int)length, frame);
        frame += length + (frame[length] == '\n');
    }
    if (answer->inside)
        text_add(text, "\n  | (inside %s)", answer->inside);
}

/* Follows the rank's name, and ends the sentence. */
static void add_whereabouts(const struct diagnosis *diagnosis, int rank, struct text *text)
{
    const struct rank_view *view = &diagnosis->waits.ranks[rank];
    const struct liveness *answer = view->answer;
    bool has_stack = answer->stack && *answer->stack;

    if (view->has_left)
        text_add(text, "has ended with 0");
    else if (answer->condition)
        text_add(text, "%s", answer->condition);
    else if (diagnosis->waits.job->ranks[rank].stage > RANK_RUNNING && !has_stack)
        text_add(text, "has ended");
    else if (!view->has_answered)
        text_add(text, "does not answer");
    else if (answer->snapshot.probe == PROBE_SILENT)
        text_add(text, has_stack ? "holds the GIL" : "does not let its probe run");
    else if (answer->snapshot.probe == PROBE_ENDED && !has_stack)
        text_add(text, "has come to the end of its Python program");
    else if (!has_stack)
        text_add(text, "has no probe to say where it is");
    else if (view->is_blocked && view->first_wait < 0 && answer->snapshot.setup &&
             *answer->snapshot.setup)
        text_add(text, "waits in %.60s,", answer->snapshot.setup);
    else
        text_add(text, "is");
    text_add(text, has_stack ? " at:" : ".");
    add_frames(answer, CULPRIT_FRAMES_MAX, text);
}

static void describe_absence(const struct diagnosis *diagnosis, struct text *text)
{
    bool is_transfer = diagnosis->wait->operation.is_transfer;

    add_waiters(diagnosis, text);
    add_operation(&diagnosis->wait->operation, text);
    text_add(text, "%s for ", diagnosis->certainty == CERTAINTY_CERTAIN ? "" : ", probably");
    add_rank(diagnosis, diagnosis->culprit, text);
    text_add(text, ", which %s", is_transfer ? "has not matched it, and " : "");
    add_whereabouts(diagnosis, diagnosis->culprit, text);
}

static bool ranks_has(const struct ranks *ranks, int rank)
{
    for (int i = 0; i < ranks->count; i++) {
        if (ranks->items[i] == rank)
            return true;
    }
    return false;
}

static void describe_mismatch(const struct diagnosis *diagnosis, struct text *text)
{
    const struct operation *odd =
        waits_operation_of(&diagnosis->waits, diagnosis->wait, diagnosis->culprit);
    const struct operation *usual =
        waits_operation_of(&diagnosis->waits, diagnosis->wait, diagnosis->counterpart);
    bool by_name = diagnosis->kind == DIAGNOSIS_DIFFERENT_COLLECTIVES;

    add_waiters(diagnosis, text);
    if (by_name)
        text_add(text, "different collectives");
    else
        add_operation(odd, text);
    text_add(text, "%s: ", by_name ? "" : ", with different sizes or types");
    add_rank(diagnosis, diagnosis->culprit, text);
    if (by_name) {
        text_add(text, " has called ");
        add_operation(odd, text);
    } else {
        text_add(text, " has %.60s", odd->shape);
    }
    text_add(text, ranks_has(&diagnosis->wait->passed, diagnosis->culprit) ? ", and has gone on to:"
                                                                           : ", at:");
    add_frames(answer_of(diagnosis, diagnosis->culprit), CULPRIT_FRAMES_MAX, text);
    text_add(text, "\nBut ");
    add_rank(diagnosis, diagnosis->counterpart, text);
    text_add(text, " %s %.60s, and is at:", by_name ? "has called" : "has",
             by_name ? usual->name : usual->shape);
    add_frames(answer_of(diagnosis, diagnosis->counterpart), OTHER_FRAMES_MAX, text);
}

/* For a culprit that waits itself. */
static void describe_waiter(const struct diagnosis *diagnosis, struct text *text)
{
    const struct operation *operation = &diagnosis->wait->operation;

    add_waiters(diagnosis, text);
    add_operation(operation, text);
    if (diagnosis->kind == DIAGNOSIS_ALONE)
        text_add(text, ", which no other rank has come to");
    else if (operation->is_transfer && operation->peer < 0)
        text_add(text, " from any rank, and none sends");
    else if (operation->is_transfer)
        text_add(text, " that rank %d has not matched", operation->peer);
    text_add(text, "%s. Rank %d ", diagnosis->cycle.count ? ", and the waits form a cycle" : "",
             diagnosis->culprit);
    add_whereabouts(diagnosis, diagnosis->culprit, text);
}

static void describe_complete_wait(const struct diagnosis *diagnosis, struct text *text)
{
    const struct operation *operation = &diagnosis->wait->operation;
    bool has_root =
        strcmp(operation->name, "broadcast") == 0 || strcmp(operation->name, "reduce") == 0 ||
        strcmp(operation->name, "gather") == 0 || strcmp(operation->name, "scatter") == 0;

    add_waiters(diagnosis, text);
    add_operation(operation, text);
    text_add(text, ", and %s. ",
             operation->is_transfer          ? "its peer has matched it"
             : diagnosis->wait->passed.count ? "the group's other ranks have finished it"
                                             : "no rank is missing");
    if (diagnosis->wait->passed.count && !has_root)
        text_add(text, "Unless they have called it otherwise, suspect");
    else if (has_root || operation->is_transfer)
        text_add(text, "Unless they name different %s, suspect", has_root ? "roots" : "tags");
    else
        text_add(text, "Suspect");
    text_add(text, " the network%s, and try rankup --check.",
             operation->group && !starts_with(operation->group, "gloo:") ? " or a GPU" : "");
}

static void add_headline(const struct diagnosis *diagnosis, struct text *text)
{
    if (diagnosis->kind == DIAGNOSIS_ODD_STACK) {
        text_add(text, "no collective is known to be waited in, but one stack stands out: ");
        add_rank(diagnosis, diagnosis->culprit, text);
        text_add(text, " ");
        add_whereabouts(diagnosis, diagnosis->culprit, text);
    } else if (!diagnosis->wait) {
        text_add(text, "no collective is known to be waited in, and no stack stands out.");
    } else if (diagnosis->kind == DIAGNOSIS_ALL_INSIDE) {
        describe_complete_wait(diagnosis, text);
    } else if (diagnosis->kind == DIAGNOSIS_DIFFERENT_COLLECTIVES ||
               diagnosis->kind == DIAGNOSIS_DIFFERENT_SIZES) {
        describe_mismatch(diagnosis, text);
    } else if (diagnosis->waits.ranks[diagnosis->culprit].first_wait >= 0) {
        describe_waiter(diagnosis, text);
    } else {
        describe_absence(diagnosis, text);
    }
}

static void add_wait_line(const struct wait *wait, struct text *text)
{
    text_add(text, "\n  ");
    ranks_describe(&wait->blocked, text);
    text_add(text, " wait%s in ", wait->blocked.count == 1 ? "s" : "");
    add_operation(&wait->operation, text);
    if (wait->absent.count) {
        text_add(text, " for ");
        ranks_describe(&wait->absent, text);
    }
}

/* The wait that needs one of the ranks which this one holds up, or NULL. */
static const struct wait *find_follower(const struct waits *waits, const struct wait *wait)
{
    for (int i = 0; i < wait->blocked.count; i++) {
        int needed_by = waits->ranks[wait->blocked.items[i]].needed_by;
        if (needed_by >= 0 && &waits->items[needed_by] != wait)
            return &waits->items[needed_by];
    }
    return NULL;
}

static bool is_among(const struct wait *wait, const struct wait *const *shown, int count)
{
    for (int i = 0; i < count; i++) {
        if (shown[i] == wait)
            return true;
    }
    return false;
}

/* First the cycle, or else a chain that leads to the culprit. */
static void add_waits(const struct diagnosis *diagnosis, struct text *text)
{
    const struct waits *waits = &diagnosis->waits;
    const struct wait *wait = diagnosis->wait, *other = waits->items, *shown[WAITS_SHOWN_MAX];
    int count = 0;

    if (waits->count < 2)
        return;
    text_add(text, "\nWho waits for whom:");
    while (count < WAITS_SHOWN_MAX && count < waits->count) {
        while (!wait || is_among(wait, shown, count))
            wait = other++;
        add_wait_line(shown[count++] = wait, text);
        wait = count < diagnosis->cycle.count
                   ? &waits->items[waits->ranks[diagnosis->cycle.items[count]].first_wait]
                   : find_follower(waits, wait);
    }
    if (waits->count > count)
        text_add(text, "; and %d more wait%s", waits->count - count, plural(waits->count - count));
}

static void *find_commonest(json_t *stacks)
{
    void *commonest = json_object_iter(stacks);

    for (void *at = commonest; at; at = json_object_iter_next(stacks, at)) {
        if (json_array_size(json_object_iter_value(at)) >
            json_array_size(json_object_iter_value(commonest)))
            commonest = at;
    }
    return commonest;
}

static void add_other_stacks(const struct diagnosis *diagnosis, json_t *stacks, struct text *text)
{
    bool is_mismatch = diagnosis->kind == DIAGNOSIS_DIFFERENT_COLLECTIVES ||
                       diagnosis->kind == DIAGNOSIS_DIFFERENT_SIZES;
    const int shown_above[] = {diagnosis->culprit, is_mismatch ? diagnosis->counterpart : -1};
    int room = STACKS_SHOWN_MAX + 2 * (diagnosis->culprit < 0) - is_mismatch;

    for (size_t i = 0; i < COUNT_OF(shown_above); i++) {
        if (shown_above[i] >= 0 && answer_of(diagnosis, shown_above[i])->stack)
            (void)json_object_del(stacks, answer_of(diagnosis, shown_above[i])->stack);
    }
    for (; room > 0 && json_object_size(stacks); room--) {
        void *commonest = find_commonest(stacks);
        struct ranks ranks = ranks_of_array(json_object_iter_value(commonest));
        (void)json_object_del(stacks, json_object_iter_key(commonest));
        text_add(text, "\n" OTHER_STACK_OPENING);
        ranks_describe(&ranks, text);
        if (room == 1 && json_object_size(stacks))
            text_add(text, " (%zu more are left out)", json_object_size(stacks));
        text_add(text, ":");
        add_frames(answer_of(diagnosis, ranks.items[0]), OTHER_FRAMES_MAX, text);
        free(ranks.items);
    }
}

static const char *reason_for(const struct diagnosis *diagnosis)
{
    const struct rank_view *view = &diagnosis->waits.ranks[diagnosis->culprit];

    if (diagnosis->certainty == CERTAINTY_CERTAIN)
        return "every other rank waits, and it waits for nobody";
    if (!diagnosis->wait)
        return "only its stack tells it from the others";
    if (diagnosis->kind == DIAGNOSIS_ALONE)
        return "it should probably not be there, unless all others are stuck";
    if (view->first_wait >= 0 && diagnosis->wait->operation.peer < 0 &&
        diagnosis->wait->operation.is_transfer)
        return "all that could send to it wait too";
    if (diagnosis->counterpart >= 0 || view->first_wait >= 0)
        return diagnosis->certainty == CERTAINTY_LIKELY ? "most ranks do otherwise"
                                                        : "no side has fewer ranks than all others";
    if (diagnosis->suspects.count > 1)
        return "it is not the only one that is waited for";
    if (view->is_blocked)
        return "it waits as well, for ranks that no record names";
    if (!view->is_missed && !view->has_left)
        return diagnosis->wait->operation.group
                   ? "it has given no counters to show that it has not come"
                   : "no counters show whom that call needs";
    return view->waiters == 1 ? "only one rank waits for it, and the mistake may be that rank's"
                              : "some other ranks do not wait either";
}

static void add_certainty(const struct diagnosis *diagnosis, struct text *text)
{
    static const char *const words[] = {[CERTAINTY_GUESS] = "is a guess",
                                        [CERTAINTY_LIKELY] = "is likely",
                                        [CERTAINTY_CERTAIN] = "is certain"};

    if (diagnosis->culprit < 0)
        return;
    text_add(text, "\nRank %d %s: %s.", diagnosis->culprit, words[diagnosis->certainty],
             reason_for(diagnosis));
    if (diagnosis->suspects.count > 1) {
        text_add(text, " It is one of ");
        ranks_describe(&diagnosis->suspects, text);
        text_add(text, ".");
    }
}

void diagnosis_describe(const struct diagnosis *diagnosis, struct text *text)
{
    json_t *stacks = diagnosis_fold_stacks(diagnosis);

    if (diagnosis->wait || json_object_size(stacks)) {
        add_headline(diagnosis, text);
        add_waits(diagnosis, text);
        add_other_stacks(diagnosis, stacks, text);
        add_certainty(diagnosis, text);
    }
    json_decref(stacks);
}

void diagnosis_name_place(const struct diagnosis *diagnosis, struct text *place)
{
    const int ranks[] = {diagnosis->wait ? diagnosis->wait->blocked.items[0] : -1,
                         diagnosis->culprit};

    text_add(place, "%s", kinds[diagnosis->kind].word);
    for (size_t i = 0; i < COUNT_OF(ranks); i++) {
        const char *stack = ranks[i] < 0 ? NULL : answer_of(diagnosis, ranks[i])->stack;
        text_add(place, "\n\n%s", stack ? stack : "");
    }
}

static json_t *pack_ranks(const struct ranks *ranks)
{
    json_t *array = json_array();

    for (int i = 0; i < ranks->count; i++)
        (void)json_array_append_new(array, json_integer(ranks->items[i]));
    return array;
}

static json_t *pack_wait(const struct wait *wait)
{
    const struct operation *operation = &wait->operation;

    return json_pack("{sssoss?sfsoso}", "operation", operation->name, "number",
                     operation->group ? json_integer(operation->number) : json_null(), "group",
                     operation->group, "seconds", (double)wait->waited / SECOND, "ranks",
                     pack_ranks(&wait->blocked), "waiting_for", pack_ranks(&wait->absent));
}

static json_t *pack_stacks(const struct diagnosis *diagnosis)
{
    json_t *stacks = diagnosis_fold_stacks(diagnosis), *array = json_array(), *ranks;
    const char *stack;

    json_object_foreach(stacks, stack, ranks)
    {
        struct strlist lines = {0};
        json_t *frames = json_array();
        int first = (int)json_integer_value(json_array_get(ranks, 0));
        strlist_add_split(&lines, stack, '\n');
        for (size_t i = 0; i < lines.count; i++)
            (void)json_array_append_new(frames, string_of_any_bytes(lines.items[i]));
        (void)json_array_append_new(
            array, json_pack("{sOsoso}", "ranks", ranks, "frames", frames, "inside",
                             string_of_any_bytes(answer_of(diagnosis, first)->inside)));
        strlist_free(&lines);
    }
    json_decref(stacks);
    return array;
}

json_t *diagnosis_pack(const struct diagnosis *diagnosis)
{
    static const char *const certainties[] = {"guess", "likely", "certain"};
    const struct waits *waits = &diagnosis->waits;
    json_t *listed = json_array();
    struct text text = {0};

    if (diagnosis->wait)
        (void)json_array_append_new(listed, pack_wait(diagnosis->wait));
    for (int i = 0; i < waits->count && json_array_size(listed) < WAITS_LISTED_MAX; i++) {
        if (&waits->items[i] != diagnosis->wait)
            (void)json_array_append_new(listed, pack_wait(&waits->items[i]));
    }
    diagnosis_describe(diagnosis, &text);
    json_t *packed = json_pack(
        "{sssssososososo}", "kind", kinds[diagnosis->kind].word, "certainty",
        certainties[diagnosis->certainty], "culprit",
        diagnosis->culprit < 0 ? json_null() : json_integer(diagnosis->culprit), "suspects",
        pack_ranks(&diagnosis->suspects), "message", string_of_any_bytes(text_view(&text)), "waits",
        listed, "stacks", pack_stacks(diagnosis));
    text_free(&text);
    return packed;
}
